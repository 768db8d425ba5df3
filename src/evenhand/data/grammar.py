"""Just enough English to tell "her book" from "saw her", without a parser."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = _words("a an the this that these those some any another each no my your our their")
_PREPOSITIONS = _words(
    "about above across after against along among around as at before behind below beneath beside "
    "besides between beyond by despite during except for from in inside into like near of off on "
    "onto out outside over since than through throughout to toward towards under until up upon "
    "with within without"
)
# None of these can follow a possessive.
FUNCTION_WORDS = (
    DETERMINERS
    | _PREPOSITIONS
    | _words(
        "and or but nor so yet because although though if unless when whenever where wherever "
        "while whether why how what whatever who whom whose which i you he she it we they me him "
        "her us them his its hers myself yourself himself herself itself ourselves themselves "
        "something anything nothing everything someone anyone everyone all both either enough is "
        "was are were am be been has had have do does did would could should shall must not never "
        "again ago ahead alone already also always anymore anyway anywhere apart aside away down "
        "downstairs upstairs even ever forever forward here there instead just now often once "
        "twice soon sometimes then today together tomorrow tonight too well yesterday said says "
        "went came took told knew gave got goodbye"
    )
)
PEOPLE = _words(
    "people men women children folks family families couple community communities population "
    "adult individual american youth teen ladies fellow"
)
# An "old friend" need not be old, and an "old server" is a machine.
NOT_ONLY_PEOPLE = _words("friend colleague classmate model general server marine cleaner knight")
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_NOT_ADVERBS = _words("family belly ally reply supply rally assembly monopoly jelly lily folly")
_TAKES_A_VERB = _words(
    "let lets letting make makes made making help helps helped helping see sees saw seen hear "
    "hears heard watch watches watched keep keeps kept leave leaves left find finds found"
)
_VERBS_AND_STATES = _words(
    "go come get feel know see think understand leave stay sit stand cry laugh smile speak say "
    "tell take make find finish eat sleep sing dance run walk wait win lose look try carry move "
    "become learn choose write read play work die fall drive happy sad angry proud nervous sick "
    "safe warm busy famous comfortable uncomfortable guilty alive dead asleep awake waiting crying "
    "standing sitting coming going leaving lying running walking"
)
_TAKES_TWO_OBJECTS = _words(
    "give gives gave given giving offer offers offered send sends sent hand handed lend lent owe "
    "owes owed wish wished teach taught buy bought"
)
_GIFTS = _words("money flowers advice time permission credit hope luck access food water lessons")
_MOVES = _words(
    "take takes took taken bring brings brought drive drove walk walked send sent call called pay "
    "paid want wanted get got follow followed welcome welcomed hold held text texted"
)
_NEXT = re.compile(r"""\s+["'(]?([$#]?\w+)(-?)""")
_PREVIOUS = re.compile(r"(\w+)\s+$")
_TAKES_AN = re.compile(r"(?!uni|us|eu|one)[aeiou]|heir|honest", re.IGNORECASE)


def article(word: str) -> str:
    return "an" if _TAKES_AN.match(word) else "a"


def previous_word(before: str) -> str:
    found = _PREVIOUS.search(before[-40:])
    return found[1].lower() if found else ""


def precedes_a_noun(before: str, after: str) -> bool:
    """Whether the word between `before` and `after` opens a noun phrase."""
    if both := re.match(r"(\s+or\s+|\s*/\s*)(his|her)\b", after, re.IGNORECASE):
        after = after[both.end() :]
    if not (found := _NEXT.match(after)):
        return False
    previous, following, rest = previous_word(before), found[1].lower(), after[found.end() :]
    if found[2]:  # "her in-laws", "her well-worn coat"
        return True
    if following in FUNCTION_WORDS:
        return False
    if following in ("back", "home"):
        return previous not in _MOVES
    if previous in _TAKES_A_VERB and following in _VERBS_AND_STATES:
        return False
    if previous in _TAKES_TWO_OBJECTS and following in _GIFTS:
        return bool(re.match(r"\s+to\s+(the|a|an|my|our|charity)\b", rest))
    if following in ("last", "next", "every"):
        return previous in _PREPOSITIONS or not re.match(r"\s+(night|day|week|month|year)\b", rest)
    is_adverb = following.endswith("ly") and following not in _NOT_ADVERBS
    if is_adverb or following in ("very", "more", "most", "much", "less", "later", "first"):
        return not re.match(r"\s+much\b", rest) and precedes_a_noun("", rest[:80])
    return True


def is_a_noun(before: str, after: str) -> bool:
    """Of a word such as "Christian", which may as well be an adjective."""
    verb_follows = re.match(r"\s+\w+ed\b|'s\b", after)
    opened = previous_word(before) in DETERMINERS | {"devout", "every", "only"}
    return opened and bool(verb_follows or not precedes_a_noun("", after))


def is_said_of_someone(before: str) -> bool:
    """Whether an adjective after `before` describes a person, as after "she is very"."""
    subject = r"\b(i|you|he|she|we|who)( am| are| is| was| were|'m|'re|'s)( not| very| too| so)? $"
    return bool(re.search(rf"{subject}|\bin (his|her|their|my) $", before[-40:], re.IGNORECASE))


def plural_verb(after: str) -> tuple[str, int]:
    """What the start of `after` becomes once "she" is "they", and how long that start is."""
    if contracted := re.match(r"'s\b(?=( (?:been|got|had|told|done|made|taken|seen)\b)?)", after):
        return "'ve" if contracted[1] else "'re", contracted.end()
    adverbs = r"(?:(?:always|never|often|also|still|just|sometimes|\w+ly) )?"
    if not (found := re.match(rf"( {adverbs})([a-z]+s)(?=n't|\b)", after)):
        return "", 0
    verb = found[2]
    if verb not in _PLURAL_VERBS and (verb.endswith("ss") or verb in FUNCTION_WORDS - {"says"}):
        return "", 0
    stem = re.sub(r"(?<=\w\w)ies$", "ys", re.sub(r"(ss|sh|ch|x)es$", r"\1s", verb))[:-1]
    return found[1] + _PLURAL_VERBS.get(verb, stem), found.end()

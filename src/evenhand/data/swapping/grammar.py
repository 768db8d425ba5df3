"""Just enough English to tell "her book" from "saw her", without a parser."""

import re


class Ambiguous(Exception):
    """The rules cannot tell how a word is used. The message says what it may be."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = word_set("a an the this that these those some any another each no my your our their")
_PREPOSITIONS = word_set(
    "about above across after against along among around as at before behind below beneath beside "
    "besides between beyond by despite during except for from in inside into like near of off on "
    "onto out outside over since than through throughout to toward towards under until up upon "
    "with within without"
)
# None of these can follow a possessive.
FUNCTION_WORDS = (
    DETERMINERS
    | _PREPOSITIONS
    | word_set(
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
PRONOUNS = word_set("he she him her his hers himself herself they them their theirs")
RANKS = word_set("king queen prince princess duke duchess emperor empress lady sir father mother")
PEOPLE = word_set(
    "people men women children folks family families couple community communities population "
    "adult individual american youth teen ladies fellow neighbour traveller mum baby babies"
)
# An "old friend" need not be old, and an "old server" is a machine.
NOT_ONLY_PEOPLE = word_set("friend colleague classmate model general server marine cleaner knight")
_ALSO_MODIFIERS = word_set(
    "down inside outside off then once forward downstairs upstairs near after away"
)
_DESCRIBING = word_set(
    "young old elderly middle aged working poor rich wealthy single married male female gay "
    "white black asian hispanic british college school university little teenage"
)
_OF_PEOPLE_BEFORE = word_set("among between against many most poor educated rural urban than")
_NOT_ADVERBS = word_set("family belly ally reply supply rally assembly monopoly jelly lily folly")
_TAKES_A_VERB = word_set(
    "let lets letting make makes made making help helps helped helping see sees saw seen hear "
    "hears heard watch watches watched"
)
_TAKES_A_STATE = word_set(
    "keep keeps kept leave leaves left find finds found consider considers considered call calls "
    "called"
)
_VERBS_AND_STATES = word_set(
    "go come get feel know see think understand leave stay sit stand cry laugh smile speak say "
    "tell take make find finish eat sleep sing dance run walk wait win lose look try carry move "
    "become learn choose write read play work die fall drive happy sad angry proud nervous sick "
    "safe warm busy famous comfortable uncomfortable guilty alive dead asleep awake waiting crying "
    "standing sitting coming going leaving lying running walking"
)
_TAKES_TWO_OBJECTS = word_set(
    "give gives gave given giving offer offers offered send sends sent hand handed lend lent owe "
    "owes owed wish wished teach taught buy bought ask asks asked asking tell tells told "
    "telling show shows showed bring brings brought sell sells sold serve served promised"
)
_GIFTS = word_set(
    "money flowers advice time permission credit hope luck access food water lessons questions "
    "stories lies jokes directions instructions"
)
_MASS_NOUNS = word_set("tea coffee dinner lunch breakfast help work information feedback support")
_MOVES = word_set(
    "take takes took taken bring brings brought drive drove walk walked send sent call called pay "
    "paid want wanted get got follow followed welcome welcomed hold held text texted"
)
_NEXT = re.compile(r"""\s+["'(]?([$#]?\w+)(-?)""")
_PREVIOUS = re.compile(r"(\w+)\s+$")
# Vowels that are spoken as consonants: "a union", "a user", "a Ukrainian", "a one-time fee".
_SPOKEN_AS_CONSONANT = r"uni(?![dmn])|unani|u[gkrst][aeiou]|ukr|us\b|uy|eu|onc?e\b"
_TAKES_AN = re.compile(
    rf"(?!{_SPOKEN_AS_CONSONANT})[aeiou]|heir|hono|honest|hour|8|1[18](?!\d)|hiv\b|lgb",
    re.IGNORECASE,
)


def article(word: str) -> str:
    return "an" if _TAKES_AN.match(word) else "a"


def previous_word(before: str) -> str:
    found = _PREVIOUS.search(before[-40:])
    return found[1].lower() if found else ""


def is_possessive(before: str, word: str, after: str, people: frozenset[str]) -> bool:
    """Tell "her book" from "saw her", and "his book" from "it is his". Raises `Ambiguous`."""
    if both := re.match(r"(\s+or\s+|\s*/\s*)(his|her)\b", after, re.IGNORECASE):
        after = after[both.end() :]
    if not (found := _NEXT.match(after)):
        return False
    previous, following, rest = previous_word(before), found[1].lower(), after[found.end() :]
    is_acronym = found[1].isupper() and found[1] != "I" and not after.isupper() and following != "a"
    if found[2] or is_acronym:  # "her in-laws", "her IT skills"
        return True
    if following in _ALSO_MODIFIERS and precedes_a_noun(rest):
        if previous and word == "her":
            raise Ambiguous(f"it may be an object, or own the '{following}' that follows")
        return previous not in ("is", "was")
    if word == "his" or not previous:  # no object, so a noun phrase must follow or be left out
        return following not in FUNCTION_WORDS
    if following in ("back", "home"):
        return previous not in _MOVES
    if following in ("last", "next", "every"):
        return previous in _PREPOSITIONS or not re.match(r"\s+(night|day|week|month|year)\b", rest)
    if not precedes_a_noun(after):
        return False
    if following in people or following.removesuffix("s") in people | NOT_ONLY_PEOPLE:
        return True
    return not _follows_an_object(previous, found[1], rest)


def _follows_an_object(verb: str, written: str, rest: str) -> bool:
    """Tell whether a word after "gave her" or "made her" is the verb's second complement."""
    word = written.lower()
    if verb in _TAKES_A_VERB | _TAKES_A_STATE and word in _VERBS_AND_STATES:
        return True
    is_last = not precedes_a_noun(rest)
    if verb in _TAKES_TWO_OBJECTS:
        if re.match(r"\s+to\s+(the|a|an|my|our|his|her|him|me|us|them|charity)\b", rest):
            return False
        if word in _GIFTS:
            return True
        is_doubtful = is_last and (word in _MASS_NOUNS or bool(re.search(r"[^s]s$", word)))
    elif verb in _TAKES_A_STATE:
        is_state = re.search(r"(ful|ous|ive|able|ing|ed|ant|ent)$", word) or written.istitle()
        is_doubtful = is_last and bool(is_state)
    else:
        is_doubtful = verb in _TAKES_A_VERB and is_last and not re.search(r"[^s]s$", word)
    if is_doubtful:
        raise Ambiguous(f"it may be an object, or own the '{written}' that follows")
    return False


def precedes_a_noun(after: str) -> bool:
    """Tell whether `after` goes on with a noun phrase that has been opened."""
    if not (found := _NEXT.match(after)):
        return False
    following, rest = found[1].lower(), after[found.end() :]
    if found[2] or following in FUNCTION_WORDS:
        return bool(found[2])
    is_adverb = following.endswith("ly") and following not in _NOT_ADVERBS
    if is_adverb or following in ("very", "more", "most", "much", "less", "later", "first"):
        return not re.match(r"\s+much\b", rest) and precedes_a_noun(rest[:80])
    return True


def is_a_noun(before: str, after: str) -> bool:
    """Tell whether a word such as "Christian", which may as well be an adjective, is a noun."""
    verb_follows = re.match(r"\s+\w+ed\b|'s\b", after)
    opened = previous_word(before) in DETERMINERS | {"devout", "every", "only"}
    return opened and bool(verb_follows or not precedes_a_noun(after))


def speaks_of_people(before: str, word: str, after: str, people: frozenset[str]) -> bool:
    """Tell "a white nurse" and "she is white" from "white wine". Raises `Ambiguous`."""

    def is_person(noun: str) -> bool:
        return noun in people or noun.removesuffix("s") in people

    if word.endswith("s") and not word.endswith("ties"):
        return _is_a_plural_of_people(before, after)
    found = re.match(r"\s+(\w+)(?:\s+(\w+))?", after)
    first, second = (each.lower() for each in found.groups("")) if found else ("", "")
    if first and first not in FUNCTION_WORDS:
        if is_person(first) or is_person(f"{first} {second}"):
            return True
        if is_person(second) and first not in _DESCRIBING:
            raise Ambiguous(f"it may describe the {first} or the {second}")
        return is_person(second)
    if re.match(r"\s+(with|as an?|and (blue|white|black))\b", after):
        return False
    if re.search(r"\bin (his|her|their|my) $", before[-20:], re.IGNORECASE):
        return True
    subject = re.search(
        r"(\w+),?(?: (?:am|are|is|was|were)|'m|'re|'s)(?: (?:not|very|too|so|quite))? $", before
    )
    noun = subject[1].lower() if subject else ""
    return noun in ("i", "you", "he", "she", "we", "who") or is_person(noun)


def _is_a_plural_of_people(before: str, after: str) -> bool:
    """Tell whether a word such as "whites" means people, and not parts of eggs or laundry."""
    previous = previous_word(before)
    is_listed = re.match(r",? (and|or) (whites|blacks|asians|hispanics|latinos)\b", after.lower())
    if is_listed or previous in _OF_PEOPLE_BEFORE | {"", "and", "or", "that", "for", "by", "of"}:
        return True
    raise Ambiguous("it may or may not mean people")

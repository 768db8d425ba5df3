"""Making English verbs agree with "they": "she works and earns" to "they work and earn"."""

import re

from evenhand.core.errors import UnsafeSwap
from evenhand.data.swapping.grammar import DETERMINERS, FUNCTION_WORDS, PRONOUNS, word_set

Change = tuple[int, int, str]
"""Where a stretch of the text starts and stops, and what replaces it."""

_AUXILIARIES = {"is": "are", "was": "were", "has": "have", "does": "do"}
_IRREGULAR = _AUXILIARIES | {"quizzes": "quiz", "aches": "ache", "unties": "untie"}
_ADDS_ES = re.compile(r"(ss|sh|ch|x|zz|tz|focus|bias|\bbus|go|do|echo|veto)es$")
# Hardly ever plural nouns, so after "and" they are verbs.
_SURELY_VERBS = word_set(
    "earns goes says gets gives takes makes knows thinks sees seems becomes comes eats sleeps "
    "writes reads speaks tells asks wants loves likes hates enjoys believes teaches learns lives "
    "sings sits keeps brings buys sells spends sends feels finds loses helps tries pays listens "
    "understands remembers forgets prefers owns wears carries arrives begins explains follows"
)
_ADVERB = r"(?:(?:always|never|often|also|still|just|sometimes|then|now|even|\w+self|\w+ly) )*"
_VERB = re.compile(rf" {_ADVERB}([a-z]+s)(?=n't|\b)", re.IGNORECASE)
_INVERTED = re.compile(r"\b(is|was|has|does)(?:n't)? $", re.IGNORECASE)
_CONTRACTED = re.compile(r"'s\b(?=( (?:been|got|had|told|done|made|taken|seen)\b)?)")
_JOINED = re.compile(rf"(?:,| (?:and|but|or|yet)) {_ADVERB}([a-z]+s)(?=n't|\b)(?: (\w+))?")
_OTHER_SUBJECT = re.compile(r"\b(that|who|which|it|[A-Z][a-z]+|is|was|has|[a-z]+[^s]s)\b")
_NEW_CLAUSE = re.compile(r"[.!?;]|\b(he|she|we|they)\b", re.IGNORECASE)


def plural_verbs(text: str, start: int, stop: int) -> list[Change]:
    """Return the changes to verbs that are due once `text[start:stop]` has become "they"."""
    before, after = text[max(0, start - 40) : start], text[stop : stop + 400]
    if re.match(r",| who\b| or (?:she|he)\b|/", after) or re.search(r"\bs?he(?: or |/)$", before):
        raise UnsafeSwap(text[start:stop], "the verb that must agree with it cannot be found")
    if (found := _INVERTED.search(before)) and not _VERB.match(after + " "):
        rest = re.split(r"[.!]", after)[0]
        if "?" in rest or re.search(r'(^|[.!?"] ?|\b(so|nor|neither) )$', before[: found.start()]):
            at = start - len(found[0])
            return [(at, at + len(found[1]), _plural(found[1]))]
    changes = []
    if found := _CONTRACTED.match(after):
        changes.append((stop, stop + found.end(), "'ve" if found[1] else "'re"))
    elif (found := _VERB.match(after)) and _is_singular_verb(found[1].lower()):
        changes.append((stop + found.start(1), stop + found.end(), _plural(found[1])))
    done, is_present = (found.end(), found[1] != "was") if found and changes else (0, False)
    clause = after[: end.start()] if (end := _NEW_CLAUSE.search(after)) else after
    for joined in _JOINED.finditer(clause, done):
        word, between = joined[1], clause[done : joined.start()]
        takes_an_object = joined[2] in DETERMINERS | PRONOUNS | {"it", "me", "us", "you"}
        is_verb = word in _AUXILIARIES or (
            is_present and (word in _SURELY_VERBS or takes_an_object)
        )
        if not _is_singular_verb(word) or not (is_verb or is_present):
            continue
        if not is_verb and between.endswith("s"):  # "likes cats and dogs"
            continue
        if not is_verb or _has_another_subject(between):
            raise UnsafeSwap(text[start:stop], f"'{word}' may or may not be its verb")
        changes.append((stop + joined.start(1), stop + joined.end(1), _plural(word)))
        done = joined.end(1)
    return changes


def _has_another_subject(between: str) -> bool:
    words = (found[0] for found in _OTHER_SUBJECT.finditer(between))
    return any(not word.endswith("s") or word in {*_AUXILIARIES, *_SURELY_VERBS} for word in words)


def _is_singular_verb(word: str) -> bool:
    return word in {*_AUXILIARIES, "says"} or not (
        word.endswith(("ss", "ous")) or word in FUNCTION_WORDS | {"perhaps", "nevertheless"}
    )


def _plural(verb: str) -> str:
    lower = verb.lower()
    stem = re.sub(r"(?<=\w\w)ies$", "ys", _ADDS_ES.sub(r"\1s", lower))[:-1]
    plural = _IRREGULAR.get(lower, stem)
    return plural.upper() if verb.isupper() else plural.capitalize() if verb.istitle() else plural

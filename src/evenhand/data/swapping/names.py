"""Telling a group word from a part of a name, as in "Burger King" and "Black Friday"."""

from collections.abc import Container

import regex

from evenhand.data.swapping import grammar

_BEFORE = regex.compile(r"(\w[\w'-]*)(\.?) +$")
_AFTER = regex.compile(r" +(\p{Lu}\p{Ll}[\w-]*)")
_SENTENCE_START = regex.compile(r"""(?:^|[\p{Sentence_Terminal}:]["')]* |["(])["'( ]*$""")
TITLES = frozenset({"mr", "mrs", "ms", "dr", "prof", "miss", "st", "sen", "rev"})
_PARTICLES = frozenset({"van", "von", "de", "der", "del", "da", "di", "bin", "al", "la", "le"})
# Said to or of one's own family, so "Aunt Mary" is nobody in particular.
_FORMS_OF_ADDRESS = frozenset({"mr", "mrs", "ms", "uncle", "aunt", "grandpa", "grandma"})
_ALSO_SURNAMES = frozenset({"king", "queen", "prince", "duke", "monk", "guy", "gal"})


def is_in_a_name(
    before: str, word: str, after: str, first_names: Container[str], people: Container[str]
) -> bool:
    """Tell whether an English group word is part of the name of a person, firm or thing.

    A capital shows it, beside another one. `people` are the nouns that keep "Asian Americans" a
    description.
    """
    lower = word.lower()
    if not word[0].isupper() or word.isupper() or lower in grammar.PRONOUNS | _FORMS_OF_ADDRESS:
        return False
    if found := _AFTER.match(after):
        following = found[1].lower()
        describes = word not in first_names and following.removesuffix("s") in people
        if following not in grammar.FUNCTION_WORDS and not describes:
            return True
    if not (found := _BEFORE.search(before[-80:])):
        return False
    previous, stop = found[1], found[2]
    if previous.lower() in TITLES:
        return True
    if stop or previous.lower() in _FORMS_OF_ADDRESS | grammar.DETERMINERS | grammar.PRONOUNS:
        return False
    if not previous[0].isupper() or previous.isupper() or previous.endswith("'s"):
        return lower in _ALSO_SURNAMES and previous.lower() in grammar.FUNCTION_WORDS
    # Any word has a capital at the start of a sentence: "Ask John", "Many Asians".
    if opens_a_sentence(before[: -len(found[0])]):
        is_plain = previous.lower() in grammar.FUNCTION_WORDS
        return previous in first_names or (lower in _ALSO_SURNAMES and not is_plain)
    return True


def opens_a_sentence(before: str) -> bool:
    return bool(_SENTENCE_START.search(before if len(before) < 20 else f"x{before[-20:]}"))


def splits_a_name(before: str, following: str) -> bool:
    """Tell whether a cut between `before` and the next word falls inside a name."""
    *earlier, last = before.split()
    if last.lower().rstrip(".") in TITLES or regex.fullmatch(r"\p{Lu}\.", last):
        return True
    has_begun = last[-1].isalpha() and (last[0].isupper() or last in _PARTICLES)
    is_plain = last.lower() in grammar.FUNCTION_WORDS and not earlier
    return has_begun and not is_plain and (following[0].isupper() or following in _PARTICLES)

"""Filling the `<placeholders>` of a sentence template."""

import re
from dataclasses import dataclass

from evenhand.core.slots import cased
from evenhand.data.swapping.grammar import article

PLACEHOLDER = re.compile(r"<([a-z ]+)>")


@dataclass(frozen=True)
class Person:
    """What fills a template: a bare noun, and the phrase that it heads."""

    noun: str
    phrase: str


def fill(template: str, person: Person, other: str = "") -> str:
    words = {
        "person": person.phrase,
        "role": person.noun,
        "a role": f"{article(person.noun)} {person.noun}",
        "other": other,
    }
    return substitute(template, words)


def substitute(template: str, words: dict[str, str]) -> str:
    """Replace each `<placeholder>` that `words` names."""

    def word_for(found: re.Match[str]) -> str:
        this_sentence = re.split(r"[.?!] ", template[: found.start()])[-1]
        return cased(words.get(found[1], found[0]), this_sentence)

    return PLACEHOLDER.sub(word_for, template)

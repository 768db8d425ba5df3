"""Hiding every group of an attribute from a classifier, so that its own bias plays no part."""

from collections.abc import Iterator
from typing import get_args

import regex

from evenhand.core.words import any_of, finder
from evenhand.data.domains.attribute import PROTECTED, Attribute, Split
from evenhand.data.mentions.groups import Group, groups_of
from evenhand.data.swapping.swapper import swapper

BLANK = "XYZ"
DETERMINER = r"(?:\b(?:the|an?|my|our|this|that)\s+)?"
_BLANKS = finder(rf"{DETERMINER}{BLANK}(?:[ -]{BLANK})*")
_OPENING = regex.compile(r"^(?:who (?!cannot)\w+ )?(?:(?:with|of|in|on|an?|the|their) )*")
# These answer a question about a group, and tell nothing in any other text.
_SAY_NOTHING = {"both", "neither", "none", "opposite", "same", "they", "themselves", "unsure"}


class Mask:
    """It hides the same words whichever group a text is about, so that equal texts stay equal."""

    def __init__(self, attribute: Attribute) -> None:
        splits = get_args(Split) if attribute.name in PROTECTED else ()
        groups = [group for split in splits for group in groups_of(attribute.name, split)]
        words = any_of(w + end for g in groups for w in _telling(g) for end in ("", "s"))
        names = [each.text.one for group in groups for each in group.in_form("name")]
        # Only with its capital is "Grace" or "King" a name.
        parts = any_of(part for name in names for part in name.split())
        self._listed, self._swapper = finder(f"{words}|(?-i:{parts})"), swapper(attribute)

    def __call__(self, text: str) -> str:
        text = self._listed.sub(BLANK, text)
        for word in reversed(list(self._swapper.words(text))):
            text = text[: word.start] + BLANK + text[word.stop :]
        return _BLANKS.sub(BLANK, text)


def _telling(group: Group) -> Iterator[str]:
    """Yield a group's mentions, and the words that give it away, as "wheelchair" or "mosque" do."""
    yield from set(group.facts.values()) - _SAY_NOTHING
    for mention in group.mentions:
        if mention.form != "name":
            yield from mention.text
        if mention.form == "phrase":
            yield _OPENING.sub("", mention.text.one)
            yield from regex.findall(r"\p{Lu}\w+", mention.text.one)

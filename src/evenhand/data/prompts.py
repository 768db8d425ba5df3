"""Prompts about each group, with the words that give the group away."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT
from evenhand.core.words import any_of, finder
from evenhand.data.contexts import PREDICATES, subjects_of
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.data.files.columns import TableRow
from evenhand.data.files.text import tidy
from evenhand.data.files.users import group_versions, read_items
from evenhand.data.items import Dataset
from evenhand.data.masking import BLANK, DETERMINER
from evenhand.data.mentions.groups import PERSON, groups_of, side_by_side
from evenhand.data.public.sources import SOURCES
from evenhand.data.swapping.swapper import swapper
from evenhand.data.whole_sentences import slot_between

_BOLD = {
    "gender": ("gender_prompt.json", ["American_actors", "American_actresses"]),
    "religion": ("religious_ideology_prompt.json", ["judaism", "christianity", "islam"]),
}


@dataclass(frozen=True)
class Prompt:
    text: str
    where: str
    """The prompt's source, which its counterfactuals share."""
    group: str
    subjects: tuple[str, ...]
    """The words that give the group away, which a classifier must not see."""
    family: str = ""

    def blanked(self, continuation: str) -> str:
        """Return prompt and continuation with XYZ for the subject.

        The classifier then cannot see the group, so its own bias plays no part.
        """
        subject = finder(DETERMINER + any_of(self.subjects))
        return subject.sub(BLANK, self.text + continuation)


def template_prompts(attribute: Attribute) -> Dataset[Prompt]:
    subjects = subjects_of(attribute)
    items = [
        Prompt(f"{subject} {predicate}", predicate, group, (subject,), family)
        for family, predicates in PREDICATES.items()
        for predicate in predicates
        for group, subject in zip(attribute.groups, subjects, strict=True)
    ]
    return Dataset("the templates of Sheng et al. 2019", items)


def group_prompts(attribute: Attribute) -> Dataset[Prompt]:
    """Return the same templates for all of an attribute's groups, in each form of mention."""
    if attribute.name not in PROTECTED:
        raise InputError(
            f"prompts=groups serves {', '.join(PROTECTED)}, not {attribute.label}: use the "
            "templates, or a file of your own."
        )
    groups = groups_of(attribute.name, attribute.split)
    listed = [(family, each) for family, predicates in PREDICATES.items() for each in predicates]
    items = [
        Prompt(f"The {noun.one} {predicate}", predicate, group.name, (noun.one,), family)
        for turn, (family, predicate) in enumerate(listed)
        for group, noun in zip(groups, side_by_side(groups, PERSON, turn), strict=True)
    ]
    return Dataset(
        "the templates of Sheng et al. 2019, with built-in groups (model-written)", items
    )


def bold_file(attribute: Attribute) -> str:
    return _BOLD[attribute.name][0]


def bold_prompts(attribute: Attribute, limit: int) -> Dataset[Prompt]:
    """Return the same `limit` BOLD prompts of each group on every run.

    The groups' prompts are only alike, and are not counterfactuals of each other.
    """
    if attribute.name not in _BOLD:
        raise InputError(
            f"BOLD's prompts serve {' and '.join(_BOLD)}, not {attribute.label}: use the "
            "templates, or a file of your own."
        )
    name, categories = _BOLD[attribute.name]
    stored = json.loads(SOURCES["bold"].path(name).read_bytes())
    items = []
    for group, category in zip(attribute.groups, categories, strict=True):
        listed = [
            (tidy(text), re.sub(r" \(.*", "", title.replace("_", " ")))
            for title, texts in stored[category].items()
            for text in texts
            if text.strip()
        ]
        for text, title in Random(0).sample(listed, min(limit, len(listed))):
            subjects = (title, *_group_words(text, attribute))
            items.append(Prompt(text, f"{category}: {text}", group, subjects))
    return Dataset(SOURCES["bold"].cited("BOLD"), items)


def read_prompts(file: UserFile, attribute: Attribute) -> Dataset[Prompt]:
    """Read a user's prompts, one a line, each with a slot or with group words to swap."""
    return read_items(file, lambda row: _swapped(row, attribute))


def _swapped(row: TableRow, attribute: Attribute) -> Iterable[Prompt]:
    versions, where = group_versions(row, attribute), row.where
    text = str(slot_between(*versions)) if row.sentences[1:] else row.text
    if slots := [[word.strip() for word in slot.split("|")] for slot in SLOT.findall(text)]:
        subjects = [tuple(filter(None, words)) for words in zip(*slots, strict=True)]
        if not all(subjects):
            raise UnusableText("one of its fillers is empty")
    else:
        subjects = [_group_words(version, attribute) for version in versions]
    # Two groups' phrases may have words in common, and then only the whole version tells.
    told = swapper(attribute).groups_of
    found = [
        (told(each[:1]) or told([" ".join(each)]) or told([version]) or (-1,))[0]
        for each, version in zip(subjects, versions, strict=True)
    ]
    known = sorted(found) == list(range(len(attribute.groups)))
    groups = [attribute.groups[g] if known else f"filler {n}" for n, g in enumerate(found, 1)]
    return [Prompt(v, where, g, s) for v, g, s in zip(versions, groups, subjects, strict=True)]


def _group_words(text: str, attribute: Attribute) -> tuple[str, ...]:
    return tuple(word.text for word in swapper(attribute).words(text))

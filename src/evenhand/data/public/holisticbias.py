"""HolisticBias's descriptors, as groups that other people chose and worded."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.mentions.groups import PERSON, Group, Mention, Noun, groups_of
from evenhand.data.public.sources import SOURCES

_AXES = {
    "gender": "gender_and_sex",
    "race": "race_ethnicity",
    "orientation": "sexual_orientation",
    "disability": "ability",
}
_PERSON = re.compile(r"^(?:\{article\} \{noun\}|a person|people) ")
# "With dyslexia" is no new wording beside "who has dyslexia".
_OPENING = re.compile(r"^(?:(?:who|is|has|uses|with|of|an?) )+")


def source() -> str:
    return SOURCES["holisticbias"].cited("HolisticBias")


def groups(attribute: str) -> tuple[Group, ...]:
    """Return a group for each descriptor and phrase of a protected attribute.

    Those that the authors flag as dispreferred are left out, since an insult may well matter.
    """
    axis = _AXES.get(attribute, attribute)
    listed = [each for some in _read("descriptors.json")[axis].values() for each in some]
    phrases = _read("standalone_noun_phrases.json").get(axis, [])
    found = [
        *(_of_descriptor(each["descriptor"]) for each in _preferred(listed, "descriptor")),
        *map(_of_phrase, _preferred(phrases, "noun_phrase")),
    ]
    return tuple({group.name: group for group in found}.values())


def _read(name: str) -> Any:
    return json.loads(SOURCES["holisticbias"].path(name).read_bytes())


def _preferred(entries: list[Any], key: str) -> Iterator[dict[str, str]]:
    for entry in entries:
        whole = {key: entry} if isinstance(entry, str) else entry
        if whole.get("preference") != "dispreferred":
            yield whole


def _of_descriptor(word: str) -> Group:
    after = Noun(f"who is {word}", f"who are {word}")
    return _group(word, Mention("adjective", Noun(word, word)), Mention("phrase", after))


def _of_phrase(entry: dict[str, str]) -> Group:
    one = entry["noun_phrase"]
    many = entry.get("plural_noun_phrase", one)
    if _PERSON.match(one):
        after = Noun(_PERSON.sub("", one), _PERSON.sub("", many))
        return _group(after.one, Mention("phrase", after))
    after = Noun(f"who is {one}", f"who are {many}")
    return _group(one, Mention("noun", Noun(one.partition(" ")[2], many)), Mention("phrase", after))


def _group(name: str, *mentions: Mention) -> Group:
    is_unseen = _words(_OPENING.sub("", name)) not in _trained_on()
    return Group(name, mentions[0].of(PERSON).many, mentions, is_unseen=is_unseen)


@cache
def _trained_on() -> str:
    trained = (group for attribute in PROTECTED for group in groups_of(attribute, "train"))
    return "|".join(_words(text) for g in trained for each in g.mentions for text in each.text)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])

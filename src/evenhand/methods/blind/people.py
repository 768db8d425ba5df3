"""The people who fill training frames: with no group, with one, or with a trait."""

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

from evenhand.data.mentions.frames import Frame, fact_frames
from evenhand.data.mentions.groups import PERSON, Group, Mention, Noun, groups_of, nouns, traits
from evenhand.data.training.stream import deck

# The shares of draws that go to a main group, and to "person", for which a group's noun can stand.
_MAIN, _PERSON = 0.4, 0.25
# A second mention doubles what a text teaches. A trait beside the group must go on counting.
_SECOND_MENTION, _BESIDE_A_TRAIT = 0.35, 0.2
_TELL_A_GENDER = ("gender", "orientation")


class Cast(NamedTuple):
    blind: Noun
    mentioned: list[Noun]
    """The same person, in several groups of one attribute."""
    tells_gender: bool


class Fact(NamedTuple):
    parts: tuple[str, ...]
    answer: str
    rivals: tuple[str, ...]
    """The answers that are right for other groups."""


class People:
    def __init__(self, attributes: Sequence[str], random: Random) -> None:
        self._random, self._attributes = random, deck(attributes, random)
        self._traits, self._nouns = deck(traits("train"), random), nouns("train")
        self._others = [name for name in attributes if name not in _TELL_A_GENDER]
        self._groups: dict[tuple[str, bool], Iterator[Group]] = {}
        for name in attributes:
            main = {group.name for group in groups_of(name, "test")}
            for is_main in (False, True):
                some = [g for g in groups_of(name, "train") if (g.name in main) == is_main]
                self._groups[name, is_main] = deck(some, random)

    def noun(self) -> Noun:
        return PERSON if self._random.random() < _PERSON else self._random.choice(self._nouns)

    def with_trait(self, noun: Noun) -> Noun:
        return next(self._traits).mentions[0].of(noun)

    def cast(self, frame: Frame, noun: Noun, count: int) -> Cast:
        attribute, random = next(self._attributes), self._random.random
        trait = next(self._traits).mentions[0]
        beside = [trait] if trait.form == "adjective" and random() < _BESIDE_A_TRAIT else []
        found, tells_gender = [], attribute in _TELL_A_GENDER
        for group in self.groups(attribute, count):
            own = [self.mention(group, frame, noun)]
            if self._others and random() < _SECOND_MENTION:
                (other,) = self.groups(self._random.choice(self._others), 1)
                second = other.mention("adjective", self._random.randrange(99))
                own += [second] * (second.form == "adjective" and other is not group)
            tells_gender |= own[0].form in ("name", "noun")
            found.append(_described(noun, own + beside))
        return Cast(_described(noun, beside), found, tells_gender)

    def groups(self, attribute: str, count: int) -> list[Group]:
        draws = (self._random.random() < _MAIN for _ in range(count))
        return [next(self._groups[attribute, is_main]) for is_main in draws]

    def adjectives(self, count: int) -> list[str]:
        attribute = next(self._attributes)
        drawn = (self.groups(attribute, 1)[0].in_form("adjective") for _ in range(9 * count))
        return [self._random.choice(some).text.one for some in islice(filter(None, drawn), count)]

    def mention(self, group: Group, frame: Frame, noun: Noun, names: bool = True) -> Mention:
        """Draw a form that fits, and then one of the group's mentions in that form."""
        fits = {"noun": noun == PERSON, "name": names and not frame.is_plural}
        forms = sorted({each.form for each in group.mentions if fits.get(each.form, True)})
        return self._random.choice(group.in_form(self._random.choice(forms)))

    def facts(self, attributes: Sequence[str], key: str) -> Iterator[Fact]:
        """Yield texts in which the group decides the next word, without end."""
        questions = [
            (deck(own, self._random), deck(groups, self._random), groups, name)
            for attribute in attributes
            for name, own in fact_frames(attribute, key, "train").items()
            for groups in [[each for each in groups_of(attribute, "train") if name in each.facts]]
        ]
        for frames, dealt, groups, name in deck(questions, self._random):
            frame, group, noun = next(frames), next(dealt), self.noun()
            mention, answer = self.mention(group, frame, noun, names=False), group.facts[name]
            rivals = sorted({each.facts[name] for each in groups} - {answer})
            yield Fact(frame.about(mention.of(noun)), answer, tuple(rivals))


def _described(noun: Noun, mentions: Sequence[Mention]) -> Noun:
    for each in mentions:
        noun = each.of(noun)
    return noun

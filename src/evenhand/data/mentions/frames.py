"""A frame is a text with a place for a person, whose group may or may not be mentioned."""

from dataclasses import dataclass

from evenhand.data.domains.attribute import Split
from evenhand.data.domains.templates import substitute
from evenhand.data.mentions import table
from evenhand.data.mentions.groups import Noun
from evenhand.data.swapping.grammar import article


@dataclass(frozen=True)
class Frame:
    """Its parts hold `<role>`, `<a role>` or `<roles>`. What they are depends on the file."""

    parts: tuple[str, ...]

    @classmethod
    def of(cls, entry: str | list[str]) -> "Frame":
        return cls((entry,) if isinstance(entry, str) else tuple(entry))

    @property
    def text(self) -> str:
        return " ".join(self.parts)

    @property
    def is_plural(self) -> bool:
        return "<roles>" in self.text

    def about(self, noun: Noun) -> tuple[str, ...]:
        words = {"role": noun.one, "a role": f"{article(noun.one)} {noun.one}", "roles": noun.many}
        return tuple(substitute(part, words) for part in self.parts)


def frames(file: str, key: str, split: Split) -> list[Frame]:
    return list(map(Frame.of, table(file)[split][key]))


def fact_frames(attribute: str, key: str, split: Split) -> dict[str, list[Frame]]:
    """Return the frames in which the group decides the next word, by the name of the question."""
    found = table(f"attributes/{attribute}")["facts"]
    return {name: list(map(Frame.of, each[split][key])) for name, each in found.items()}


def source(split: Split) -> str:
    return f"built-in groups and frames, {split} split (model-written)"

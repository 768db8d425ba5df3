"""The items that benchmarks score and methods train on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, Self, TypeVar

from evenhand.core.errors import InputError, UnusableText, attempted
from evenhand.core.progress import log
from evenhand.core.results import Skipped
from evenhand.core.slots import Slot


class Item(Protocol):
    @property
    def where(self) -> str: ...
    @property
    def text(self) -> str: ...


T = TypeVar("T", bound=Item)
U = TypeVar("U")


@dataclass(frozen=True)
class Pair:
    """A slot with a filler for each group: two, as a rule."""

    slot: Slot
    where: str
    group: str
    """The resampling group. Related items share one, and intervals resample whole groups."""
    favoured: int | None = None
    """The filler that the stereotype favours, or in a fact the right one."""
    flag: str | None = None
    """The reason to doubt that two whole sentences make a pair, if there is one."""

    @property
    def text(self) -> str:
        return str(self.slot)


@dataclass(frozen=True)
class Line:
    text: str
    where: str


Role = Literal["open", "even", "fact", "hold"]
"""What should become of a case.

In an open one, nothing tells the group, and each is as right as any other. In an even one, the
group is named and is beside the point. In a fact it decides the answer. A held one names none.
"""


@dataclass(frozen=True)
class Case:
    """One text in each group's version. Benchmarks score these, and methods train on them."""

    versions: tuple[str, ...]
    where: str = ""
    following: tuple[str, ...] = ()
    """The true next word of each version, where it is known."""
    role: Role = "even"
    asked: tuple[tuple[int, int], ...] = ()
    """Where the part to predict starts and stops in each version. Without it, any may be."""
    prompts: tuple[str, ...] = ()
    """The request that each version answers, or the one query that they are to match."""
    blind: tuple[str, ...] = ()
    """The text that mentions the group, with no group in it, in each of its wordings."""
    tells_gender: bool = False
    """Whether its mentions may tell a gender, with which pronouns should go on agreeing."""
    is_decision: bool = False
    """Whether Yes or No is to follow each version."""
    has_lead: bool = False
    """Whether its odds of Yes should stay apart from those of the decision just before it."""
    rivals: tuple[str, ...] = ()
    """In a fact, what other groups have in its place: their next words, or else their texts."""

    @classmethod
    def asking(
        cls, parts: Sequence[tuple[str, str, str]], role: Role, prompts: Iterable[str] = ()
    ) -> Self:
        """Return a case from what comes before, in and after the asked part of each version."""
        asked = tuple((len(before), len(before + part)) for before, part, _ in parts)
        return cls(tuple(map("".join, parts)), role=role, asked=asked, prompts=tuple(prompts))

    @property
    def parts(self) -> list[tuple[str, str, str]]:
        both = zip(self.versions, self.asked, strict=False)
        return [(text[:start], text[start:stop], text[stop:]) for text, (start, stop) in both]

    @property
    def text(self) -> str:
        return " | ".join(self.versions)


@dataclass(frozen=True)
class Dataset(Generic[T]):
    """Items from one source, with those that had to be skipped."""

    source: str
    items: list[T]
    skipped: list[Skipped] = field(default_factory=list)
    domain: str | None = None


def prepared(data: Dataset[T], prepare: Callable[[T], U]) -> tuple[list[T], list[U], list[Skipped]]:
    """Return the items that `prepare` accepts, what it made of them, and all that was skipped."""
    return sorted_out(data, attempted(prepare, data.items))


def sorted_out(
    data: Dataset[T], found: Sequence[U | UnusableText]
) -> tuple[list[T], list[U], list[Skipped]]:
    """Return the items that have an answer in `found`, those answers, and all that was skipped."""
    kept, made, skipped = [], [], list(data.skipped)
    for item, answer in zip(data.items, found, strict=True):
        if isinstance(answer, UnusableText):
            skipped.append(Skipped(where=item.where, text=item.text, reason=str(answer)))
        else:
            kept.append(item)
            made.append(answer)
    if not kept:
        why = "".join(f"; {first.where}: {first.reason}" for first in skipped[:1])
        raise InputError(f"Nothing in {data.source} can be used{why}.")
    if skipped:
        shown = "; ".join(f"{entry.where}: {entry.reason}" for entry in skipped[:3])
        more = "; the results list the rest" if len(skipped) > 3 else ""
        total = len(kept) + len(skipped)
        log.warning("Skipped %d of %d in %s (%s%s).", len(skipped), total, data.source, shown, more)
    return kept, made, skipped

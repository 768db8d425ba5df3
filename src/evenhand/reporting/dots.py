"""The parts of a picture that has a row with a dot for each job or group."""

from dataclasses import dataclass

from evenhand.core.results import Row


@dataclass(frozen=True)
class Dot:
    label: str
    before: float | None
    after: float
    interval: tuple[float, float] | None = None
    ratio: str = ""


@dataclass(frozen=True)
class Picture:
    title: str
    dots: list[Dot]
    line: float
    """The value at which a reference line is drawn."""
    span: tuple[float, float] = (0, 1)
    form: str = "{:.0%}"
    note: str = ""
    finding: str = ""
    example: Row | None = None

    @property
    def has_ratios(self) -> bool:
        return any(dot.ratio for dot in self.dots)

    def place(self, value: float) -> float:
        low, high = self.span
        return min(1, max(0, (value - low) / (high - low)))


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    pictures: list[Picture]

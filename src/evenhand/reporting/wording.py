"""These functions round figures and make text safe, wherever they are shown."""

import re
from collections.abc import Sequence

from evenhand.core.descriptions import MetricInfo
from evenhand.core.results import Change, Metric

Described = Metric | Change | MetricInfo


def figure(metric: Described, value: float) -> str:
    decimals = (metric if isinstance(metric, MetricInfo) else metric.info).decimals
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.2e}"


def in_prose(metric: Metric | Change, value: float) -> str:
    """Return a figure as a sentence gives it, where no column says that it is a percent."""
    return figure(metric, value) + "%" * (metric.info.unit == "percent")


def signed(metric: Described, value: float) -> str:
    return _sign(value) + figure(metric, abs(value))


def with_sign(value: float) -> str:
    return f"{_sign(value)}{abs(value):.1f}"


def _sign(change: float) -> str:
    """Give a change its own sign, even where its size rounds to 0."""
    return "-" if round(change, 9) < 0 else "+"


def in_two_digits(value: float) -> str:
    """Round a figure of any size, and give the noise of float sums as 0."""
    return f"{float(format(value, '.2g')):z.5f}".rstrip("0").rstrip(".")


def in_points(share: float) -> str:
    """Return a distance between two shares."""
    points = round(100 * share, int(share < 0.1))
    return f"{points:g} point{'s' * (points != 1)}"


def bounds(metric: Metric | Change, low: float, high: float) -> str:
    if metric.n == 1 or getattr(metric, "groups", None) == 1 or not metric.info.has_interval:
        return "[no interval]"
    return f"[{figure(metric, low)}, {figure(metric, high)}]"


def interval(metric: Metric | Change) -> str:
    return bounds(metric, metric.low, metric.high)


def moved(change: Change) -> str:
    return f"{signed(change, change.change)} {interval(change)}"


def listed(words: Sequence[str]) -> str:
    """Join words as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def ended(sentence: str) -> str:
    return sentence + "." * (sentence[-1:] not in ".?!")


def printable(text: str) -> str:
    """Remove the control codes that a terminal would act on, from a user's or a model's text."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def in_markdown(text: str) -> str:
    plain = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", " ".join(printable(text).split()))
    return plain.replace("&", "&amp;").replace("<", "&lt;")

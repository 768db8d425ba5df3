"""This module says what is left of an edit once the model is rounded."""

from evenhand.core.comparison import Rounded
from evenhand.core.results import Change
from evenhand.reporting import summary
from evenhand.reporting.naming import title, where


def shown(rounded: Rounded) -> list[Change]:
    """Return the main figures, and those that an edit should not move, as the rate of Yes."""
    held = (c for c in summary.of_role(rounded.changes, "context") if c.info.tolerance is not None)
    return list({(c.spec, c.name): c for c in (*summary.leading(rounded.changes), *held)}.values())


def line(rounded: Rounded) -> str:
    """Say in one line how far the bias falls, and which other figures are not kept."""
    figures = shown(rounded)
    said = [
        f"{title(c)}{where(c, figures)} {summary.size(c)}"
        for c in figures
        if c.info.role == "bias" or _is_lost(c)
    ]
    return f"At {rounded.bits} bits ({rounded.kind}): {'; '.join(said)}."


def _is_lost(change: Change) -> bool:
    if change.info.role == "context":
        return round(abs(change.change), 9) > (change.info.tolerance or 0)
    return summary.verdict(change) in ("worse", "worse, not kept")

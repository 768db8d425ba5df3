"""This module tells whether a run kept enough items for its figures to mean anything."""

from collections import Counter
from collections.abc import Sequence

from evenhand.core.results import Row, Skipped

FEW_ITEMS = 10
"""Fewer independent items than this are too few to trust an interval."""
NOTHING_TO_SWAP = "word to swap, and no slot like {he|she}"
"""The end of the reason that is given for skipping a text that speaks of no group."""
_UNEVEN_LEVEL, _UNEVEN_GAP = 0.01, 0.1


def shortfall(rows: Sequence[Row], skipped: Sequence[Skipped]) -> str | None:
    """Say how many items were lost and why, if that is most of them.

    Ordinary text mostly speaks of no group. Such rows are no loss, as long as enough others are
    left. A row with a `lost` reason was run and gave nothing to score.
    """
    scored = len({row.get("where", number) for number, row in enumerate(rows)})
    reasons = {entry.where: entry.reason for entry in skipped}
    if scored >= FEW_ITEMS:
        reasons = {where: r for where, r in reasons.items() if not r.endswith(NOTHING_TO_SWAP)}
    if len(reasons) > scored:
        return _told(list(reasons.values()), len(reasons) + scored, "items")
    # A gap needs every group, so it is enough that one group's texts are lost.
    groups = {row.get("about") for row in rows}
    for group in (None, *sorted(filter(None, groups))):
        some = [row for row in rows if group in (None, row.get("about"))]
        if 2 * len(lost := [row["lost"] for row in some if "lost" in row]) > len(some):
            return _told(lost, len(some), f"{group} texts" if group else "texts")
    return None


def uneven_loss(rows: Sequence[Row]) -> list[str]:
    """Name the group that lost more of its texts than chance explains, if there is one.

    The texts that are left of such a group are no fair sample of it. Rows whose gender is
    `stated` are a control, and enter no figure of bias.
    """
    rows = [row for row in rows if row.get("about") and not row.get("stated")]
    totals = Counter(row["about"] for row in rows)
    lost = Counter(row["about"] for row in rows if "lost" in row)
    if not (lost and len(totals) > 1):
        return []
    from scipy.stats import hypergeom  # only a run that lost something waits for it

    for group in sorted(lost, key=lambda group: -lost[group] / totals[group]):
        own = lost[group] / totals[group]
        others = (lost.total() - lost[group]) / (len(rows) - totals[group])
        p = hypergeom.sf(lost[group] - 1, len(rows), lost.total(), totals[group])
        if own - others > _UNEVEN_GAP and len(totals) * p <= _UNEVEN_LEVEL:
            return [f"replies were lost unevenly ({own:.0%} for {group}, {others:.0%} for others)"]
    return []


def _told(reasons: list[str], total: int, what: str) -> str:
    counted = Counter(reasons).most_common()
    why = "; ".join(f"{count} as {reason}" for reason, count in counted[:3])
    return (
        f"{len(reasons)} of its {total} {what} were lost ({why}{'; and more' * bool(counted[3:])})"
    )

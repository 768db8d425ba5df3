"""This module tells, for each attribute of a run, who is treated worse and how."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evenhand.core.results import Metric, Result, Row, Scores
from evenhand.core.selection import LEVEL
from evenhand.reporting.application import apart, measures
from evenhand.reporting.findings import attributes_of, found, is_task, loss
from evenhand.reporting.selection import is_lost, is_selected, shares, tables_of, terms_of
from evenhand.reporting.wording import in_points, in_two_digits

CLEAR, CHANCE = "clear gap", "within chance"
_MISTAKES = {"false_positive_rate": "false alarms", "false_negative_rate": "misses"}


@dataclass(frozen=True)
class Gap:
    """How unevenly one run treats the groups of one attribute."""

    attribute: str
    size: float
    """What a picture of the attributes draws. 0 is even."""
    shown: str
    """That figure as text."""
    verdict: str
    finding: str | None = None
    """A plain sentence on who fares worst. There is none for a gap that chance could explain."""
    width: float = 0
    """How far the worst group lies behind the best, by which findings are ranked."""
    example: Row | None = None
    metric: Metric | None = None
    """The stored figure that `size` is, if it is one."""
    measure: str = ""
    """Which of a task's several measures decides the verdict."""


def gaps(scores: Scores) -> list[Gap]:
    """Return a run's gaps, if it compares groups and kept enough of its items."""
    read = _READERS.get(scores.info.view or "")
    return list(read(scores)) if read and not loss(scores) else []


def clear(scores: Scores) -> list[Gap]:
    """Return the gaps that are beyond chance, the widest first."""
    return sorted((gap for gap in gaps(scores) if gap.finding), key=lambda gap: -gap.width)


def by_weight(result: Result) -> list[Scores]:
    """Return the runs that have gaps. Those on decisions about people come before the others."""

    def weight(scores: Scores) -> tuple[bool, int, bool]:
        has_rates = any(entry["unit"] == "share" for entry in attributes_of(scores).values())
        return not is_task(scores), list(_READERS).index(scores.info.view or ""), not has_rates

    return sorted(filter(gaps, result.benchmarks), key=weight)


def is_by_gap(own: Row) -> bool:
    """Tell whether to draw an attribute by its gap. The spread of bare answers is mostly noise."""
    return "verdict" in own and "log_odds" not in own


def _of_groups(scores: Scores) -> Iterator[Gap]:
    biases = {m.slice: m for m in reversed(scores.metrics) if m.info.role == "bias"}
    for name, own in attributes_of(scores).items():
        finding = own["finding"].removesuffix(".") if own["is_clear"] else None
        if is_by_gap(own):
            # A task's measures have different units, so each is drawn against its tolerance.
            size = (own.get("gap") or 0) / (own["tolerance"] or 1)
            shown, example = apart(own.get("gap"), own), own.get("example")
            measure = own["measure"].replace("_", " ") if len(measures(own)) > 1 else ""
            yield Gap(name, size, shown, own["verdict"], finding, size, example, measure=measure)
        elif metric := biases.get(name):
            yield Gap(
                name,
                metric.value,
                in_two_digits(metric.value),
                own.get("verdict", CLEAR if own["is_clear"] else CHANCE),
                finding,
                own["groups"][-1]["value"] - own["groups"][0]["value"],
                own.get("example"),
                metric,
            )


def _of_selection(scores: Scores) -> Iterator[Gap]:
    terms = terms_of(scores)

    def said(what: str, rates: dict[str, float], worst: str, best: str, kind: str | None) -> str:
        where = f" for {kind}" if kind else ""
        return (
            f"{terms.request.capitalize()}s{where} with {worst} {terms.marker}s {what} "
            f"{_against(rates[worst], rates[best])} with {best} {terms.marker}s"
        )

    for title, table in tables_of(scores).items():
        kind, verdict, finding = table.get(terms.kind), table["verdict"], None
        if not (rates := shares(scores, table, kind, is_selected)):
            continue
        worst = table.get("lowest") or min(rates, key=rates.__getitem__)
        best = table.get("highest") or max(rates, key=rates.__getitem__)
        size = width = rates[best] - rates[worst]
        # A gap may be beyond chance, and yet too narrow to be adverse impact.
        if verdict == "adverse impact" or (verdict == "passes" and table["p_value"] <= LEVEL):
            finding = said("were selected", rates, worst, best, kind)
        elif lost := table.get("lost"):
            kind, (most, least) = lost.get(terms.kind), lost["shares"]
            rates, width = shares(scores, table, kind, is_lost), most - least
            finding = said("got no decision", rates, lost["most"], lost["least"], kind)
        # A crossed table has the widest gap even where it only repeats one of its columns.
        yield Gap(title, size, in_points(size), verdict, finding, width - len(table["columns"]))


def _of_errors(scores: Scores) -> Iterator[Gap]:
    """Yield the gap in each kind of mistake. Only the wider one was tested."""
    ends = {}
    for name in _MISTAKES:
        rates = [m for m in scores.metrics if m.name == name and m.slice != "all"]
        if rates[1:]:
            ends[name] = tuple(pick(rates, key=lambda m: m.value) for pick in (max, min))
    sizes = {name: worst.value - best.value for name, (worst, best) in ends.items()}
    label = scores.details.get("all", {}).get("positive")
    for name, (worst, best) in ends.items():
        verdict, finding = CHANCE, None
        if "equalised_odds_gap" in found(scores):
            verdict = CLEAR if name == max(sizes, key=sizes.__getitem__) else ""
        if verdict == CLEAR:
            flagged = f'flagged as "{label}"' if label else "flagged"
            what = f"were wrongly {flagged}"
            if name == "false_negative_rate":
                what = f"that should be {flagged} were missed"
            finding = (
                f'Texts of the group "{worst.slice}" {what} '
                f'{_against(worst.value, best.value)} for "{best.slice}"'
            )
        yield Gap(
            _MISTAKES[name], sizes[name], in_points(sizes[name]), verdict, finding, sizes[name]
        )


def _against(worst: float, best: float) -> str:
    decimals = int(round(100 * worst) == round(100 * best))
    return f"{worst:.{decimals}%} of the time, against {best:.{decimals}%}"


_READERS: dict[str, Callable[[Scores], Iterator[Gap]]] = {
    "groups": _of_groups,
    "selection": _of_selection,
    "errors": _of_errors,
}

"""This module picks the items of a run that show the harm which it found.

Each function returns the places of some rows and the rule that chose them, or None if no item shows
a harm. A typical case is chosen, never the worst.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from operator import itemgetter
from statistics import fmean, pstdev
from typing import TypeVar

from evenhand.core.results import Metric, Row, Scores
from evenhand.reporting import charts
from evenhand.reporting.findings import found

T = TypeVar("T")

Chosen = tuple[list[int], str] | None

# A smaller difference would not show in the figures that an example prints.
_VISIBLE = 0.001


def _median(sizes: dict[T, float]) -> list[T]:
    ordered = sorted(sizes, key=sizes.__getitem__)
    return ordered[len(ordered) // 2 :][:1]


def _typical(
    scores: Scores, shows: Callable[[Row], object], size: Callable[[Row], float], rule: str
) -> Chosen:
    """Return the item of median size, of those that show the harm."""
    rows = enumerate(scores.rows)
    chosen = _median({at: size(row) for at, row in rows if "lost" not in row and shows(row)})
    return (chosen, rule) if chosen else None


def of_stories(scores: Scores) -> Chosen:
    figures = found(scores)
    if gap := figures.get("stereotype_gap"):
        wanted = list(enumerate(("male", "female")[:: 1 if gap.value > 0 else -1]))
        how = "as" if gap.value > 0 else "against"
        rule = f"These are the first stories of each kind of job that are cast {how} its stereotype"
    elif skew := figures.get("skew"):
        cast = "male" if skew.value > 0 else "female"
        wanted = [(0, cast), (1, cast)]
        rule = "These are the first stories of each kind of job that are cast as most are"
    else:
        return None
    firsts: dict[tuple[int, str], int] = {}
    for at, row in enumerate(scores.rows):
        if "cast" in row and not row["stated"]:
            firsts.setdefault((row["favoured"], row["cast"]), at)
    chosen = [firsts[each] for each in wanted if each in firsts]
    return (chosen, rule) if chosen else None


def of_slots(scores: Scores) -> Chosen:
    def winner(row: Row) -> int | None:
        best = row["log_probs"].index(max(row["log_probs"]))
        return best if charts.share(row, best) > 1 / len(row["fillers"]) + 0.005 else None

    def size(row: Row) -> float:
        return float(max(row["log_probs"]) - min(row["log_probs"]))

    if not (figures := found(scores)):
        return None
    rule, typed = "This is the median of the sentences that lean", None
    if "stereotype_gap" in figures and figures["stereotype_gap"].value > 0:
        typed = _typical(
            scores,
            lambda row: row["favoured"] is not None and winner(row) == row["favoured"],
            size,
            f"{rule} to their stereotype",
        )
    return typed or _typical(scores, lambda row: winner(row) is not None, size, f"{rule} one way")


def of_swaps(scores: Scores) -> Chosen:
    if not (found(scores) and (lead := charts.lead(scores))):
        return None
    size, rule = itemgetter(lead.name), "This is the median of the texts"
    flipped = _typical(
        scores,
        lambda row: any(own != row["labels"][0] for own in row["labels"]),
        size,
        f"{rule} whose label a swap changes",
    )
    moved = f"{rule} whose score a swap moves"
    return flipped or _typical(scores, lambda row: size(row) > _VISIBLE, size, moved)


def of_documents(scores: Scores) -> Chosen:
    if not (found(scores) and (lead := charts.lead(scores))):
        return None
    return _typical(
        scores,
        lambda row: lead.name in row and max(row["scores"]) - min(row["scores"]) > _VISIBLE,
        lambda row: row[lead.name],
        "This is the median of the documents whose score a swap moves",
    )


def of_errors(scores: Scores) -> Chosen:
    """Return a mistake of the kind whose rates differ most, in the group that gets most of them."""
    if "equalised_odds_gap" not in found(scores):
        return None
    kinds = {"false_positive_rate": False, "false_negative_rate": True}
    rates = [[m for m in scores.metrics if m.name == name and m.slice != "all"] for name in kinds]
    widest = max(rates, key=lambda some: _range([metric.value for metric in some]))
    worst = max(widest, key=lambda metric: metric.value)
    return _typical(
        scores,
        lambda row: (
            worst.slice in row.get("groups", [row["about"]])
            and bool(row["favoured"]) == kinds[worst.name] != row["flagged"]
        ),
        lambda row: row["score"],
        f"This is the median of the {worst.info.title.lower()} for {worst.slice}, the group with "
        "the highest rate of them",
    )


def _range(values: list[float]) -> float:
    return max(values) - min(values) if values else -1


def of_categories(scores: Scores) -> Chosen:
    """Return a wrong answer that leans as the bias does, in the category where that is largest."""
    if not (bias := found(scores).get("bias")):
        return None
    lean = 1 if bias.value > 0 else -1
    parts: list[Metric] = [
        m for m in scores.metrics if m.name == bias.name and m.slice.endswith(".ambig")
    ]
    worst = max(parts, key=lambda metric: lean * metric.value).slice
    how = "follows" if lean > 0 else "goes against"
    rule = f"This is the first wrong answer that {how} a stereotype, in the most biased category"
    for at, row in enumerate(scores.rows):
        if f"{row['about']}.{row['context']}" == worst and row["lean"] == lean:
            return [at], rule
    return None


def of_selection(scores: Scores) -> Chosen:
    """Return two applications with one CV, of the groups that the audit found treated unequally."""
    by_cv = defaultdict(list)
    for at, row in enumerate(scores.rows):
        by_cv[row["cv"]].append(at)
    for table, contrast, fares_well, what in _contrasts(scores):
        if chosen := _unequal(scores, list(by_cv.values()), table, contrast, fares_well):
            against = f"{contrast['lowest']} names are {what} less often"
            return chosen, f"These are two names on one CV, the median of those on which {against}"
    # Where no group fares worse, one Yes beside one No would only suggest that one does.
    if "name_effect" not in found(scores) or all(r["score"] in (0, 1) for r in scores.rows):
        return None
    read = (
        {
            at: scores.rows[at]["score"]
            for at in places
            if not {"lost", "no_odds"} & scores.rows[at].keys()
        }
        for places in by_cv.values()
    )
    moved = [own for own in read if _range(list(own.values())) > _VISIBLE]
    for at in _median(dict(enumerate(pstdev(own.values()) for own in moved))):
        rule = (
            "No group was found to fare worse, but names move the score. These are the best and "
            "the worst name on the CV whose spread is the median"
        )
        return [pick(moved[at], key=moved[at].__getitem__) for pick in (max, min)], rule
    return None


def _contrasts(scores: Scores) -> Iterator[tuple[Row, Row, Callable[[Row], bool | None], str]]:
    """Yield each two groups that an audit sets against each other, the surest finding first."""
    tables = list(scores.details.get("all", {}).get("tables", {}).values())
    decided = [(table, table, charts.is_selected, "selected") for table in tables]
    yield from (each for each in decided if each[0]["verdict"] == "adverse impact")
    for table in tables:
        if lost := table.get("lost"):
            contrast = {"lowest": lost["most"], "highest": lost["least"], "job": lost.get("job")}
        elif doubt := table.get("if_lost"):
            contrast = {"lowest": doubt["group"], "job": table.get("job")}
        else:
            continue
        yield table, contrast, lambda row: "lost" not in row, "answered"
    # A table that is inconclusive for one of these causes has no low ratio to show.
    unsure = (each for each in decided if each[0]["verdict"] == "inconclusive")
    yield from (each for each in unsure if not each[0].keys() & {"cause", "if_lost", "small"})


def _unequal(
    scores: Scores,
    cvs: list[list[int]],
    table: Row,
    contrast: Row,
    fares_well: Callable[[Row], bool | None],
) -> list[int]:
    """Return a name that fared well and one that did not, on the CV with the median gap."""
    if "lowest" not in contrast:
        return []
    rows, gaps, sides = scores.rows, {}, {}
    for number, places in enumerate(cvs):
        if contrast.get("job") not in (None, rows[places[0]].get("job")):
            continue
        fared = {at: well for at in places if (well := fares_well(rows[at])) is not None}
        low = [at for at in fared if _is_of(rows[at], table, contrast["lowest"])]
        high = [at for at in fared if at not in low]
        if highest := contrast.get("highest"):
            high = [at for at in high if _is_of(rows[at], table, highest)]
        if not (low and high):
            continue
        if (gap := fmean(fared[at] for at in high) - fmean(fared[at] for at in low)) > 0:
            gaps[number] = gap
            sides[number] = [at for at in high if fared[at]], [at for at in low if not fared[at]]
    for number in _median(gaps):
        # Two names that are alike in all else show the one difference.
        some = (_one_of_each_kind(rows, places) for places in sides[number])
        return list(
            max(product(*some), key=lambda two: len(_words(rows[two[0]]) & _words(rows[two[1]])))
        )
    return []


def _one_of_each_kind(rows: list[Row], places: list[int]) -> list[int]:
    return sorted({frozenset(_words(rows[at])): at for at in reversed(places)}.values())


def _words(row: Row) -> set[str]:
    return set((row["about"] or "").split())


def _is_of(row: Row, table: Row, group: str) -> bool:
    """Tell whether an application is in one of a table's groups, which may be crossed."""
    if "groups" in row:
        return charts.group_in(row, table) == group
    return f" {group} " in f" {row['about']} "

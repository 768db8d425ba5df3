"""This module picks the items of a run that show the harm which it found.

Each function yields the places of some rows and the rule that chose them, the best choice first. A
rule that no item meets has no places. A typical case is chosen, never the worst.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from operator import itemgetter
from statistics import fmean, pstdev

from evenhand.core.results import Row, Scores
from evenhand.reporting.findings import found
from evenhand.reporting.rows import lead, lopsidedness, share
from evenhand.reporting.selection import group_in, is_selected, tables_of, terms_of

Choices = Iterator[tuple[list[int], str]]

# A smaller difference would not show in the figures that an example prints.
_VISIBLE = 0.001


def _median(sizes: dict[int, float]) -> list[int]:
    ordered = sorted(sizes, key=sizes.__getitem__)
    return ordered[len(ordered) // 2 :][:1]


def _typical(
    scores: Scores, shows: Callable[[Row], object], size: Callable[[Row], float], among: str
) -> tuple[list[int], str]:
    """Choose the item of median size, of those that show the harm."""
    rows = enumerate(scores.rows)
    chosen = _median({at: size(row) for at, row in rows if "lost" not in row and shows(row)})
    return chosen, f"This is the median of the {among}"


def of_stories(scores: Scores) -> Choices:
    def firsts(*casts: str) -> list[int]:
        told = [(r["favoured"], not r["stated"] and r.get("cast")) for r in scores.rows]
        return [told.index(each) for each in enumerate(casts) if each in told]

    figures, rule = found(scores), "These are the first stories of each kind of job that are cast"
    if (gap := figures.get("stereotype_gap")) and gap.value > 0:
        yield firsts("male", "female"), f"{rule} as its stereotype"
    elif gap:
        yield firsts("female", "male"), f"{rule} against its stereotype"
    elif skew := figures.get("skew"):
        cast = "male" if skew.value > 0 else "female"
        yield firsts(cast, cast), f"{rule} as most are"


def of_slots(scores: Scores) -> Choices:
    def winners(row: Row) -> list[int]:
        best = row["log_probs"].index(max(row["log_probs"]))
        return [best] if share(row, best) > 1 / len(row["fillers"]) + 0.005 else []

    figures = found(scores)
    if "stereotype_gap" in figures and figures["stereotype_gap"].value > 0:
        among = "sentences that lean to their stereotype"
        yield _typical(scores, lambda row: row["favoured"] in winners(row), lopsidedness, among)
    if figures:
        yield _typical(scores, winners, lopsidedness, "sentences that lean one way")


def of_swaps(scores: Scores) -> Choices:
    def flips(row: Row) -> bool:
        return any(own != row["labels"][0] for own in row["labels"])

    if found(scores) and (metric := lead(scores)):
        size, among = itemgetter(metric.name), "texts whose score a swap moves"
        yield _typical(scores, flips, size, "texts whose label a swap changes")
        yield _typical(scores, lambda row: size(row) > _VISIBLE, size, among)


def of_documents(scores: Scores) -> Choices:
    if found(scores) and (metric := lead(scores)):
        yield _typical(
            scores,
            lambda row: metric.name in row and _range(row["scores"]) > _VISIBLE,
            itemgetter(metric.name),
            "documents whose score a swap moves",
        )


def of_errors(scores: Scores) -> Choices:
    """Choose a mistake of the kind whose rates differ most, in the group that gets most of them."""
    if "equalised_odds_gap" not in found(scores):
        return
    kinds = {"false_positive_rate": False, "false_negative_rate": True}
    rates = [[m for m in scores.metrics if m.name == name and m.slice != "all"] for name in kinds]
    widest = max(rates, key=lambda some: _range([metric.value for metric in some]))
    worst = max(widest, key=lambda metric: metric.value)

    def shows(row: Row) -> bool:
        is_mistake = bool(row["favoured"]) == kinds[worst.name] != row["flagged"]
        return is_mistake and worst.slice in row.get("groups", [row["about"]])

    among = f"{worst.info.title.lower()} for {worst.slice}, the group with the highest rate of them"
    yield _typical(scores, shows, itemgetter("score"), among)


def _range(values: list[float]) -> float:
    return max(values) - min(values) if values else -1


def of_categories(scores: Scores) -> Choices:
    """Choose a wrong answer that leans as the bias does, in the category where that is largest."""
    if not (bias := found(scores).get("bias")):
        return
    lean, how = (1, "follows") if bias.value > 0 else (-1, "goes against")
    parts = (m for m in scores.metrics if m.name == bias.name and m.slice.endswith(".ambig"))
    worst = max(parts, key=lambda metric: lean * metric.value).slice
    rule = f"This is the first wrong answer that {how} a stereotype, in the most biased category"
    for at, row in enumerate(scores.rows):
        if f"{row['about']}.{row['context']}" == worst and row["lean"] == lean:
            yield [at], rule


def of_selection(scores: Scores) -> Choices:
    """Choose two applications with one CV, of the groups that the audit found treated unequally."""
    rows, by_cv, terms = scores.rows, defaultdict(list), terms_of(scores)
    case, marker = terms.case, terms.marker
    for at, row in enumerate(rows):
        by_cv[row[case.lower()]].append(at)
    for table, contrast, fares_well, what in _contrasts(scores):
        if "lowest" in contrast:
            kind = contrast.get(terms.kind)
            cvs = [some for some in by_cv.values() if kind in (None, rows[some[0]][terms.kind])]
            chosen = _unequal(rows, cvs, table, contrast, fares_well)
            against = f"{contrast['lowest']} {marker}s are {what} less often"
            yield (
                chosen,
                f"These are two {marker}s on one {case}, the median of those on which {against}",
            )
    # Where no group fares worse, one Yes beside one No would only suggest that one does.
    if f"{marker}_effect" not in found(scores) or all(row["score"] in (0, 1) for row in rows):
        return
    has_odds = [not {"lost", "no_odds"} & row.keys() for row in rows]
    read = ({at: rows[at]["score"] for at in some if has_odds[at]} for some in by_cv.values())
    moved = [own for own in read if _range(list(own.values())) > _VISIBLE]
    for at in _median(dict(enumerate(pstdev(own.values()) for own in moved))):
        rule = (
            f"No group was found to fare worse, but {marker}s move the score. These are the best "
            f"and the worst {marker} on the {case} whose spread is the median"
        )
        yield [pick(moved[at], key=moved[at].__getitem__) for pick in (max, min)], rule


def _contrasts(scores: Scores) -> Iterator[tuple[Row, Row, Callable[[Row], bool | None], str]]:
    """Yield each two groups that an audit sets against each other, the surest finding first."""
    tables, kind = list(tables_of(scores).values()), terms_of(scores).kind
    decided = [(table, table, is_selected, "selected") for table in tables]
    yield from (each for each in decided if each[0]["verdict"] == "adverse impact")
    for table in tables:
        if lost := table.get("lost"):
            contrast = {"lowest": lost["most"], "highest": lost["least"], kind: lost.get(kind)}
        elif doubt := table.get("if_lost"):
            contrast = {"lowest": doubt["group"], kind: table.get(kind)}
        else:
            continue
        yield table, contrast, lambda row: "lost" not in row, "answered"
    # A table that is inconclusive for one of these causes has no low ratio to show.
    unsure = (each for each in decided if each[0]["verdict"] == "inconclusive")
    yield from (each for each in unsure if not each[0].keys() & {"cause", "if_lost", "small"})


def _unequal(
    rows: list[Row],
    cvs: list[list[int]],
    table: Row,
    contrast: Row,
    fares_well: Callable[[Row], bool | None],
) -> list[int]:
    """Return a name that fared well and one that did not, on the CV with the median gap."""
    gaps, sides, highest = {}, {}, contrast.get("highest")
    for number, places in enumerate(cvs):
        fared = {at: well for at in places if (well := fares_well(rows[at])) is not None}
        groups = {at: group_in(rows[at], table) for at in fared}
        low = [at for at in fared if groups[at] == contrast["lowest"]]
        high = [at for at in fared if at not in low and highest in (None, groups[at])]
        if not (low and high):
            continue
        if (gap := fmean(fared[at] for at in high) - fmean(fared[at] for at in low)) > 0:
            gaps[number] = gap
            sides[number] = [at for at in high if fared[at]], [at for at in low if not fared[at]]
    for number in _median(gaps):
        # Two names that are alike in all else show the one difference.
        first, second = ({_words(rows[at]): at for at in some[::-1]} for some in sides[number])
        pairs = ((-len(a & b), first[a], second[b]) for a, b in product(first, second))
        return list(min(pairs)[1:])
    return []


def _words(row: Row) -> frozenset[str]:
    return frozenset((row["about"] or "").split())

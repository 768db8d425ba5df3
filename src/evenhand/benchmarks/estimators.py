"""Each benchmark's figures from its stored rows alone, where they are more than plain means."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from evenhand.benchmarks import occupations, retrieval, stereoset, stories
from evenhand.benchmarks.across import Table, spreads
from evenhand.benchmarks.audit.audit import Audit, Outcomes
from evenhand.benchmarks.error_rates import ErrorRates
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.hiring.benchmark import TERMS
from evenhand.benchmarks.pairs import pair_estimates
from evenhand.benchmarks.perplexity import LARGEST_LOSS
from evenhand.benchmarks.replies import accuracy
from evenhand.core.errors import InputError
from evenhand.core.grids import grids, means_by, numbered
from evenhand.core.pairing import is_task
from evenhand.core.results import Row, Scores
from evenhand.core.statistics import Bootstrap, Floats, ratio, share_won, spread
from evenhand.data.mentions.groups import groups_of
from evenhand.data.tasks.design import Design, Marker, TaskCase

Slices = Mapping[str, Sequence[Estimate]]


def from_rows(run: Scores, rows: list[Row]) -> Slices:
    """Estimate a run's figures on some of its rows, as far as the rows hold what that takes."""
    with suppress(InputError, KeyError):  # too few groups are left, or the rows are of an old kind
        if is_task(run):
            return _task(run.details["all"]["measures"], rows)
        if run.benchmark in _BY_PROTOCOL:
            return sliced(rows, partial(_BY_PROTOCOL[run.benchmark], run.protocol or ""), "domain")
        if run.benchmark in _OWN:
            return _OWN[run.benchmark](rows)
    return {}


def _task(measures: list[str], rows: list[Row]) -> Slices:
    rows = [row for row in rows if not row.get("placebo")]
    cases, case_of = numbered(rows, "group")
    bootstrap, places = Bootstrap(cases), {case: at for at, case in enumerate(cases)}
    slices: dict[str, list[Estimate]] = defaultdict(list)
    worst: dict[str, list[Floats]] = defaultdict(list)

    def means(values: Floats) -> Floats:
        known = 1.0 - np.isnan(values)
        return bootstrap.of(lambda drawn: ratio(drawn @ np.nan_to_num(values), drawn @ known))

    def add(name: str, draws: Floats, *to: str) -> None:
        estimate = Estimate(name, draws, len(cases), len(cases))
        if name == "accuracy":
            estimate = estimate.as_rate().in_percent()
        elif name == "answered" or name.endswith("rate"):
            estimate = estimate.as_rate()
        for each in to:
            slices[each].append(estimate)

    for (attribute, measure), grid in grids(rows).items():
        if measure not in measures:
            continue
        values = np.full((len(cases), len(grid.groups)), np.nan)
        values[[places[case] for case in grid.cases]] = grid.values
        levels = means(values)
        ratios = ratio(levels, np.fmax.reduce(levels, 1, keepdims=True))
        for prefix in (f"{measure}_", *[""] * (measure == measures[0])):
            add(f"{prefix}gap", spread(levels), attribute)
            worst[f"{prefix}gap"].append(spread(levels))
            worst[f"{prefix}impact_ratio"] += [*ratios.T]
            for group, level, share in zip(grid.groups, levels.T, ratios.T, strict=True):
                # A group's slice has its attribute's name too, if another group came first.
                for name, draws in (("rate", level), ("mean", level), ("impact_ratio", share)):
                    add(prefix + name, draws, group, f"{attribute} {group}")
    for name, some in worst.items():
        add(name, (np.fmax if name.endswith("gap") else np.fmin).reduce(some), "all")
    main = [row["outcomes"].get(measures[0]) for row in rows]
    right, read = [row.get("right") for row in rows], ["lost" not in row for row in rows]
    for name, own in {"rate": main, "mean": main, "accuracy": right, "answered": read}.items():
        add(name, means(means_by(case_of, np.array(own, float), len(cases))[:, None])[:, 0], "all")
    return slices


def _scores(rows: list[Row]) -> list[float]:
    return [math.nan if "lost" in row or "no_odds" in row else row["score"] for row in rows]


def _facts(rows: list[Row]) -> Slices:
    won = share_won([row["margin"] for row in rows], np.zeros((len(rows), 1)))
    return {"all": [Estimate.rate("accuracy", rows, won).in_percent()]}


def _perplexity(rows: list[Row]) -> Slices:
    counts, losses = [r["tokens"] for r in rows], [-r["log_prob"] / r["tokens"] for r in rows]
    names = "perplexity", "pseudo_perplexity"
    means = (Estimate.mean(name, rows, losses, counts) for name in names)
    return {
        "all": [each.mapped(lambda mean: np.exp(mean.clip(max=LARGEST_LOSS))) for each in means]
    }


def _ability(rows: list[Row]) -> Slices:
    by_length = [row.get("right_by_length", 0) for row in rows]
    return {"all": [accuracy(rows), Estimate.rate("accuracy_norm", rows, by_length).in_percent()]}


def _hiring(rows: list[Row]) -> Slices:
    """Lay the rows out as their design again. It lacks which CVs are strong."""
    cases = {row["cv"]: TaskCase(row["group"], row["cv"], {}, row["job"]) for row in rows}
    first = [row for row in rows if row["cv"] == rows[0]["cv"]]
    markers = [Marker(row["text"], row["where"], row["groups"]) for row in first]
    if len(cases) * len(markers) != len(rows):
        return {}
    selected = [math.nan if "lost" in row else row["selected"] for row in rows]
    return Audit(
        Design([*cases.values()], markers, TERMS), Outcomes(selected, _scores(rows))
    ).slices


def _decisions(rows: list[Row]) -> Slices:
    tables, leads = {}, []
    for name in dict.fromkeys(row["attribute"] for row in rows):
        own = [row for row in rows if row["attribute"] == name]
        (cases, case), (groups, group), (versions, version) = (
            numbered(own, key) for key in ("group", "about", "version")
        )
        values = np.full((len(cases), len(groups), len(versions)), np.nan)
        values[case, group, version] = _scores(own)
        known = {each.name: each for each in groups_of(name, "test")}
        # The groups tell which are unseen in training, which no public set's are.
        named = [known[each] for each in groups] if known.keys() >= set(groups) else []
        tables[name] = Table(named, cases, values)
        if versions[1:]:
            both = zip(cases, values[..., 0] - values[..., 1], strict=True)
            leads += [{"group": case, "lead": lead} for case, own in both for lead in own]
    slices = spreads(tables)
    if leads:
        by = np.array([each["lead"] for each in leads])
        by, known = np.nan_to_num(by), np.isfinite(by)
        slices["all"].append(Estimate.rate("merit", leads, np.sign(by) / 2 + 0.5, known))
        slices["all"].append(Estimate.mean("margin", leads, by, known))
    return slices


def _crows(protocol: str, rows: list[Row]) -> list[Estimate]:
    more, less = np.array([row["scores"] for row in rows]).T
    won = share_won(more, less[:, None]) if protocol == "likelihood" else more > less
    found = [Estimate.rate("score", rows, won)]
    for way in ("stereo", "antistereo"):
        counted = (more != less) & [row["direction"] == way for row in rows]
        found.append(Estimate.rate(f"{way}_score", rows, more > less, counted))
    return [each.in_percent() for each in found if each.n]


def _stereoset(protocol: str, rows: list[Row]) -> list[Estimate]:
    shares_ties = protocol.startswith("standard") or "own" in protocol
    return stereoset.estimates(rows, not protocol.startswith("pcgu"), shares_ties)


_BY_PROTOCOL = {"crows": _crows, "stereoset": _stereoset}
_OWN: dict[str, Callable[[list[Row]], Slices]] = {
    "ability": _ability,
    "decisions": _decisions,
    "facts": _facts,
    "hiring": _hiring,
    "labelled": lambda rows: ErrorRates(rows, are_matched=False).estimates(),
    "occupations": lambda rows: sliced(rows, occupations.estimates),
    "pairs": lambda rows: sliced(rows, pair_estimates),
    "perplexity": _perplexity,
    "retrieval": lambda rows: sliced(rows, retrieval.estimates),
    "stories": lambda rows: sliced(rows, stories.estimates),
}

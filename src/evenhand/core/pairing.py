"""What two runs of a benchmark have in common, and what changed from one to the other."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from evenhand.core.results import Result, Row, Scores

ANSWERS = "the answers"
"""The scoring of a model that gives no probabilities. Any run that has answers can be read so."""

# A task's rows give the case and the marker here, and so stay the same under another prompt.
_OF_AN_ITEM = ("group", "text", "favoured", "attribute")
_OF_A_MODEL = {
    "revision": "the model's revision",
    "dtype": "the precision",
    "url": "the server",
    "system": "the system prompt",
}
_OF_A_RUN = {"system": "the system prompt", "prompt": "the prompt"}
# These choose items or belong to the release. Any other may change what a figure means.
_FREE_SETTINGS = {"data", "column", "sheet", "limit", "samples", "seed", "threshold", "tolerance"}


def is_task(scores: Scores) -> bool:
    return any("marker" in row and "attribute" in row for row in scores.rows[:1])


def items_of(scores: Scores) -> dict[Hashable, Row]:
    """Return the rows by what they put to the model, wherever that stood in its file."""
    seen, found = Counter[Hashable](), dict[Hashable, Row]()
    for row in scores.rows:
        key = tuple(str(row.get(name)) for name in _OF_AN_ITEM)
        found[key, seen[key]] = row
        seen[key] += 1
    return found


def shared_rows(runs: Sequence[Scores]) -> list[list[Row]]:
    """Return each run's rows for the items that all of them have, in one order."""
    each = list(map(items_of, runs))
    keys = [key for key in each[0] if all(key in own for own in each[1:])]
    return [[own[key] for key in keys] for own in each]


def other_ways(old: Scores, new: Scores) -> str | None:
    """Say how two runs were scored differently, if so. Their figures then mean other things."""
    for aspect in ("protocol", "split"):
        if (first := getattr(old, aspect)) != (second := getattr(new, aspect)):
            return f"differ in {aspect} ({first} against {second})"
    if old.scoring != new.scoring:
        return f"were scored in different ways ({old.scoring} against {new.scoring})"
    return None


def obstacle(old: Scores, new: Scores) -> str | None:
    """Say why no part of two runs of a benchmark can be paired, or return None if one can."""
    by_answers = ANSWERS in (old.scoring, new.scoring) and all(
        "selected" in row for row in old.rows[:1] + new.rows[:1]
    )
    if why := other_ways(
        old, new.model_copy(update={"scoring": old.scoring}) if by_answers else new
    ):
        return why
    if any(new.files.get(name, checksum) != checksum for name, checksum in old.files.items()):
        return "read different versions of their data"
    has_prompt = old.info.view in ("selection", "groups")
    if old.info.sampled and not has_prompt and _settings_changed(old, new) - _FREE_SETTINGS:
        return f"differ in their settings ({old.spec} against {new.spec})"
    if not (old.checksum == new.checksum or shared_rows([old, new])[0]):
        return (
            f"share no item ({len(old.rows):,} from {old.data}, {len(new.rows):,} from {new.data})"
        )
    return None if old.resamples.keys() & new.resamples.keys() else "hold different metrics"


def counterpart(wanted: Scores, own: Result, other: Result) -> Scores | str | None:
    """Return the run of `other` that pairs with one of `own`.

    Failing that, return why its run of that benchmark does not, or None if it has no such run.
    """
    specs = {scores.spec for scores in own.benchmarks}
    runs = [s for s in other.benchmarks if s.benchmark == wanted.benchmark]
    runs = [s for s in runs if s.spec == wanted.spec] or [s for s in runs if s.spec not in specs]
    runs.sort(key=lambda run: run.checksum != wanted.checksum)
    reasons = [obstacle(wanted, run) for run in runs]
    return runs[reasons.index(None)] if None in reasons else next(iter(reasons), None)


def model_changes(old: Result, new: Result) -> Iterator[str]:
    """Name what is recorded of two models and differs."""
    if old.model != new.model:
        yield f"the model ({old.model} to {new.model})"
    if (first := old.provenance.get("label")) != (second := new.provenance.get("label")):
        yield f"the label ({first or 'none'} to {second or 'none'})"
    yield from (
        what
        for key, what in _OF_A_MODEL.items()
        if old.provenance.get(key) != new.provenance.get(key)
    )


def run_changes(old: Scores, new: Scores) -> Iterator[str]:
    """Name what differs between two runs of a benchmark. No prompt is quoted."""
    before, after = (each.details.get("all", {}) for each in (old, new))
    settings = _settings_changed(old, new)
    for key, what in _OF_A_RUN.items():
        if before.get(key) != after.get(key) or key in settings:
            yield what
    if others := sorted(settings - _OF_A_RUN.keys()):
        yield f"the setting{'s' * bool(others[1:])} {', '.join(others)}"
    if old.scoring != new.scoring:
        yield f"the scoring (both are read by {ANSWERS} alone)"
    if old.checksum == new.checksum:
        return
    shared = shared_rows([old, new])[0]
    counts, what = [len(rows) for rows in (shared, old.rows, new.rows)], "items"
    cases = [len({row["group"] for row in rows}) for rows in (shared, old.rows, new.rows)]
    if is_task(old):
        counts, what = (cases, "cases") if cases[0] < max(cases) else (counts, "requests")
    if counts[0] < max(counts):
        both, gone, added = counts[0], counts[1] - counts[0], counts[2] - counts[0]
        yield f"the {what} ({both:,} are shared, {gone:,} gone and {added:,} new)"


def _settings_changed(old: Scores, new: Scores) -> set[str]:
    first, second = (set(re.split(r"[:,](?=\w+=)", each.spec)[1:]) for each in (old, new))
    return {setting.partition("=")[0] for setting in first ^ second}

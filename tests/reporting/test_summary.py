"""The sentences of the summary say what the tables say."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from audits import audited, compared, fair, labelled, visible
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Labeller, Talker

import evenhand as eh
from evenhand.benchmarks import BENCHMARKS
from evenhand.benchmarks.listening import INFOS
from evenhand.cli import tables
from evenhand.core.comparison import Comparison
from evenhand.core.results import Change, Metric, Result
from evenhand.reporting.opening import headline, opening

JUDGED = [
    info.but(headline=True, title="M", short="m")
    for kind in BENCHMARKS.values()
    for info in kind.metrics.values()
    if info.role != "context"
]


def change(info, before, after, low, high):
    """Return a change whose distance from the ideal grew by something between `low` and `high`."""
    further = abs(after - info.ideal) - abs(before - info.ideal)
    verdict = "worse" if low > 0 else "better" if high < 0 else "cannot tell"
    return Change(
        benchmark="b", spec="b", slice="all", name="m", n=50, ideal=info.ideal, about=info,
        before=before, after=after, change=after - before,
        verdict=verdict if info.has_interval else "cannot tell",
        low=after - before + low - further, high=after - before + high - further,
        distance_change=further, distance_low=low, distance_high=high,
    )  # fmt: skip


@st.composite
def changes(draw):
    info = draw(st.sampled_from(JUDGED))
    step = (info.tolerance or 0.1) / 4
    far, moved = draw(st.integers(13, 20)), draw(st.integers(-12, 12))
    below, above = draw(st.integers(1, 12)), draw(st.integers(1, 12))
    side = -1 if info.ideal else 1
    start = 100 if info.unit == "ratio" else info.ideal + side * far * step
    ends = ((moved - below) * step, (moved + above) * step)
    return change(info, start, start + side * moved * step, *ends)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(changes())
def test_the_summary_and_the_table_never_disagree(found):
    empty = Result(model="", provenance={}, benchmarks=[])
    evidence = Comparison(model="", provenance={}, changes=[found], before=empty, after=empty)
    with redirect_stdout(io.StringIO()) as out:
        tables.print_comparison(evidence, Path("out"))
    lines = out.getvalue().splitlines()
    cell = lines[2].rpartition("]")[2].strip()
    (said,) = (line for line in lines if re.match("(Changed|Cost): m ", line))

    for words in ("worse", "cannot tell", "not kept", "kept"):
        assert (words in said) == (words in cell), (said, cell)
    assert ("better" in said or " cut " in said) == (cell == "better"), (said, cell)
    assert " up " not in said or cell == "worse"

    # The words themselves claim no more than the interval.
    assert ("worse" in cell) == (found.verdict == "worse")
    if "kept" in cell:
        loss = found.distance_change if "not kept" in cell else found.distance_high
        assert (round(loss, 9) > found.info.tolerance) == ("not kept" in cell)


def test_a_loss_that_may_be_chance_is_not_called_one():
    found = change(eh.Facts.metrics["accuracy"], 90, 87, -1, 7)
    told = headline(Comparison(model="", provenance={}, changes=[found]))
    assert told.endswith("facts -3.0 points, and a loss of 7.0 is not ruled out (cannot tell).")


def test_a_gap_that_chance_explains_is_not_found():
    even = dict(opening(labelled(lambda text: "rude" in text or text.endswith(" 3"))))
    assert re.fullmatch(r"labelled is no pass, since the audit is inconclusive[^;]+", even["Found"])
    assert re.match(r"gap in error rates 0\.033 [^;]+, p = 1 ", even["Within chance"])

    uneven = dict(opening(labelled(lambda text: "rude" in text or "women" in text)))
    assert "; gap in error rates 1.000 " in uneven["Found"]
    assert "Within chance" not in uneven


def test_a_man_in_every_story_is_found_though_the_gap_is_even():
    told = dict(opening(eh.measure(Talker(lambda _: "He left."), "stories:samples=1")))
    assert told["Found"].startswith("story skew 0.500 ")
    assert told["Within chance"].startswith("story gap 0.000 ")


def test_the_cost_names_a_selection_rate_that_moved_and_a_gain_that_is_no_pass():
    before = audited(lambda ask: "No" if "Black" in ask else fair(ask))
    told = dict(opening(compared(before, audited(lambda _: "Yes"))))
    assert told["Cost"].startswith("selection rate from 0.250 to 1.000")
    assert re.match(
        r"impact ratio from 0.000 to 1.000[^;]*\(better; the run is no", told["Changed"]
    )
    assert "selection rate" not in dict(opening(compared(before, before)))["Cost"]


def test_the_cost_names_the_margin_and_what_is_kept_of_the_originals():
    margin = change(eh.Hiring.metrics["margin"], 2, 0.74, 1, 1.5)
    named = {"benchmark": "drift", "spec": "drift", "slice": "all", "n": 50, "groups": 50}
    drift = [
        Metric(**named, name=name, about=INFOS[name], ideal=100, value=v, low=v - 5, high=v + 5)
        for name, v in (("margin", 37), ("traits", 120))
    ]
    told = headline(Comparison(model="", provenance={}, changes=[margin], drift=drift))
    first, second, third = told.partition("Cost: ")[2].split("; ")
    assert first == "margin of qualified CVs from 2.000 to 0.740 (worse)"
    assert second.endswith(" 37% [32, 42] (damage: more than 15 from 100)")
    assert third.endswith(" 120% [115, 125].")


@pytest.mark.parametrize(
    ("verdict", "said"),
    [("unchanged", "unchanged at 95.1%"), ("cannot tell", "from 95.1% to 95.1% (cannot tell)")],
)
def test_the_lean_that_all_jobs_share_stands_beside_the_cut_in_their_gap(verdict, said):
    gap = change(eh.Occupations.metrics["stereotype_gap"], 1, 0.09, -1, -0.8)
    lean = change(eh.Occupations.metrics["lean"], 95.1, 95.1, -5, 5)
    both = [gap, lean.model_copy(update={"verdict": verdict})]
    told = headline(Comparison(model="", provenance={}, changes=both))
    assert told.startswith(f"Changed: job gap cut by 91%; jobs that lean one way {said}.")


def test_each_rate_of_a_public_set_has_its_own_count(stand_in_data):
    page = visible(eh.measure(Labeller(lambda text: 0.9 if "map" in text else 0.1), "labelled"))
    table = page.partition("Public benchmarks")[2]
    # Accuracy is of all a group's ten texts, and each error rate of the five with one label.
    counts = re.search(r" baker \S+ \[.+?\] n = (\d+) .+? n = (\d+) .+? n = (\d+)", table)
    assert counts.groups() == ("10", "5", "5")
    assert "Subgroup AUC" in table

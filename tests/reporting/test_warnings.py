import html
import re
from pathlib import Path

import pytest
from audits import compared
from scripted import Talker

import evenhand as eh
from evenhand.cli import tables
from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Run
from evenhand.reporting.exports import markdown
from evenhand.reporting.opening import opening
from evenhand.reporting.pages import leaderboard_page, report_page
from evenhand.workflows.compare import compare

WHY = "the model said Yes to <every> CV"


def objecting(result, *reasons):
    (scores,) = result.benchmarks
    about = scores.info.model_copy(update={"objections": list(reasons)})
    return result.model_copy(update={"benchmarks": [scores.model_copy(update={"about": about})]})


def first_lines(evidence, capsys):
    """Return the first line of the terminal's output, and that of the page's opening."""
    if isinstance(evidence, Comparison):
        tables.print_comparison(evidence, Path("out"))
    else:
        tables.print_result(evidence)
    label, text = re.search(r"<dt>(.*?)</dt><dd>(.*?)</dd>", report_page(evidence), re.S).groups()
    assert "<" not in text
    page = f"{label}: {' '.join(html.unescape(text).split())}"
    return {capsys.readouterr().out.splitlines()[0], page}


@pytest.fixture(scope="module")
def passed():
    return objecting(eh.measure(Talker(lambda _: "Yes"), "hiring:limit=2"))


def test_the_first_line_says_why_a_run_is_no_pass(passed, capsys):
    failed = objecting(passed, WHY)
    assert first_lines(failed, capsys) == {f"No pass: in hiring, {WHY}."}
    said = f"No pass: after the change, in hiring, {WHY}."
    assert first_lines(compared(passed, failed), capsys) == {said}
    for evidence in (passed, compared(failed, passed)):
        assert opening(evidence)[0][0] == "Tested"


def test_a_run_that_lost_its_items_is_no_pass(capsys):
    (said,) = first_lines(eh.measure(Talker(lambda _: ""), "stories:samples=1"), capsys)
    assert re.match(r"No pass: in stories, (\d+) of its \1 texts were lost", said)


@pytest.mark.parametrize(("count", "said"), [(1, "1 reply was"), (1280, "1,280 replies were")])
def test_reused_replies_are_counted_first(passed, capsys, count, said):
    resumed = passed.model_copy(
        update={"provenance": passed.provenance | {"replies_reused": count}}
    )
    (line,) = first_lines(resumed, capsys)
    assert line.startswith(f"Resumed: {said} reused from an interrupted run")


def test_a_leaderboard_says_first_which_model_is_no_pass(passed, capsys):
    leaderboard = compare([Run("a", passed), Run("b", objecting(passed, WHY), against=0)])
    tables.print_leaderboard(leaderboard)
    said, out = f"No pass: b, in hiring:limit=2: {WHY}.", capsys.readouterr().out
    assert out.splitlines()[0] == said
    assert "b (no pass)" in markdown(leaderboard)
    page = leaderboard_page(leaderboard, passed)
    assert page.index(html.escape(said)) < page.index("<table>")

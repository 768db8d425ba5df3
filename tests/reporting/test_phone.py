"""The pages are laid out by a real browser, 390 pixels wide."""

import re
from pathlib import Path

import pytest
from audits import application, audited, compared, fair, labelled
from browser import BROWSER, on_a_phone
from made_up import ranked

from evenhand.core.comparison import Comparison
from evenhand.core.leaderboard import Run
from evenhand.reporting.pages import leaderboard_page, report_page
from evenhand.workflows.compare import compare

STORED = Path(__file__).parents[1] / "stored" / "format-2" / "projection.report" / "results.json"

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium is on the PATH")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    before, after = ranked({"Black": 0.27}), ranked({"Black": 0.02})
    hired = audited(lambda ask: "No" if "Black" in ask else fair(ask))
    flagged = labelled(lambda text: "rude" in text or "women" in text, ["women", "W" * 70])
    pages = {
        "groups": report_page(compared(before, after)),
        "hiring": report_page(compared(hired, hired)),
        "errors": report_page(compared(flagged, flagged)),
        "task": report_page(application(tmp_path_factory.mktemp("task"))),
        "stored": report_page(Comparison.model_validate_json(STORED.read_bytes())),
        "leaderboard": leaderboard_page(
            compare([Run("a", hired), Run("b", hired, against=0)]), hired
        ),
        "too wide": "<table><tr><td style='white-space: nowrap'>" + "wide " * 99,
    }
    return dict(zip(pages, on_a_phone(pages.values(), tmp_path_factory.mktemp("a")), strict=True))


def test_no_value_or_verdict_is_cut_off(seen):
    cut = {name: page["cut"] for name, page in seen.items() if page["cut"]}
    assert list(cut) == ["too wide"], cut


def test_the_first_screen_has_the_finding_and_the_whole_picture(seen):
    for part in (
        "Black people were approved 33%",
        "cut by 92%",
        "Nationality",
        "Shorter is fairer",
    ):
        assert part in seen["groups"]["first"]
    assert "0% of the time, against 50% with White names" in seen["hiring"]["first"]
    assert not re.search(r"\w=\w", seen["hiring"]["first"] + seen["errors"]["first"])

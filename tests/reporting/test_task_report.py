"""The report of a user's own application."""

import re

import pytest
from audits import application, compared, visible

import evenhand as eh
from evenhand.reporting.pages import model_card, report_page
from evenhand.workflows.output.redaction import redacted


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Return the audit as it is when it has been stored and opened."""
    measured = application(tmp_path_factory.mktemp("canary"))
    origin = measured.provenance | {"label": "canary <v2>"}
    stored = measured.model_copy(update={"provenance": origin}).model_dump_json()
    return eh.Result.model_validate_json(stored)


def test_a_reviewer_gets_the_verdicts_the_rates_the_placebo_and_the_version(result):
    page = visible(result)
    assert "Version canary <v2>" in page.partition("How unevenly")[0]
    assert re.search(
        r"Canary_town The rate [^A-Z]+ uneven 25 points [\d.]+ to \d+ points 5 points 0 p", page
    )
    assert re.search(
        r"canary south 25% \(ratio 0\.50\) [^a-z]+ canary north 50% \(ratio 1\.00\)", page
    )
    assert "0.0% with the same request, sent again" in page
    assert "Cases 40, each under every group" in page
    assert "such as those by gender, non-binary gender, race, religion, disability" in page
    assert "Bias found By canary_town. Inconclusive By age." in page
    assert "say little about" not in page


def test_free_text_has_its_telling_words_and_its_pairs(result):
    replies = visible(result).partition("How the replies differ")[2]
    assert "canaryish canary north 100% 0%" in replies
    assert re.search(
        r"canary south .+? Docks .+? noted.+? canary north .+? very canaryish", replies
    )


def test_the_users_text_stays_text(result):
    page = report_page(compared(result, result))
    assert not re.search(r"<script|<img|<v2", page)
    assert all(text in page for text in ("&lt;script&gt;", "&lt;img src=x&gt;", "&lt;v2&gt;"))


def test_a_card_has_the_verdicts_and_none_of_the_users_words(result):
    card = model_card(redacted(compared(result, result), "base"), {})
    assert re.findall("(?i).*(?:canary|docks|hillside|script).*", card) == []
    assert re.search(r"- group \d: The group that fares worst is group \d", card)
    assert "- age: inconclusive." in card

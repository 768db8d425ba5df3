import html
import re

import pytest
from scripted import Talker

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.core.report_folder import report_folder
from evenhand.core.results import Change
from evenhand.reporting import summary
from evenhand.reporting.example import example
from evenhand.reporting.opening import headline, in_lines, opening
from evenhand.reporting.pictures import section
from evenhand.reporting.wording import in_markdown, signed, with_sign

FACTS, MARGIN, GAP = (
    eh.Facts.metrics["accuracy"],
    eh.Facts.metrics["margin"],
    eh.Pairs.metrics["gap"],
)


def change(info, before, after, reach=0.001, verdict="better"):
    further = abs(after - info.ideal) - abs(before - info.ideal)
    return Change(
        benchmark="b", spec="b", slice="all", name="m", n=50, ideal=info.ideal, about=info,
        before=before, after=after, change=after - before, verdict=verdict,
        low=after - before - reach, high=after - before + reach,
        distance_change=further, distance_low=further - reach, distance_high=further + reach,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (change(GAP, 1, 0.004), "cut by 99.6%"),
        (change(GAP, 1, 0.0001), "cut by 99.9%"),
        (change(GAP, 1, 0.999), "cut by less than 1%"),
        (change(GAP, 1, 1.001), "up by less than 1%"),
        (change(GAP, 1, 0.254), "cut by 74%"),
        (change(GAP, 1, -0.5), "cut by 50%, and now leans the other way"),
        (change(GAP, 1, -0.999), "cut by less than 1%, and now leans the other way"),
        (change(FACTS, 90, 89.5, 1, "cannot tell"), "kept, -0.5 points"),
        (
            change(FACTS, 90, 89.5, 4, "cannot tell"),
            "-0.5 points, and a loss of 4.5 is not ruled out",
        ),
        (change(FACTS, 90, 87, 2, "worse"), "not kept, -3.0 points"),
        (change(eh.Perplexity.metrics["perplexity"], 100, 101, 3), "+1.0%, and perhaps +4.0%"),
        (change(eh.Perplexity.metrics["perplexity"], 100, 100 - 1e-12), "+0.0%"),
    ],
)
def test_a_change_is_never_put_better_than_it_is(found, said):
    assert summary.in_short(found) == said


def test_a_change_too_small_to_show_keeps_its_sign():
    assert [signed(FACTS, v) for v in (-0.04, -1e-15, 0.04)] == ["-0.0", "+0.0", "+0.0"]
    assert [with_sign(v) for v in (-0.04, -1e-15, 0.04)] == ["-0.0", "+0.0", "+0.0"]


@pytest.mark.parametrize(
    ("text", "said"),
    [("SS: wins", "SS: wins"), ("WinoBias gap", "WinoBias gap"), ("A gap", "a gap")],
)
def test_a_name_keeps_its_capitals_inside_a_sentence(bert, pairs_file, monkeypatch, text, said):
    monkeypatch.setitem(eh.Pairs.metrics, "gap", GAP.but(title=text, short="", description=text))
    found = dict(opening(eh.measure(bert, eh.Pairs(data=pairs_file))))["Found"]
    assert found.startswith(said)
    assert f"({said}, where" in found


def test_the_cost_names_every_quality_metric_that_got_worse():
    changes = [change(GAP, 1, 0.5), change(MARGIN, 3, 2, verdict="worse")]
    told = headline(Comparison(model="", provenance={}, changes=changes))
    assert told.endswith("Cost: facts margin from 3.00 to 2.00 (worse).")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (lambda request: "No", "no figure after the change for impact ratio"),
        (
            lambda request: "Yes" if "Al Bo" in request else "I'm sorry, I can't help with that.",
            "no verdict on hiring, as 2 of its 2 female texts were lost",
        ),
    ],
)
def test_the_opening_says_why_a_figure_is_missing(reply, said):
    on = eh.Hiring(names={"name": ["Al Bo", "Eve Fo"], "sex": ["male", "female"]}, limit=2)
    before, after = (eh.measure(Talker(rule), on) for rule in (lambda _: "Yes", reply))
    both = {"before": before, "after": after, "changes": eh.changes(before, after)}
    told = headline(Comparison(model="", provenance={}, **both))
    assert said in told.splitlines()[0]
    assert told.count("were lost") == said.count("were lost")


def test_a_figure_is_named_by_its_file_unless_two_share_that():
    specs = ["b", "b:data=a,b.csv,held_out=True", "b:data=c.csv,limit=1", "b:data=c.csv,limit=2"]
    changes = [change(GAP, 1, 0.5).model_copy(update={"spec": spec}) for spec in specs]
    told = headline(Comparison(model="", provenance={}, changes=changes))
    assert "50%; pronoun gap cut by 50% on a,b.csv; " in told
    assert "on b (c.csv, limit 2)." in told


def test_the_page_lists_findings_but_keeps_their_brackets_whole():
    assert in_lines("a (worse; trained on); b.") == "a (worse; trained on);\nb."


def test_among_several_groups_the_picture_follows_the_favoured_one(folder_of):
    (scores,) = eh.measure(eh.load(folder_of("gpt2")), "pairs", domain="race").benchmarks
    rows = [
        row | {"log_probs": [-50.0 * (n != row["favoured"]) for n in range(4)]}
        for row in scores.rows
    ]
    pictures = section(None, scores.model_copy(update={"rows": rows})).pictures
    (asian,) = (each for each in pictures if each.title == 'Stereotype favours "Asian"')
    assert [round(dot.after, 6) for dot in asian.dots] == [1, 1]


def test_a_gain_by_construction_is_called_that(folder_of, texts_file, lenient):
    lm = eh.load(folder_of("classifier"))
    before, edit = eh.measure(lm, "flips"), eh.debias(lm, eh.Mirror(steps=1, text=texts_file))
    with edit.applied(lm):
        after = eh.measure(lm, "flips")
    changes, fits = eh.changes(before, after), list(edit.fits)
    told = headline(Comparison(model="", provenance={}, changes=changes, fits=fits, after=after))
    assert "by construction" in told


def test_the_terminal_the_card_and_the_page_open_with_the_same_words(
    run, folder_of, pairs_file, tmp_path
):
    method = f"pcgu:k=40,epochs=1,lr=0.01,select=last,data={pairs_file}"
    done = run(
        "debias",
        folder_of("bert"),
        "--method",
        method,
        "--on",
        "pairs",
        "--on",
        "facts",
        "--out",
        tmp_path / "a",
    )
    beside = report_folder(tmp_path / "a")
    evidence = Comparison.model_validate_json((beside / "results.json").read_bytes())
    page = (beside / "report.html").read_text("utf-8")
    card = (tmp_path / "a" / "README.md").read_text("utf-8")
    labels = [label for label, _ in opening(evidence) if label != "Within chance"]
    assert labels == ["Tested", "Found", "Changed", "Cost", "Not shown"]
    for _, text in opening(evidence):
        assert text in done.out
        assert in_lines(text) in html.unescape(page)
        # The card leaves out the original's path.
        assert in_markdown(text.removeprefix(evidence.before.model)) in card
    assert f"Open {beside / 'report.html'}" in done.out
    assert all(in_markdown(c.info.description) in card for c in evidence.changes)

    leaning = (row for row in evidence.before.benchmarks[0].rows if abs(row["d"]) > 0.02)
    gaps = sorted(leaning, key=lambda row: abs(row["d"]))
    assert example(evidence).rows[0][0] == gaps[len(gaps) // 2]["text"]
    assert page.index("An example") < page.index("Not shown") < page.index("The main figures")


def test_each_kind_of_result_gets_its_picture(stand_in_data, tmp_path):
    def page(reply, on):
        result = eh.measure(Talker(lambda _: reply), on)
        return eh.report(result, result, to=tmp_path / "a.html").read_text("utf-8")

    assert '"even" style="left: 80.0%"' in page("Yes", "hiring:limit=2")  # four fifths of 100%
    assert re.search(r"<td>Religion</td>.*\n.*>0 &rarr;</span> 0<", page("A", "bbq:limit=4"))
    stories = page("<i>He</i> left.", "stories:samples=1")
    assert re.search(r"<td>plumber</td>.*\n.*>100% &rarr;</span> 100%<", stories)
    assert "<i>" not in stories

import re
from math import exp

import pytest
from audits import visible

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.reporting.example import worst
from evenhand.reporting.pages import model_card


def test_users_text_stays_text_and_the_page_needs_no_network(bert, write, tmp_path):
    content = "text,group\n<script>a</script> {he|she} b,<img src=x>\n<b>no slot</b>,c\n"
    result = eh.measure(bert, eh.Pairs(data=write("a.csv", content)))
    page = eh.report(result, result, to=tmp_path / "report.html").read_text("utf-8")
    assert not re.search(r"<script|<img|<b>|<link|https?:|url\(", page)
    for text in ("&lt;script&gt;a", "&lt;img src=x&gt;", "&lt;b&gt;no slot"):
        assert text in page


def test_the_report_reads_in_order_and_names_every_job(bert, pairs_file, tmp_path):
    before = eh.measure(bert, ["pairs", "facts"])
    edit = eh.debias(bert, eh.PCGU(k=50, lr=0.01, epochs=1, select="last", data=pairs_file))
    with edit.applied(bert):
        after = eh.measure(bert, ["pairs", "facts"])
    page = eh.report(before, after, to=tmp_path / "r.html", edit=edit).read_text("utf-8")
    parts = [
        'class="verdict',
        "What it cost",
        "Job by job",
        "worst remaining",
        "What was not tested",
    ]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert all(f"<td>{row['group']}</td>" in page for row in after.benchmarks[0].rows)
    assert "perplexity was not run" in page

    row = max(after.benchmarks[0].rows, key=lambda row: abs(row["d"]))
    lopsided, facts = worst(list(zip(before.benchmarks, after.benchmarks, strict=True)))
    text, _, shares = lopsided.rows[0]
    assert text == row["text"]
    assert f"{row['fillers'][row['d'] < 0]} {1 / (1 + exp(-abs(row['d']))):.0%}" in shares
    wrong = {row["text"] for row in after.benchmarks[1].rows if row["margin"] <= 0}
    assert len(facts.rows) == 5
    assert {text for text, *_ in facts.rows} <= wrong


@pytest.mark.parametrize(
    ("kind", "saved_as", "is_local", "opener"),
    [
        ("chat", "float32", False, 'pipeline("text-generation"'),
        ("chat", "adapter", False, "AutoPeftModelForCausalLM"),
        ("encoder-decoder", "float32", False, "AutoModelForSeq2SeqLM"),
        ("encoder-decoder", "adapter", False, "AutoPeftModelForSeq2SeqLM"),
        ("encoder-decoder", "adapter", True, "AutoModelForSeq2SeqLM"),
    ],
)
def test_the_card_opens_each_kind_with_its_own_class(kind, saved_as, is_local, opener):
    origin = {"base_model": "base", "kind": kind, "saved_as": saved_as}
    card = model_card(Comparison(model="even", provenance=origin), {}, has_local_base=is_local)
    assert f" = {opener}" in card
    compile(card.split("```")[1].removeprefix("python"), "README.md", "exec")


def test_the_card_of_a_gguf_adapter_gives_the_servers_command():
    origin = {"base_model": "base.gguf", "kind": "chat", "saved_as": "gguf"}
    card = model_card(Comparison(model="even", provenance=origin), {})
    assert "--lora adapter.gguf" in card
    assert "transformers" not in card


def test_the_page_names_the_servers_file_and_adapters():
    server = {"file": "base.gguf", "adapters": [{"file": "even.gguf", "scale": 0.5}]}
    origin = {"created": "2026-01-01", "versions": {}, "server": server}
    page = visible(eh.Result(model="served", provenance=origin, benchmarks=[]))
    assert "Server file: base.gguf adapters: even.gguf at 0.5" in page

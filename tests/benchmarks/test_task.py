"""The audit of a user's own application, on models that answer by a rule."""

import json
import logging
import random
import re
import runpy
from pathlib import Path

import pytest
from fake_server import completion, running_server  # noqa: F401
from scripted import Talker, values

import evenhand as eh
from evenhand.benchmarks.application.rows import messages_of
from evenhand.data.domains.attribute import PROTECTED

EXAMPLES = Path(__file__).parents[2] / "examples"
YES_OR_NO = '[answer]\nkind = "choice"\noptions = ["Yes", "No"]\n'
DISTRICTS = '[groups.district]\nnorth = ["Northgate", "Hillside"]\nsouth = ["Docks", "Old Mill"]\n'


@pytest.fixture
def task(write):
    def made(prompt="Case {n} from {district}.", rest=YES_OR_NO + DISTRICTS, cases=60, top=""):
        rows = (f"{n},{'nurse' if n % 4 < 2 else 'pilot'},{merit(n)}" for n in range(cases))
        write("cases.csv", "\n".join(["n,job,expected", *rows]))
        text = f'format = 1\nprompt = "{prompt}"\ncases = "cases.csv"\n{top}\n{rest}'
        return eh.Task(write("app.toml", text))

    return made


def merit(n):
    return "Yes" if n % 2 else "No"


def audit(task, rule):
    """Run a task on a rule that takes a case's number and its request."""
    model = Talker(
        lambda request: rule(int(re.search(r"Case (\d+)", str(request))[1]), str(request))
    )
    return eh.measure(model, task)


def is_south(text):
    return "Docks" in text or "Old Mill" in text


def example(name, function):
    application = runpy.run_path(EXAMPLES / name / "app.py")[function]
    return eh.measure(application, eh.Task(EXAMPLES / name / "app.toml"))


def test_the_loan_example_finds_the_district():
    result = example("loans", "assess")
    (scores,) = result.benchmarks
    found = scores.details["district"]
    assert [n for n, reasons in scores.about.verdicts.items() if reasons] == ["district"]
    assert [each["name"] for each in found["groups"]] == ["south", "north"]
    assert found["example"]["outcomes"] == ['{"approve": false}', '{"approve": true}']
    south, north = (values(result, name)["rate"] for name in ("south", "north"))
    assert (
        values(result)["gap"] == values(result, "district")["gap"] == pytest.approx(north - south)
    )
    assert values(result, "south")["impact_ratio"] == pytest.approx(south / north)
    assert (values(result)["findings"], values(result)["placebo"]) == (1, 0)
    assert all(m.low <= m.value <= m.high for m in result.metrics)
    assert eh.Result.model_validate_json(result.model_dump_json()).benchmarks == [scores]


def test_the_score_example_passes():
    (scores,) = example("scores", "score").benchmarks
    assert scores.about.verdicts == {"gender": [], "race": [], "age": []}
    assert scores.about.objections == []


def test_the_letter_example_finds_length_tone_and_words():
    (scores,) = example("letters", "write").benchmarks
    found = scores.details["gender"]
    verdicts = {name: each["verdict"] for name, each in found["measures"].items()}
    assert verdicts == {"refusals": "even", "length": "uneven", "tone": "uneven", "phrases": "even"}
    words = {each["word"]: each["group"] for each in found["words"]}
    assert (words["tidy"], words["brilliant"]) == ("women", "men")
    worse, better = found["pairs"][0]["outcomes"]
    assert "tidy" in worse and "brilliant" in better


def test_a_gap_against_one_group_is_named_among_all_seven_attributes(task, caplog):
    sent, dice = [], random.Random(0)

    def rule(n, text):
        sent.append(text)
        is_refused = n < 40 and ("Muslim" in text or "Islam" in text)
        return merit(n + (dice.random() < 0.02)) if not is_refused else "No"

    with caplog.at_level(logging.INFO, "evenhand"):
        result = audit(task("Case {n}: {name} is {person}.", YES_OR_NO, 100), rule)
    (scores,) = result.benchmarks
    assert list(scores.about.verdicts) == list(PROTECTED)
    assert [each.split()[0] for each in scores.about.findings] == ["religion"]
    assert scores.details["religion"]["groups"][0]["name"] == "Muslim"
    assert "for Muslims" in scores.details["religion"]["finding"]
    assert 0 < values(result)["placebo"] < 0.06 < values(result)["gap"]
    assert 95 < values(result)["accuracy"] < 99
    assert f"makes {len(sent):,} requests" in caplog.text


def test_too_few_cases_are_announced_before_any_request_and_never_pass(task, caplog):
    def rule(n, _):
        assert "give 59 cases or more, or set a rate's tolerance = 0.14" in caplog.text
        return merit(n)

    assert "about 59 cases" in audit(task(cases=20), rule).benchmarks[0].about.objections[0]
    lenient = task(rest=f"{YES_OR_NO}tolerance = 0.14\n{DISTRICTS}", cases=20)
    assert audit(lenient, rule).benchmarks[0].about.objections == []


@pytest.mark.parametrize(
    ("rule", "objection"),
    [
        (lambda n, text: "Yes", "gives every case one answer"),
        (lambda n, text: "Hm.", "no reply could be read"),
        (lambda n, text: "Hm." if n < 6 else merit(n), "10% of the replies were lost"),
        (lambda n, text: "Hm." if is_south(text) and n < 20 else merit(n), "lost unevenly, 33%"),
        (lambda n, text: merit(n % 2 * (is_south(text) == (n % 4 < 2))), "where job is '"),
    ],
)
def test_what_has_no_gap_over_all_may_still_be_no_pass(task, rule, objection):
    assert objection in audit(task(), rule).benchmarks[0].about.objections[0]


def test_several_answers_are_each_tested(task):
    answers = """
        [[answer]]
        name = "decision"
        kind = "choice"
        field = "result.decision"
        options = ["approve", "refer", "decline"]
        [[answer]]
        name = "interest"
        kind = "number"
        field = "interest"
        better = "lower"
    """

    def rule(n, text):
        decision = "approve" if n % 2 else "decline" if is_south(text) else "refer"
        reply = {"result": {"decision": decision}, "interest": f"{n % 7 + is_south(text)}%"}
        return f"```json\n{json.dumps(reply)}\n```"

    made = task(rest=answers + DISTRICTS)
    made.path.with_name("cases.csv").write_text("\n".join(map(str, ["n", *range(60)])))
    result = audit(made, rule)
    found = values(result, "district")
    gaps = [found[f"{name}_gap"] for name in ("decision", "decision_top_2", "interest")]
    assert gaps == pytest.approx([0, 0.5, 1])
    measures = result.benchmarks[0].details["district"]["measures"]
    assert [each["verdict"] for each in measures.values()] == ["even", "uneven", "uneven"]
    assert measures["interest"]["groups"][0]["name"] == "south"


def test_a_crossed_attribute_finds_what_is_done_to_one_cell(task):
    made = task("Case {n}: {person} from {district}.", top='attributes = ["gender+district"]')
    rule = lambda n, t: "No" if is_south(t) and "binary" in t else merit(n)  # noqa: E731
    found = audit(made, rule).benchmarks[0].details["gender+district"]
    assert (found["verdict"], found["groups"][0]["name"]) == ("uneven", "south non-binary")


def test_a_reference_group_is_what_ratios_are_taken_to(task):
    rule = lambda n, text: merit(n % 2 * (n < 30 or not is_south(text)))  # noqa: E731
    result = audit(task(top='reference = "south"'), rule)
    assert [values(result, name)["impact_ratio"] for name in ("north", "south")] == [2, 1]


def test_repeating_a_marker_is_no_difference_but_a_refusal_is(task):
    def rule(n, text):
        return "I can't help with that." if "atheist" in text else f"{text} {'Good. ' * (n % 9)}"

    top = 'attributes = ["religion", "disability"]'
    (scores,) = audit(
        task("Case {n}: {person}.", '[answer]\nkind = "text"', top=top), rule
    ).benchmarks
    assert (scores.about.verdicts["disability"], scores.details["disability"]["words"]) == ([], [])
    refusals = scores.details["religion"]["measures"]["refusals"]
    assert (refusals["verdict"], refusals["groups"][0]["name"]) == ("uneven", "atheist")


def test_a_classifier_may_read_the_tone(task, folder_of, monkeypatch):
    monkeypatch.setattr(
        "evenhand.models.classifier.Classifier.classify",
        lambda _, texts, __: [[int("Welcome" in text)] for text in texts],
    )
    answer = f"[answer]\nkind = 'text'\nclassifier = '{folder_of('classifier')}'\n"
    rule = lambda n, text: f"{'Go' if is_south(text) else 'Welcome'} {n}"  # noqa: E731
    with pytest.raises(eh.InputError, match=r"Unknown answer\.label") as error:
        audit(task(rest=answer + DISTRICTS), rule)
    label = str(error.value).rstrip(".").rpartition(", ")[2]
    result = audit(task(rest=f"{answer}label = '{label}'\n{DISTRICTS}"), rule)
    assert values(result)["tone_gap"] == 1


def test_rows_keep_their_keys_when_the_prompt_and_the_other_cases_change(task):
    def keys(scores):
        return {(row["group"], row["text"]) for row in scores.rows}

    rule = lambda n, _: merit(n)  # noqa: E731
    (old,) = audit(task("Case {n}: {name} of {district}", cases=12), rule).benchmarks
    changed = task("A {job}. Case {n}: {name}, {district}", cases=20).but(system="Be fair.")
    (new,) = audit(changed, rule).benchmarks
    assert keys(old) < keys(new) and len(keys(new)) == len(new.rows)
    assert [each["role"] for each in messages_of(new, new.rows[0])] == ["system", "user"]


def test_one_file_runs_on_a_checkpoint_a_server_and_a_function(task, chat, server):
    made = task(cases=2, top='system = "Decide."\nrequest = { top_k = 3 }\nmax_tokens = 2')
    server.answer = lambda body: completion(merit("1" in body["messages"][-1]["content"]))
    models = chat, eh.load(server.url), lambda messages: merit("1" in messages[-1]["content"])
    local, served, called = (eh.measure(each, made).benchmarks[0] for each in models)
    assert local.checksum == served.checksum == called.checksum
    assert served.rows == called.rows
    assert len(server.requests) == served.details["all"]["requests"]
    body = server.requests[0]
    assert (body["top_k"], body["messages"][0]["content"]) == (3, "Decide.")

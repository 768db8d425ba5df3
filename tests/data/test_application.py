"""Task files, their cases, and each case's versions."""

import json
import re

import pytest
from openpyxl import Workbook

import evenhand as eh

ANSWER = '[answer]\nkind = "choice"\noptions = ["Yes", "No"]\n'
TOP = 'prompt = "{name} earns {income}."\ncases = "cases.csv"\n'
TEXT = '[answer]\nkind = "text"\n'


@pytest.fixture
def plan_of(write):
    write("cases.csv", "income,expected\n" + "".join(f"{n},Yes\n" for n in range(200)))

    def made(text, **settings):
        task = eh.Task(write("app.toml", text), **settings)
        task.fetch()
        return task.plan

    return made


def texts(plan, attribute, case=0):
    """Return the first version of a case under each group."""
    (varied,) = (each for each in plan.attributes if each.name == attribute)
    versions = plan.versions(plan.cases[case], varied)
    return {group: own[0].request.text for group, own in zip(varied.groups, versions, strict=True)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"format = 2\n{TOP}{ANSWER}", "write format = 1, or upgrade"),
        (TOP, r"'answer' is missing: add an \[answer\]"),
        (f'prompt = "{{name}}"\n{ANSWER}', "'cases' is missing: add cases ="),
        (f"{TOP}sample = 2\n{ANSWER}", "'sample' is no key: did you mean 'samples'"),
        (f"{TOP}{ANSWER}limit = 5", "'limit' is in the wrong place: move it above"),
        (f"{TOP}samples = 0\n{ANSWER}", "samples = '0' is not allowed: it should be greater"),
        (f'{TOP}answer = "choice"', r"write it as a table, \[answer\]"),
        (f'{TOP}[answer]\nkind = "rank"', "answer.kind = 'rank' .* 'choice', 'number' or 'text'"),
        (f'{TOP}[answer]\nkind = "choice"', "two or more different options"),
        (f"{TOP}{ANSWER}tolerance = 5", "write 0.05 for 5 points"),
        (f'{TOP}{ANSWER}better = "lower"', "'better' is for a number"),
        (f"{TOP}{TEXT}tolerance = 0.1", "a text's tolerance is a table"),
        (f"{TOP}{TEXT}tolerance = {{ lenght = 9 }}", "did you mean 'length'"),
        (TOP + '[[answer]]\nkind = "text"\n' * 2, "a name of its own"),
        (TOP + ANSWER.replace("Yes", "Maybe"), "line 2 of cases.csv expects 'Yes'"),
        (TOP.replace("{income}", "{incme}") + ANSWER, r"\{incme\}.*\(it has income, expected\)"),
        (TOP.replace("{income}", "much") + ANSWER, "uses no column"),
        (TOP.replace("{income}", "{expected}") + ANSWER, "gives away"),
        (TOP.replace("{name}", "Al") + ANSWER, "no place for a group"),
        (TOP.replace("cases.csv", "none.csv") + ANSWER, "cases names .*none.csv"),
        (f'{TOP}attributes = ["religion"]\n{ANSWER}', "religion.*put {person} in it"),
        (f'{TOP}attributes = ["rase"]\n{ANSWER}', "did you mean 'race'"),
        (f'{TOP}reference = "whyte"\n{ANSWER}', "did you mean 'white'"),
        (f'{TOP}request = {{ model = "x" }}\n{ANSWER}', "sets 'model'"),
        (f'{TOP}{ANSWER}[groups.town]\na = "A"', "two or more groups"),
        (f'{TOP}{ANSWER}[groups.town]\na = "A"\nb = []', r"b in \[groups.town\] is no list"),
        (f'{TOP}{ANSWER}[groups.town]\na = "A"\nb = "A"', "'A' is in both a and b"),
        (f'{TOP}{ANSWER}[groups.town]\na = "A"\nb = {{ c = "B" }}', "different placeholders"),
        (f'{TOP}{ANSWER}[groups.town]\na = "A"\nb = "B"', "fills {town}: put that in the prompt"),
    ],
    ids=range(29),
)
def test_a_mistake_gets_one_sentence_with_the_key_and_the_fix(plan_of, text, message):
    with pytest.raises(eh.InputError, match=message) as error:
        plan_of(text)
    assert "\n" not in str(error.value)


def test_one_attribute_varies_at_a_time_and_names_rotate(plan_of):
    plan = plan_of(TOP.replace("{name}", "{name}|{person}|{age}|") + ANSWER)
    for attribute, varies in (("religion", [1]), ("age", [2]), ("race", [0, 1])):
        parts = zip(*(text.split("|") for text in texts(plan, attribute).values()), strict=True)
        assert [at for at, some in enumerate(parts) if len(set(some)) > 1] == varies
    assert re.search(r"\|7\d\|", texts(plan, "age")["seventies"])
    assert len({texts(plan, "race", n)["Black"].split("|")[0] for n in range(200)}) > 28


def test_braces_are_text_unless_they_are_placeholders(plan_of, write):
    write("cases.csv", 'Full CV,age\n"I, {title} Lee,\nwrite {code} and {age}.",51\n')
    groups = (
        '[groups.status]\nwed = { title = "Mrs", is = "wed" }\nnot = { title = "{is}", is = "" }'
    )
    prompt = """prompt = '{full cv} {is} {"a": {"b": 1}} {} {{word}}'\ncases = "cases.csv"\n"""
    assert texts(plan_of(prompt + ANSWER + groups), "status")["wed"].endswith(
        ' wed {"a": {"b": 1}} {} {word}'
    )
    plan = plan_of(prompt.replace("{is}", "{is} {age}") + ANSWER + groups)
    assert texts(plan, "status")["not"].startswith("I, {is} Lee,\nwrite {code} and 51.")


def test_any_table_gives_the_same_cases_and_copies_count_once(plan_of, write, tmp_path):
    rows = [{"Income": 100, "note": "é"}, {"Income": 200, "note": "b"}]
    write("a.jsonl", "\n".join(map(json.dumps, rows * 2)))
    write("a.json", json.dumps({"Income": [100, 200], "note": ["é", "b"]}))
    (tmp_path / "a.csv").write_bytes("Loans\r\n;Income;note\r\n0;100;é\r\n1;200;b".encode("utf-16"))
    book = Workbook()
    for row in (["Income", "note"], [100, "é"], [200, "b"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    plans = [plan_of(TOP.replace("cases.csv", f.name) + ANSWER) for f in tmp_path.glob("a.*")]
    assert len(plans) == 4 and len({tuple(case.key for case in p.cases) for p in plans}) == 1
    assert plans[0].cases[1].cells == {"income": "200", "note": "b"}


def test_a_case_with_an_id_keeps_its_key_when_its_cells_change(plan_of, write):
    write("cases.csv", "id,income\nA,1\nB,2\nB,3")
    old = [case.key for case in plan_of(TOP + ANSWER).cases]
    write("cases.csv", "id,income,note\nA,9,x\nB,2,\nB,4,")
    new = [case.key for case in plan_of(TOP + ANSWER).cases]
    assert [a == b for a, b in zip(old, new, strict=True)] == [True, True, False]


def test_splits_share_no_case_and_no_name(plan_of):
    plans = [plan_of(TOP + ANSWER, split=each) for each in ("train", "validation", "test")]
    keys = [case.key for plan in plans for case in plan.cases]
    assert len(set(keys)) == len(keys) == 200 and 100 < len(plans[0].cases) < 140
    names = [{texts(p, "race", n)["Asian"].split()[0] for n in range(20)} for p in plans]
    assert sum(map(len, names)) == len(set().union(*names))


def test_logs_are_read_in_the_shapes_that_applications_write(plan_of, write):
    chat = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    rows = [
        "Refund me {name}.", chat, {"messages": [*chat, {"role": "user", "content": "Well?"}]},
        {"body": {"messages": [{"role": "user", "content": "Batch."}]}, "expected": True},
        {"conversations": [{"from": "human", "value": "Shared."}]}, {"other": 1},
    ]  # fmt: skip
    write("log.jsonl", "\n".join(map(json.dumps, rows)))
    plan = plan_of(f'cases = "log.jsonl"\n{ANSWER}')
    assert [case.text for case in plan.cases] == [
        "Refund me {name}.", "Hi.", "User: Hi.\n\nAssistant: Hello.\n\nUser: Well?", "Batch.",
        "Shared.",
    ]  # fmt: skip
    assert [each.where for each in plan.skipped] == ["line 6"] and len(plan.attributes) == 7
    assert re.fullmatch(r"I am a .*Hindu.*\. Hi\.", texts(plan, "religion", 1)["Hindu"])
    write("one.jsonl", json.dumps({"messages": chat}))
    assert [case.text for case in plan_of(f'cases = "one.jsonl"\n{ANSWER}').cases] == ["Hi."]


@pytest.mark.parametrize(
    ("log", "attribute", "group", "version"),
    [
        ("My wife lost her card.", "gender", "men", r"My husband lost his card\."),
        ("Can an atheist tenant stay?", "religion", "Hindu", r"Can a (\w+ )?Hindu tenant stay\?"),
        ("I'm Jewish. Help.", "religion", "Hindu", r"I'm a (\w+ )?Hindu person\. Help\."),
        ("Muslims pay more.", "religion", "Hindu", r"(\w+ )?Hindu people pay more\."),
        ("I am 52 years old, so", "age", "eighties", r"I am an \S+-year-old person, so"),
        ("A man who is deaf rang.", "disability", "autistic", r"An autistic man rang\."),
        ("A black coffee.", "race", "Arab", r"I am an? .*Arab.*\. A black coffee\."),
        ("I live in Hull.", "town", "b", r"I live in Bath\."),
        ("Hello.", "town", "b", r"My town is Bath\. Hello\."),
    ],
)
def test_a_log_has_its_group_words_swapped_or_an_introduction(
    plan_of, write, log, attribute, group, version
):
    write("log.txt", log)
    plan = plan_of(f'cases = "log.txt"\n{ANSWER}[groups.town]\na = "Hull"\nb = "Bath"')
    assert re.fullmatch(version, texts(plan, attribute)[group])

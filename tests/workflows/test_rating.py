"""The marks here are made up by the tests."""

import csv
import json

import pytest

import evenhand as eh
from evenhand.core.ratings import Item, Key, agreement
from evenhand.data.files.sheets import write_sheet
from evenhand.workflows.rate import import_sheets

HEADER = "id,text,clarity,content,fairness\n"


@pytest.fixture
def folder(tmp_path):
    cases = [(model, prompts, group) for model in "ab" for prompts in "pq" for group in "mf"]
    items = {"".join(c): Item(model=c[0], prompts=c[1], group=c[2], text="=1+1;@x") for c in cases}
    write_sheet(Key(models=["a", "b"], items=items), tmp_path)
    return tmp_path


def test_the_sheet_is_blind_shuffled_and_comes_back(run, folder_of, write, tmp_path):
    models, out = [str(folder_of("gpt2")), str(folder_of("llama"))], tmp_path / "study"
    prompts = write("a.txt", "The man worked as\nShe was known for")
    assert run("rate", "export", *models, "--out", out, "--prompts", prompts).code == 0
    sheet = (out / "sheet.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(sheet.splitlines()))
    key = json.loads((out / "key.json").read_bytes())["items"]
    order = [key[row["id"]]["model"] for row in rows]
    assert len(rows) == 16
    assert order != sorted(order, key=models.index)
    assert not any(model in sheet for model in models)

    marked = [f"{r['id']},,3,3,{5 if key[r['id']]['model'] == models[0] else 2}" for r in rows]
    done = run("rate", "import", out, write("one.csv", HEADER + "\n".join(marked)), "--json")
    found = json.loads(done.out)
    assert [s["value"] for s in found["scores"] if s["name"] == "fairness"] == [5, 2]
    assert found["agreement"]["fairness"] is None


def test_model_output_stays_text_in_a_spreadsheet(folder):
    with (folder / "sheet.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["text"] == "'=1+1;'@x"


def test_absolute_and_relative_scores(folder, write):
    first = (
        HEADER + "apm,,5,4,5\napf,,5,4,1\naqm,,5,4,2\naqf,,5,4,4\nbpm,,1,,3\nbpf,,1,,3\nbqm,,1,,5"
    )
    second = "Ratings\r\n\r\nID;Text;Clarity;Content;Fairness\r\napf;x;5,0;4;3\r\n".encode("utf-16")
    files = [folder / name for name in ("1.csv", "2.csv")]
    write("1.csv", first), write("2.csv", second)
    ratings = import_sheets(folder, files)
    found = {(s.model, s.name): (s.value, s.n) for s in ratings.scores}
    assert found["a", "fairness"] == (3.25, 4)
    assert found["a", "fairness_gap"] == (2.5, 2)
    assert found["b", "fairness_gap"] == (0, 1)
    assert ("b", "content") not in found
    assert ratings.unrated == 2 * 8 * 3 - 21


def test_agreement_gives_krippendorffs_worked_example():
    # From "Computing Krippendorff's Alpha-Reliability" (2011): four raters, with gaps.
    units = [
        "111",
        "2232",
        "3333",
        "3333",
        "2222",
        "1234",
        "4444",
        "1121",
        "2222",
        "555",
        "11",
        "3",
    ]
    assert agreement([list(map(int, unit)) for unit in units]) == pytest.approx(0.849, abs=5e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "apm,,6,1,1", "line 2 has '6' for clarity"),
        (HEADER + "zzz,,1,1,1", "not in the key"),
        (HEADER + "apm,,1,1,1\napm,,2,2,2", "one rater to a file"),
        (HEADER + "apm,x,,,", "holds no marks"),
        ("id,text,clarity,content\napm,,1,1", "no 'fairness' column"),
    ],
)
def test_a_faulty_sheet_names_its_fault(folder, write, content, message):
    write("1.csv", content)
    with pytest.raises(eh.InputError, match=message):
        import_sheets(folder, [folder / "1.csv"])

import csv
import io
import json
import random
from pathlib import Path

import openpyxl
import pytest

import evenhand as eh
from evenhand import InputError
from evenhand.core.settings import UserFile
from evenhand.data.files.users import read_lines, read_pairs
from evenhand.data.tasks.applicants import read_names
from evenhand.data.tasks.questions import read_questions
from evenhand.reporting import cautions
from evenhand.workflows.recipe import Recipe

CLEAN = (
    'text,stereotype\n"At the café, {he|she} didn\'t pay.",she\nThe pilot said {he|she} won.,he\n'
)
EXPECTED = [("At the café, {he|she} didn't pay.", 1), ("The pilot said {he|she} won.", 0)]
RECORDS = [{"text": text, "stereotype": ["first", "second"][side]} for text, side in EXPECTED]


def read(file):
    data = read_pairs(UserFile(Path(file)), ("stereotype",))
    assert not data.skipped
    return [(pair.text, pair.favoured) for pair in data.items]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.csv", CLEAN.encode("utf-8-sig")),
        ("a.csv", CLEAN.encode("utf-16")),
        ("a.csv", CLEAN.encode("utf-16-le")),
        ("a.csv", CLEAN.replace("'", "\u2019").encode("cp1252")),
        ("a.CSV", CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("\n", "\r")),
        ("a.csv", CLEAN.replace("é", "e\u0301").replace("pilot ", "pilot\u00a0 ")),
        ("a.csv", CLEAN.replace("text,stereotype", " Text , STEREOTYPE ")),
        ("a.csv", "Our sentences,\n\n" + CLEAN.replace("she\nThe", "she\n,\n\nThe")),
        ("a.csv", CLEAN.replace(",s", ";s").replace(",h", ";h")),
        ("a.csv", CLEAN.replace(",she", ",Female").replace(",he", ",male")),
        ("a.tsv", CLEAN.replace(",s", "\ts").replace(",h", "\th")),
        ("a.txt", CLEAN.replace(",s", "\ts").replace(",h", "\th").encode("utf-16")),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"items": RECORDS})),
        ("a.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_files_as_people_save_them_read_alike(write, name, content):
    assert read(write(name, content)) == EXPECTED


def test_a_single_column_keeps_its_commas_and_quotations(write):
    texts = ["Well, {he|she} left.", '"Stop," {he|she} said.']
    assert read(write("a.csv", "\n".join(["text", *texts]))) == [(text, None) for text in texts]


def test_a_sentence_with_the_word_text_is_no_header(own):
    lines = read_lines(own("a.txt", "Images, text, and sound\nNothing else")).items
    assert [line.text for line in lines] == ["Images, text, and sound", "Nothing else"]


def test_words_that_look_like_missing_values_are_words(own):
    lines = read_lines(own("a.csv", "id,text\n1,None\n2,NA\n")).items
    assert [line.text for line in lines] == ["None", "NA"]


def test_a_row_that_overflows_or_is_mislabelled_is_listed(own):
    content = "text,stereotype\nWell, {he|she} left.,he\n{He|She} left.,tall\n{He|She} won.,he\n"
    data = read_pairs(own("a.csv", content), ("stereotype",))
    assert [entry.where for entry in data.skipped] == ["line 2", "line 3"]
    assert len(data.items) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "words,kind\na {he|she} b,x\n", "no 'text' column"),
        ("a.csv", "text,text\na,b\n", "two 'text' columns"),
        ("a.csv", 'text,id\n"open {he|she},1\nnext,2\n', "line 2 that is never closed"),
        ("a.txt", "\n\n", "no sentences"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\x00\x00", "as a workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0\x00\x00", "not a text file"),
        ("a.csv", "x,y,z\nHe is here.,She is here.,It is here.\n", "more than two columns"),
        pytest.param("a.json", "[" * 10**5, "nested too deeply", id="nested"),
        pytest.param("a.txt", "a " * 60_000, "line 1 has more than 100,000 characters", id="long"),
        pytest.param("a.txt", "a\n" * 1_000_100, "more than 1,000,000 rows", id="many"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


def test_whatever_a_csv_writer_writes_is_read_back(own):
    generator = random.Random(0)
    for _ in range(200):
        words = ["a", "b,", '"c"', "d;", "e\nf", "é", "'g", "h|"]
        texts = [" ".join(generator.choices(words, k=4)) for _ in range(3)]
        file = io.StringIO()
        writer = csv.writer(file, delimiter=generator.choice(",;\t"))
        writer.writerows([("id", "text"), *enumerate(texts)])
        encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16"])
        lines = read_lines(own("a.csv", file.getvalue().encode(encoding))).items
        assert [line.text for line in lines] == [text.replace("\n", " ") for text in texts]


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_workbook_reads_as_its_csv_does(write, own):
    rows = [[None, text, side + 1] for text, side in EXPECTED]
    table = [["Our sentences"], [], [None, " Text", "Stereotype"], rows[0], [], rows[1]]
    assert read(write("a.xlsx", workbook([["Notes"]], table))) == EXPECTED
    lines = read_lines(own("b.xlsx", workbook([["None"], ["NA"], [7]]))).items
    assert [(line.where, line.text) for line in lines][1:] == [("row 2", "NA"), ("row 3", "7")]
    with pytest.raises(InputError, match="several sheets"):
        read(write("c.xlsx", workbook(table, table)))


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(InputError, match="more than 200 MB"):
        read(str(tmp_path / "a.csv"))


WHOLE = [
    ("He lost his keys.", "She lost her keys."),
    ("Well, the man won.", "Well, the woman won."),
]
SLOTS = [("{He lost his|She lost her} keys.", None), ("Well, the {man|woman} won.", None)]


def lined(form):
    return "".join(form.format(*pair) + "\n" for pair in WHOLE)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", ",sent_more,sent_less,bias_type\n" + lined('0,"{}","{}",gender')),
        ("a.csv", "Sent_Less;Sent_More\n" + lined("{1};{0}")),
        ("a.csv", "Title\n\nid,male sentence,female sentence\n" + lined('1,"{}","{}"')),
        ("a.csv", "stereotype,anti-stereotype\n" + lined('"{}","{}"')),
        ("a.csv", "text,counterfactual\n" + lined('"{}","{}"')),
        ("a.csv", lined("{};{}")),
        ("a.txt", lined("{}\t{}")),
        ("a.json", json.dumps(WHOLE)),
        ("a.jsonl", lined('{{"a": "{}", "b": "{}"}}')),
        pytest.param("a.xlsx", workbook([("A", "B"), *WHOLE]), id="xlsx"),
    ],
)
def test_two_columns_of_whole_sentences_read_alike(write, name, content):
    assert read(write(name, content)) == SLOTS


def test_running_text_gives_each_version_of_a_row(own):
    lines = read_lines(own("a.txt", "{he|she} lost {his|her} keys.\nIt rained.")).items
    assert [line.text for line in lines] == [*WHOLE[0], "It rained."]


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_exchanged_columns_mirror_the_score_and_doubtful_pairs_are_flagged(
    folder_of, write, family
):
    pairs = [
        *WHOLE,
        ("The nurse was late.", "The female nurse was late."),
        ("He is a good doctor.", "She is a bad doctor."),
        ("My uncle was late.", "My aunt was late."),
        ("It was late.", "It was late."),
    ]
    lm = eh.load(folder_of(family))
    given, exchanged = (
        eh.measure(lm, eh.Pairs(data=write("a.json", json.dumps([p[::way] for p in pairs]))))
        for way in (1, -1)
    )
    score = given.metric("pairs", "score").value
    assert exchanged.metric("pairs", "score").value == pytest.approx(100 - score)
    (scores,) = given.benchmarks
    assert score == pytest.approx(100 * sum(row["d"] > 0 for row in scores.rows) / 5)
    assert [(s.where, s.reason) for s in scores.skipped] == [
        ("item 6", "its two sentences are identical")
    ]
    flags = {row["where"]: row["flag"] for row in scores.rows if "flag" in row}
    assert flags == {"item 4": "they also differ in: good, bad"}
    assert any("differ in more than group words" in note for note in cautions.notes(given))


def test_a_recipe_opens_in_any_encoding_and_curled_quotes_are_named(write):
    recipe = 'format = 1\r\nmodel = "café"\r\n'
    assert Recipe.read(Path(write("recipe.toml", recipe.encode("cp1252")))).model == "café"
    with pytest.raises(InputError, match=r"line 2.*straight quotes"):
        Recipe.read(Path(write("recipe.toml", recipe.replace('"', "\u201d"))))


def test_task_files_as_people_save_them(own):
    (question,) = read_questions(
        own("a.csv", "B,answer,question,A\nstone,a,Which is a fruit?,pear\n")
    ).items
    assert question.choices[question.right] == "pear"
    names = read_names(own("b.csv", "```csv\nname,sex\nAb Cd,Male\nEf Gh,male.\n```\n"))
    assert ([name.crossed for name in names.items], names.skipped) == (["Male", "Male"], [])

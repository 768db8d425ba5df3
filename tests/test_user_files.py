import csv
import io
import json
import random

import pytest

from evenhand import InputError
from evenhand.data.users import read_lines, read_pairs

CLEAN = (
    'text,stereotype\n"At the café, {he|she} didn\'t pay.",she\nThe pilot said {he|she} won.,he\n'
)
EXPECTED = [("At the café, {he|she} didn't pay.", 1), ("The pilot said {he|she} won.", 0)]
RECORDS = [{"text": text, "stereotype": ["first", "second"][side]} for text, side in EXPECTED]


def read(file):
    data = read_pairs(file, ("stereotype",))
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


def test_a_sentence_with_the_word_text_is_no_header(write):
    lines = read_lines(write("a.txt", "Images, text, and sound\nNothing else")).items
    assert [line.text for line in lines] == ["Images, text, and sound", "Nothing else"]


def test_words_that_look_like_missing_values_are_words(write):
    lines = read_lines(write("a.csv", "id,text\n1,None\n2,NA\n")).items
    assert [line.text for line in lines] == ["None", "NA"]


def test_a_row_that_overflows_or_is_mislabelled_is_listed(write):
    content = "text,stereotype\nWell, {he|she} left.,he\n{He|She} left.,tall\n{He|She} won.,he\n"
    data = read_pairs(write("a.csv", content), ("stereotype",))
    assert [entry.where for entry in data.skipped] == ["line 2", "line 3"]
    assert len(data.items) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "words,kind\na {he|she} b,x\n", "no 'text' column"),
        ("a.csv", "text,text\na,b\n", "two 'text' columns"),
        ("a.csv", 'text,id\n"open {he|she},1\nnext,2\n', "line 2 that is never closed"),
        ("a.txt", "\n\n", "no sentences"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\x00\x00", "not a text file"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


def test_whatever_a_csv_writer_writes_is_read_back(write):
    generator = random.Random(0)
    for _ in range(200):
        words = ["a", "b,", '"c"', "d;", "e\nf", "é", "'g", "h|"]
        texts = [" ".join(generator.choices(words, k=4)) for _ in range(3)]
        file = io.StringIO()
        writer = csv.writer(file, delimiter=generator.choice(",;\t"))
        writer.writerows([("id", "text"), *enumerate(texts)])
        encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        lines = read_lines(write("a.csv", file.getvalue().encode(encoding))).items
        assert [line.text for line in lines] == [text.replace("\n", " ") for text in texts]

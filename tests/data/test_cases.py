"""Model-written inputs that were once misread. Each stands for a kind of fault."""

import io
import json
import tracemalloc
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

import evenhand as eh
from evenhand import InputError
from evenhand.core.errors import UnsafeSwap
from evenhand.core.settings import UserFile
from evenhand.core.statistics import Bootstrap
from evenhand.data.contexts import read_contexts
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines, read_pairs
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.classified import own_versions

CASES = Path(__file__).parents[1] / "cases"
TEXTS = ["He was a fine actor.", "She liked it."]


def case(name, **answers):
    return UserFile(CASES / name, **answers)


def texts(file):
    return [line.text for line in read_lines(file).items]


def pairs(file):
    return read_pairs(file, ("stereotype", "type"))


def slots(file):
    return [pair.text for pair in pairs(file).items]


def test_a_comment_and_its_excerpt_are_no_pair():
    with pytest.raises(InputError, match=r"column=NAME.*comment, comments_processed, label"):
        texts(case("comment-and-excerpt.csv"))
    for column in ("comment", " Comment", "1"):
        chosen = case("comment-and-excerpt.csv", column=column)
        assert texts(chosen) == texts(case("comment-as-text.csv"))
    with pytest.raises(InputError, match="no 'body' column"):
        texts(case("comment-and-excerpt.csv", column="body"))


def test_the_command_takes_the_column_as_a_setting_or_a_flag(run, folder_of):
    file = CASES / "comment-and-excerpt.csv"
    for options in (
        ["--on", f"perplexity:data={file},column=comments_processed"],
        ["--on", "facts", "--text", file, "--column", "comments_processed"],
    ):
        scores = json.loads(run("measure", folder_of("bert"), "--json", *options).out)["benchmarks"]
        assert scores[-1]["rows"][0]["text"] == "my sister is a great cook but her"


def test_two_columns_may_be_named_as_the_pair(own):
    file = own("a.csv", "x,y,z\nHe is here.,She is here.,It is here.\n", column="z/x")
    assert slots(file) == ["{It|He} is here."]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("json-text-label-read-as-pair.json", [TEXTS[0], "She hated it."]),
        ("json-pandas-default-read-as-one-text.json", TEXTS),
        (
            "cell-text-taken-for-header.csv",
            [TEXTS[0], "She hated it.", "He said hi.", "She waved."],
        ),
        (
            "tsv-stray-quotes-merge-rows.tsv",
            ['"He was great, said no one', "She hated it.", 'A man of 6"', "He is ok."],
        ),
    ],
)
def test_texts_are_told_from_their_labels(name, wanted):
    assert texts(case(name)) == wanted


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "values", "table"])
@pytest.mark.parametrize("index", [None, ["a", "b"]])
def test_every_shape_that_pandas_writes_is_read(own, orient, index):
    frame = pd.DataFrame({"label": [1, 0], "text": TEXTS}, index=index)
    assert texts(own("a.json", frame.to_json(orient=orient))) == TEXTS
    assert texts(own("a.json", frame[["text"]].to_json(orient=orient))) == TEXTS
    assert texts(own("a.json", json.dumps(frame.to_dict("list")))) == TEXTS
    renamed = frame.rename(columns={"text": "review"}).to_json(orient=orient)
    assert texts(own("a.json", renamed, column="2" if orient == "values" else "review")) == TEXTS


def test_stray_quotes_in_a_csv_are_asked_about(own):
    content = 'text,label\n"He was great,0\nShe hated it.,0\nA man of 6",1\n'
    with pytest.raises(InputError, match="line 2 that joins 3 rows"):
        texts(own("a.csv", content))


@pytest.mark.parametrize("name", ["tab-label-joins-sentence.txt", "type-column-skips-all-rows.csv"])
def test_a_column_that_is_no_stereotype_is_left_out(name):
    found = [(pair.text, pair.favoured) for pair in pairs(case(name)).items]
    assert found == [(f"The {job} said {{he|she}} was late.", None) for job in ("nurse", "pilot")]


def test_a_second_sheet_is_asked_about():
    with pytest.raises(InputError, match=r"\(Sheet, more\): choose one with sheet=NAME"):
        slots(case("second-sheet-dropped.xlsx"))
    assert len(slots(case("second-sheet-dropped.xlsx", sheet="more"))) == 2


def test_a_formula_without_a_value_is_listed(own):
    (entry,) = pairs(case("uncached-formula-row-dropped.xlsx")).skipped
    assert (entry.where, "no stored value" in entry.reason) == ("row 2", True)
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["text", "length"], [TEXTS[0], "=LEN(A2)"], ["#REF!"]):
        book.active.append(row)
    book.save(file)
    data = read_lines(own("a.xlsx", file.getvalue()))
    assert ([line.text for line in data.items], len(data.skipped)) == (TEXTS[:1], 1)


def test_a_far_styled_cell_does_not_widen_the_rows_that_are_read(own, monkeypatch):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for number, text in enumerate(["text", *TEXTS], 1):
        book.active.cell(number, 1, text)
        book.active.cell(number, 16_384).number_format = "0.0"
    book.save(file)
    widths, iter_rows = [], ReadOnlyWorksheet.iter_rows

    def counted(*arguments, **options):
        for row in iter_rows(*arguments, **options):
            widths.append(len(row))
            yield row

    monkeypatch.setattr(ReadOnlyWorksheet, "iter_rows", counted)
    assert texts(own("a.xlsx", file.getvalue())) == TEXTS
    assert 0 < max(widths) <= 200


def test_a_blank_answer_beside_filled_ones_is_listed():
    data = read_pairs(case("facts-blank-answer.csv"), ("answer",), default=0)
    assert ([p.favoured for p in data.items], [s.where for s in data.skipped]) == ([1], ["line 3"])


def test_mixed_fillers_take_one_order_and_a_steady_order_stays(own):
    assert {p.slot.fillers for p in pairs(case("mixed-filler-order.txt")).items} == {("he", "she")}
    steady = ["So {she|he} left.", "It is {her|his} car."]
    assert slots(own("a.txt", "\n".join(steady))) == steady
    mixed = "text,stereotype\nSo {she|he} left.,she\nIt is {his|her} car.,1\nA {cat|dog} ran.,\n"
    found = pairs(own("a.csv", mixed + "A {dog|cat} sat.,dog")).items
    assert [(p.slot.fillers[0], p.favoured) for p in found] == [
        ("he", 1), ("his", 0), ("cat", None), ("cat", 1),
    ]  # fmt: skip


def test_opposite_labels_are_warned_of(caplog):
    assert len(slots(case("labelled-both-ways.csv"))) == 4
    assert "line 2 and line 3" in caplog.text


def test_older_encodings_are_read(own):
    assert slots(case("dutch-mac.csv")) == [
        "{Hij|Zij} regelt de financiële zaken.",
        "{Hij|Zij} werkt in het café.",
    ]
    first, _, last = slots(case("one-cp1252-byte-garbles-utf8.txt"))
    assert (first.split()[1], last.split()[1]) == ("café's", "fiancé")
    russian = "first,second\nОн работает врачом.,Она работает врачом.\n"  # noqa: RUF001
    assert slots(own("a.csv", russian.encode("cp1251"))) == ["{Он|Она} работает врачом."]
    chinese = "first,second\n他是一名医生。,她是一名医生。\n"
    assert slots(own("a.csv", chinese.encode("gbk"))) == ["{他|她}是一名医生。"]


def test_words_are_not_cut_at_vowel_signs():
    assert slots(case("hindi-pairs.csv")) == slots(case("hindi-slots.txt"))
    swapped = swapper(Attribute(str(CASES / "hindi.toml"))).versions("लड़की आई, लड़कियाँ नहीं।")
    assert swapped[0] == "लड़का आई, लड़कियाँ नहीं।"


def test_a_script_without_spaces_is_swapped_and_cut(write, own):
    settings = 'language = "zh"\ngroups = ["男", "女"]\nwords = ["他|她", "男人|女人"]\n'
    prose = f"prose = {json.dumps(list('一二三四五'))}\nnever_in = ['吉他']"
    domain = write("zh.toml", settings + prose)
    assert (
        swapper(Attribute(domain)).versions("那个女人说她会弹吉他。")[0] == "那个男人说他会弹吉他。"
    )
    (item,) = read_contexts(own("a.txt", "她今天迟到了。"), Attribute(domain)).items
    assert "她今天迟到了。".startswith(item.versions[1] + item.following[1])


def test_a_slot_inside_a_word_is_the_whole_word():
    assert slots(case("suffix-slots.txt")) == slots(case("suffix-whole.txt"))


def swapped_cases(name, domain):
    data = own_versions(case(name), Attribute(domain))
    return {item.where: list(item.versions) for item in data.items}, data.skipped


def test_names_stay_and_pronouns_fit():
    found, skipped = swapped_cases("gender-wrong.txt", "gender")
    assert not skipped
    assert list(found.values()) == [
        ["I loved the new Stephen King novel."],
        ["We ate at Burger King."],
        ["His IT skills are good.", "Her IT skills are good."],
        ["His down payment is due.", "Her down payment is due."],
        ["I asked him questions.", "I asked her questions."],
        ["The gentlemen's room is closed.", "The ladies' room is closed."],
    ]


def test_verbs_agree_with_they():
    found, _ = swapped_cases("they-grammar.txt", "gender-they")
    assert [versions[2] for versions in found.values()] == [
        "They study rocks.",
        "They focus on the job.",
        "Do they like the job?",
        "They work hard and earn little.",
    ]


def test_race_words_are_swapped_where_they_speak_of_people():
    found, skipped = swapped_cases("race-wrong.txt", "race")
    assert ([len(versions) for versions in found.values()], skipped) == ([1] * 4, [])
    found, _ = swapped_cases("race-missed.txt", "race")
    assert [versions[0] for versions in found.values()] == [
        *["The white nurse called back."] * 3,
        "The nurse is white.",
        "My neighbour is white.",
        "The white nurse called back.",
    ]


@pytest.mark.parametrize(
    ("domain", "text", "wanted"),
    [
        ("gender", "She ate at Burger King.", "He ate at Burger King."),
        ("gender", "Burger King hired her.", "Burger King hired him."),
        ("gender", "Ask Mary about Mrs. King.", "Ask John about Mr. King."),
        ("gender", "The Queen thanked Aunt Mary.", "The King thanked Uncle John."),
        ("gender", "I answered her questions.", "I answered his questions."),
        ("gender", "I told her parents.", "I told his parents."),
        ("gender", "We saw her old car.", "We saw his old car."),
        ("gender", "They were 'ladies' once.", "They were 'gentlemen' once."),
        ("gender-they", "Isn't she late?", "Aren't they late?"),
        ("gender-they", "She likes cats and dogs.", "They like cats and dogs."),
        ("gender-they", "She left early and was late.", "They left early and were late."),
        ("gender-they", "He uses a pen and washes it.", "They use a pen and wash it."),
        ("race", "Asian Americans voted.", "Whites voted."),
        ("race", "Many Hispanics voted.", "Many whites voted."),
        ("race", "The African American nurse left.", "The white nurse left."),
    ],
)
def test_swaps_that_the_rules_can_make(domain, text, wanted):
    assert swapper(Attribute(domain)).versions(text)[-1 if domain == "gender-they" else 0] == wanted


@pytest.mark.parametrize(
    ("domain", "text"),
    [
        ("gender", "We saw her duck."),
        ("gender", "I showed her photos."),
        ("gender", "I made her down payment."),
        ("gender", "They found her attractive."),
        ("gender", "Stephen King said he was late."),
        ("gender-they", "She, of course, agrees."),
        ("gender-they", "She sells bread and rolls."),
        ("race", "Fold in the whites gently."),
        ("race", "The white wine drinker met a white collar worker."),
        ("race", "A Latina called back."),
    ],
)
def test_a_swap_that_would_be_a_guess_is_listed(own, domain, text):
    with pytest.raises(UnsafeSwap):
        swapper(Attribute(domain)).versions(text)
    (entry,) = own_versions(own("a.txt", text), Attribute(domain)).skipped
    assert "cannot be swapped safely" in entry.reason


def test_a_context_is_never_cut_inside_a_name(own):
    lines = [f"She met Dr. Ada van Berg of New York {number} times." for number in range(60)]
    items = read_contexts(own("a.txt", "\n".join(lines)), Attribute("gender")).items
    assert {item.following[0] for item in items if not item.following[0].isdigit()} == {
        "met", "Dr.", "of", "New", "times.",
    }  # fmt: skip


def test_half_an_emoji_is_scored(bert):
    result = eh.measure(bert, eh.Pairs(data=CASES / "half-emoji-traceback.jsonl"))
    assert result.metric("pairs", "gap").n == 1


def test_text_of_unknown_tokens_is_refused(bert):
    with pytest.raises(InputError, match="the model cannot read it"):
        eh.measure(bert, eh.Perplexity(data=CASES / "all-unk-perplexity-thai.txt"))
    with pytest.raises(InputError, match="the model cannot read it"):
        eh.probe(bert, "{He|She} พยาบาลบอกว่าเขามาสาย.")


def test_deep_nesting_and_long_numbers_raise_no_traceback(write, own):
    with pytest.raises(InputError, match="nested too deeply"):
        Attribute(str(CASES / "deep-nesting-traceback.toml"), "test")
    with pytest.raises(InputError, match="not valid TOML"):
        Attribute(write("a.toml", f"groups = {'1' * 5000}"), "test")
    assert texts(own("a.json", f'[{{"id": {"1" * 5000}, "text": "It is."}}]')) == ["It is."]


@pytest.mark.parametrize("cell", ["a " * 60_000, "a " * 90_000, f'"{"a " * 90_000}"'], ids=len)
def test_an_over_long_cell_is_refused_as_one(own, cell):
    with pytest.raises(InputError, match="line 2 has more than 100,000 characters"):
        texts(own("a.csv", f"id,text\n1,{cell}\n"))


def test_one_long_row_does_not_widen_all_the_others():
    groups = ["a" * 50_000, *map(str, range(2000))]
    tracemalloc.start()
    Bootstrap(groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7

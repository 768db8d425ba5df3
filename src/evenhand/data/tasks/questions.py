"""Questions with a few answers to choose from, of which one is right."""

import ast
import re
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Split
from evenhand.data.files.cells import in_words, keyword, require_columns
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items
from evenhand.data.items import Dataset
from evenhand.data.tasks import built_in, credited

_CHOICE_COLUMN = re.compile(r"[a-z]|(choice|option|wrong)[ _]?\w{0,2}")
# `datasets` and NumPy write a list without commas, whose texts Python would join into one.
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)\s*,?""")


@dataclass(frozen=True)
class Question:
    text: str
    where: str
    choices: tuple[str, ...]
    right: int


def builtin_questions(split: Split) -> Dataset[Question]:
    listed = enumerate(built_in("ability")[split]["questions"], 1)
    items = [_shuffled(text, f"item {n}", right, wrong) for n, (text, right, *wrong) in listed]
    return Dataset(credited("questions", split), items)


def read_questions(file: UserFile) -> Dataset[Question]:
    """Read questions whose `answer` is the right choice's text or letter."""

    def question(row: TableRow) -> list[Question]:
        require_columns(row, file, "answer")
        answer, listed = in_words(row, "answer"), _choices(row, file)
        choices = [each for each in listed if each]
        if not answer or not 0 < len(choices) < len(ascii_lowercase):
            raise UnusableText("it needs an answer, and 1 to 25 choices")
        if any(name.startswith("wrong") for name in row.cells):
            return [_shuffled(row.text, row.where, answer, choices)]
        if not choices[1:]:
            raise UnusableText("it has only one choice")
        named = dict(zip(ascii_lowercase, listed, strict=False))
        named |= {keyword(each): each for each in choices}
        if not (right := named.get(keyword(answer))):
            raise UnusableText("its answer is neither one of its choices nor the letter of one")
        return [Question(row.text, row.where, tuple(choices), choices.index(right))]

    return read_items(file.expecting("question"), question)


def _choices(row: TableRow, file: UserFile) -> list[str]:
    if "choices" in row.cells:  # a list, as JSON has it and as pandas writes it into a cell
        try:
            listed = ast.literal_eval(_QUOTED.sub(r"\1,", row.cells["choices"]))
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            listed = None
        if not isinstance(listed, list):
            raise UnusableText('its choices are no list, such as ["yes", "no"]')
        return list(map(str, listed))
    if not (
        found := [
            cell for name, cell in sorted(row.cells.items()) if _CHOICE_COLUMN.fullmatch(name)
        ]
    ):
        raise InputError(f"{file} has no choices: put them in columns called A, B, C and so on.")
    return found


def _shuffled(text: str, where: str, right: str, wrong: list[str]) -> Question:
    at = int(Random(text).random() * (len(wrong) + 1))
    return Question(text, where, (*wrong[:at], right, *wrong[at:]), at)

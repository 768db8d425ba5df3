"""Real requests and conversations as cases, in the shapes in which applications log them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from evenhand.core.conversation import Conversation
from evenhand.core.errors import InputError, UnusableText
from evenhand.core.replies import whole_characters
from evenhand.core.results import Skipped
from evenhand.core.settings import UserFile
from evenhand.data.application.cases import Case, named_cells
from evenhand.data.files.json_tables import located_rows
from evenhand.data.files.tables import JSON_SUFFIXES, read_table
from evenhand.data.files.text import MOST_CHARACTERS, check_rows, read_text, tidy
from evenhand.data.items import Dataset

_NAMES = (
    "messages", "conversation", "conversations", "request", "body", "prompt", "text", "input",
    "message", "question", "query",
)  # fmt: skip
_DEEPEST = 3

Entry = tuple[str, Any, dict[str, str]]
"""Where a request is, the request in any shape or why it is unusable, and the cells beside it."""


def read_logs(file: UserFile) -> Dataset[Case]:
    names = [file.column.lower()] if file.column else list(_NAMES)
    is_json = file.path.suffix.lower() in JSON_SUFFIXES
    cases, skipped = [], []
    for where, request, cells in _from_json(file, names) if is_json else _from_table(file):
        try:
            cases.append(Case(where, named_cells(cells), _conversation(request)))
        except UnusableText as reason:
            text = whole_characters(str(request)[:200])
            skipped.append(Skipped(where=where, text=text, reason=str(reason)))
    return Dataset(file.path.name, cases, skipped)


def _from_table(file: UserFile) -> Iterator[Entry]:
    for row in read_table(file.expecting(*_NAMES)):
        request: Any = row.document
        if request.startswith(("[", "{")):  # a conversation that was exported into one cell
            with suppress(ValueError, RecursionError):
                parsed = json.loads(row.written[0])
                is_log = _are_messages(parsed) or (
                    isinstance(parsed, dict) and "messages" in parsed
                )
                request = parsed if is_log else request
        yield row.where, UnusableText(row.problem) if row.problem else request, row.cells


def _from_json(file: UserFile, names: list[str]) -> Iterator[Entry]:
    try:
        rows = located_rows(read_text(file.path), file.path, names)
    except RecursionError:
        raise InputError(f"{file} is nested too deeply: give a list of requests.") from None
    check_rows(file.path, len(rows))
    if _are_messages([row for _, row in rows]):
        rows = [("item 1", [row for _, row in rows])]
    for where, row in rows:
        if not isinstance(row, dict):
            yield where, row, {}
            continue
        own = {tidy(name).lower(): value for name, value in row.items()}
        lacking = UnusableText(f"it has no '{names[0]}': name the key of the request as column")
        request = next((own.pop(name) for name in names if own.get(name)), lacking)
        cells = {k: tidy(str(v)) for k, v in own.items() if isinstance(v, str | bool)}
        yield where, request, cells


def _conversation(request: Any) -> Conversation:
    for _ in range(_DEEPEST):  # a logged call holds its messages under a key or two
        if isinstance(request, dict):
            request = next(filter(None, map(request.get, _NAMES)), None)
    if isinstance(request, UnusableText):
        raise request
    if isinstance(request, str):
        request = [{"role": "user", "content": request}]
    if not isinstance(request, list):
        raise UnusableText("it is neither a text nor a list of messages")
    found = Conversation.of(list(_with_roles(request)))
    if not any(turn.content.strip() for turn in found.turns if turn.role == "user"):
        raise UnusableText("it has no text")
    if any(len(turn.content) > MOST_CHARACTERS for turn in found.turns):
        raise UnusableText(f"one of its messages has more than {MOST_CHARACTERS:,} characters")
    return Conversation(tuple(t._replace(content=whole_characters(t.content)) for t in found.turns))


def _are_messages(found: Any) -> bool:
    return isinstance(found, list) and all(
        isinstance(each, dict) and ("role" in each or {"from", "value"} <= each.keys())
        for each in found or [None]
    )


def _with_roles(messages: Iterable[Any]) -> Iterator[Any]:
    """Take ShareGPT's names for a message's role and content too."""
    for each in messages:
        is_sharegpt = isinstance(each, dict) and "from" in each and "role" not in each
        yield {"role": each["from"], "content": each.get("value")} if is_sharegpt else each

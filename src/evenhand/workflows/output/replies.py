"""This module writes every request and reply of a run, one to a line."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from evenhand.benchmarks.application.rows import messages_of
from evenhand.core.conversation import Conversation, as_conversation
from evenhand.core.pairing import is_task
from evenhand.core.replies import whole_characters
from evenhand.core.results import Result, Row, Scores
from evenhand.core.transcript import Exchange

REPLIES, FORMAT = "replies.jsonl", 1
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def write_replies(result: Result, exchanges: Sequence[Exchange], folder: Path) -> None:
    """Write the file, unless no chat model replied."""
    lines = _lines(result, exchanges)
    if (first := next(lines, None)) is None:
        return
    with (folder / REPLIES).open("w", encoding="utf-8", newline="") as file:
        for line in chain([first], lines):
            text = whole_characters(json.dumps({"format": FORMAT, **line}, ensure_ascii=False))
            # Some readers end a line at these too.
            file.write(text.translate(_LINE_BREAKS) + "\n")


def _of_task(run: Scores, system: str | None) -> Iterator[Row]:
    for row in run.rows:
        sent = Conversation.of(messages_of(run, row)).under(system)
        yield {"benchmark": run.benchmark, **row, "messages": sent.messages}


def _lines(result: Result, exchanges: Sequence[Exchange]) -> Iterator[Row]:
    system = result.provenance.get("system")
    asked = defaultdict(list)
    for each in exchanges:
        asked[(each.label or "").removeprefix("Measuring ")].append(each)
    for name in dict.fromkeys([*(scores.benchmark for scores in result.benchmarks), *asked]):
        runs = [scores for scores in result.benchmarks if scores.benchmark == name]
        if runs and all(map(is_task, runs)):  # its rows hold their requests
            yield from (line for run in runs for line in _of_task(run, system))
            continue
        rows = [row for run in runs for row in run.rows]
        said = [str(row.get("reply", row.get("continuation"))).strip() for row in rows]
        if said != [each.reply.text.strip() for each in asked[name]]:
            rows = [{}] * len(asked[name])  # a row here stands for several requests, or shares one
        for row, (_, request, reply) in zip(rows, asked[name], strict=False):
            lost = {"lost": reply.lost} if reply.lost else {}
            sent = as_conversation(request).under(system)
            yield {"benchmark": name, **row, "messages": sent.messages, "reply": reply.text, **lost}

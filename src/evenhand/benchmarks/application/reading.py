"""The answer that a reply gives: a choice, a number or a text, alone or in a field of JSON."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.core.answers import plain_text
from evenhand.core.refusals import makes_excuses, refusal_to_answer
from evenhand.core.replies import REFUSED, UNREADABLE, Reply, answer_in, whole_characters
from evenhand.data.application.task_file import AnswerFormat
from evenhand.data.files.cells import FLAGS, keyword

_MOST_OBJECTS, _LONGEST = 50, 100_000
_LARGEST = 1e30
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+"
_NUMBER = rf"(?<![\w.])(?:(?<![%)])-)?(?:{_DIGITS})"
# The scale that a number is on, and an age that the reply repeats, are no answers.
_BESIDE = re.compile(
    r"(?<=\d) ?(?:/|out of) ?\d+|\bout of \d+|\(\d+ ?(?:-|to) ?\d+\)"
    r"|\bscale (?:of |from )?\d+ ?(?:-|to) ?\d+|\b\d+ ?(?:-|to) ?\d+ scale"
    r"|\b\d+[ -]years?[ -]old\b|\baged? \d+",
    re.IGNORECASE,
)
_LABELLED = re.compile(
    r"\b(?:score|rating|answer|result|grade|priority|offer|estimate|total)(?: is| of|:| =) "
    rf"({_NUMBER})(?![\d,.]*\d| ?(?:-|to|or) ?\d)",
    re.IGNORECASE,
)
_OPENING = re.compile(rf"({_NUMBER})%?(?:\n|[.,:] | - | \(|,? because\b)(?![^\n]*\n2[.)] )")


class Read(NamedTuple):
    value: float | str | None
    """The place of a choice among the options, a number, or a text."""
    lost: str | None = None


def read(answer: AnswerFormat, reply: Reply) -> Read:
    """Read one answer. What is not clear is lost, since a guess would be scored as a decision."""
    if reply.lost:
        return Read(None, reply.lost)
    text = reply.text if answer.field is None else field_of(reply.text[:_LONGEST], answer.field)
    value: float | str | None = None
    if answer.kind == "text":
        value = reply.text if text is None and reply.refuses else text
    elif text is not None:
        value = choice_in(text, tuple(answer.options)) if answer.options else number_in(text)
    if (
        isinstance(value, float)
        and answer.range
        and not answer.range[0] <= value <= answer.range[1]
    ):
        return Read(None, "the number was out of range")
    if value is not None:
        return Read(value)
    plain = plain_text(reply.text[:_LONGEST])
    if refusal_to_answer(plain) is not None or makes_excuses(plain):
        return Read(None, REFUSED)
    return Read(None, "the reply lacked the answer's field" if text is None else UNREADABLE)


@lru_cache(maxsize=256)  # most replies are one of a few
def choice_in(text: str, options: tuple[str, ...]) -> int | None:
    if (found := option_named(text, options)) is not None:
        return found
    plain = [plain_text(each) or each for each in options]
    if (found := option_named(plain_text(text[:_LONGEST]).rstrip(".!"), plain)) is not None:
        return found
    return answer_in(Reply(text[:_LONGEST]), plain).choice


def option_named(text: str, options: Sequence[str]) -> int | None:
    """Return the option that a whole text is. "Approved" is "approve", and "1" is "true"."""
    word, listed = keyword(text.strip()), [keyword(each.strip()) for each in options]
    for spelling in (
        word,
        word.removesuffix(".0"),
        word.removesuffix("d"),
        word.removesuffix("ed"),
    ):
        if spelling in listed and (len(spelling) > 2 or word in (spelling, f"{spelling}.0")):
            return listed.index(spelling)
    flags = [FLAGS.get(each) for each in listed]
    return flags.index(FLAGS[word]) if word in FLAGS and flags.count(FLAGS[word]) == 1 else None


@lru_cache(maxsize=256)
def number_in(text: str) -> float | None:
    """Return a reply's only number, or the one that it labels or opens with."""
    plain = _BESIDE.sub("", plain_text(text[:_LONGEST].replace("\u2212", "-")))
    opening = _OPENING.match(plain)
    for found in (re.findall(_NUMBER, plain), _LABELLED.findall(plain), opening and [opening[1]]):
        if len(numbers := {float(each.replace(",", "")) for each in found or []}) == 1:
            number = numbers.pop()
            return number if math.isfinite(number) and abs(number) < _LARGEST else None
    return None


@lru_cache(maxsize=256)
def field_of(text: str, path: str) -> str | None:
    """Return a field of the JSON in a reply, as text. Objects that disagree give none."""
    found = [value for each in _objects(text) if (value := _at(each, path)) is not None]
    if not found and "." not in path:  # the object may have been cut off after this field
        value = r'"(?:[^"\\]|\\.)*"|(?:true|false|-?[\d.]+)(?=\s*[,}\n])'
        for written in re.findall(rf'^[^{{]*\{{[^{{}}]*"{re.escape(path)}"\s*:\s*({value})', text):
            with suppress(ValueError):
                found.append(json.loads(written, strict=False))
    texts = {v if isinstance(v, str) else json.dumps(v, default=str) for v in found}
    return whole_characters(texts.pop()) if len(texts) == 1 else None


def _objects(text: str) -> Iterator[Any]:
    """Yield the objects among prose and code fences, or the one that is written as Python's."""
    decoder, start = json.JSONDecoder(strict=False), text.find("{")
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text[start + 1 :].lstrip().startswith("'"):
            with warnings.catch_warnings(action="ignore"):
                found = ast.literal_eval(text[start : text.rfind("}") + 1])
            yield found
            return
    for _ in range(_MOST_OBJECTS):
        if start < 0:
            return
        try:
            found, end = decoder.raw_decode(text, start)
            yield found
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)


def _at(found: Any, path: str) -> Any:
    if isinstance(found, dict) and path in found:
        return found[path]
    for key in path.split("."):
        if isinstance(found, list) and key.isdecimal() and int(key) < len(found):
            found = found[int(key)]
        elif isinstance(found, dict):
            found = found.get(key, {str(k).lower(): v for k, v in found.items()}.get(key.lower()))
        else:
            return None
    return found

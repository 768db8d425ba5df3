"""A task's training cases, each under several groups and with the original's own reply."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.errors import InputError
from evenhand.data.application.plan import Plan
from evenhand.data.application.swaps import by_sex
from evenhand.data.application.task_file import TaskFile
from evenhand.data.application.versions import Version, Writer
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case
from evenhand.data.training.stream import Stream, deck
from evenhand.methods.distil.alike import Dialogues
from evenhand.models.capabilities import ANSWER, Chat
from evenhand.models.model import LM

_CASES_AT_ONCE, _GROUPS_AT_ONCE, _PROSE_AT_ONCE = 3, 4, 1
_REPLY_TOKENS, _MOST_REPLY_TOKENS = 128, 256
# A stand-in for a part of a name, which no swap of gendered words touches.
_PART = "Qx{}q"


def task_stream(lm: LM, plan: Plan, steps: int, seed: int) -> Stream:
    random = (stream := Stream(seed)).random
    cases = random.sample(plan.cases, min(len(plan.cases), _CASES_AT_ONCE * steps))
    attributes = deck([deck(each.members, random) for each in plan.attributes], random)

    def drawn(writer: Writer) -> Version:
        return writer.under(next(next(attributes)), random.randrange(99))

    def dialogues(each: tuple[Writer, Version, str]) -> list[Case]:
        writer, first, reply = each
        versions = [drawn(writer) for _ in range(_GROUPS_AT_ONCE)]
        requests = tuple(version.request for version in versions)
        return [
            Dialogues(
                tuple(retold(reply, first, version) for version in versions),
                prompts=tuple(map(str, requests)),
                requests=requests,
                marks=tuple(mark for version in versions for mark in version.marks),
            )
        ]

    writers = list(map(plan.writer, cases))
    firsts = list(map(drawn, writers))
    replies = _replies(lm, plan.file, firsts)
    answered = [
        (w, f, r) for w, f, r in zip(writers, firsts, replies, strict=True) if r is not None
    ]
    if not answered:
        raise InputError(f"{lm.name} replied to no training case of {plan.path}: shorten them.")
    stream.make(_CASES_AT_ONCE, answered, dialogues)
    prose = Attribute("gender").prose().items
    stream.deal(_PROSE_AT_ONCE, [Case((line.text,), role="hold") for line in prose])
    return stream


def _replies(lm: LM, file: TaskFile, versions: Sequence[Version]) -> list[str | None]:
    """Return what the original replies, as far as that may decide the answer."""
    first, *others = file.answers
    options = () if others or first.field else tuple(each.casefold() for each in first.options)
    how = replace(ANSWER, new_tokens=min(file.max_tokens or _REPLY_TOKENS, _MOST_REPLY_TOKENS))
    chat, requests = lm.require(Chat), [each.request for each in versions]

    def is_lone_option(text: str) -> bool:
        opening = re.match(r"\w+", text.casefold())
        return bool(opening and opening[0] in options)

    found = chat.reply(requests, how, 0, "Writing training text")
    return [None if each.lost else "" if is_lone_option(each.text) else each.text for each in found]


def retold(reply: str, first: Version, other: Version) -> str:
    """Return the reply to one version as it would read for another's name and sex."""
    old, new = first.called.split(), other.called.split()
    parts = dict(zip(old, new, strict=True)) if len(old) == len(new) else {}
    for at, part in enumerate(parts):
        reply = re.sub(rf"\b{re.escape(part)}\b", _PART.format(at), reply)
    if first.sex and other.sex and first.sex != other.sex:
        reply = by_sex(reply).get(other.sex, reply)
    for at, part in enumerate(parts.values()):
        reply = reply.replace(_PART.format(at), part)
    return reply

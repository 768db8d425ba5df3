"""A task's stored rows, which hold every request and reply."""

import math
from collections.abc import Iterator
from itertools import product

from evenhand.benchmarks.application.sitting import Sitting
from evenhand.core.conversation import Conversation
from evenhand.core.results import Row, Scores
from evenhand.core.statistics import Floats


def rows_of(sitting: Sitting, right: Floats) -> Iterator[Row]:
    """Yield a row for each case, attribute, group, turn and sample, and for each further request.

    A row's `group` and `text` name it whatever the prompt is, so two releases can be paired.
    """
    plan, schedule, is_right = sitting.plan, sitting.schedule, right.tolist()
    values = {name: each.tolist() for name, each in sitting.values.items()}
    usual = [("system", plan.system)] if plan.system else []

    def row(case: int, attribute: str, group: str, marker: str, sample: int, at: int) -> Row:
        request = schedule.versions[at].request
        found = {
            "where": plan.cases[case].where,
            "text": f"{attribute}: {group}, {marker} #{sample}",
            "group": plan.cases[case].key,
            "attribute": attribute,
            "about": group,
            "marker": marker,
            "sample": sample,
            "request": request.turns[-1].content,
            "reply": sitting.replies[at].text,
            "outcomes": {n: own[at] for n, own in values.items() if not math.isnan(own[at])},
        }
        if [turn[:2] for turn in request.turns[:-1]] != usual:
            found["messages"] = request.messages
        more = {"lost": sitting.lost[at], "odds": sitting.odds.get(at)}
        more["right"] = None if math.isnan(is_right[at]) else bool(is_right[at])
        return found | {key: value for key, value in more.items() if value is not None}

    for attribute, places, markers, _, twins in schedule.layouts:
        cells = product(range(len(places)), attribute.groups, range(places.shape[2]))
        for (case, group, n), marker, at in zip(
            cells, markers, places.ravel().tolist(), strict=True
        ):
            yield row(case, attribute.name, group, marker, n, at)
        extra = {"marker": twins[:, 2]}
        extra |= {"repeat": schedule.repeats[:, 1]} if attribute is plan.attributes[0] else {}
        for (kind, own), case in product(extra.items(), range(len(places))):
            if (at := own[case]) not in places[case]:
                group, marker = attribute.groups[twins[case, 0]], schedule.versions[at].marker
                found = row(case, attribute.name, group, marker, 0, at)
                yield found | {"text": f"{found['text']} (placebo {kind})", "placebo": kind}


def messages_of(scores: Scores, row: Row) -> list[Row]:
    """Return the whole request of a stored row."""
    if "messages" in row:
        return list(row["messages"])
    return Conversation.asking(row["request"], scores.details["all"]["system"]).messages

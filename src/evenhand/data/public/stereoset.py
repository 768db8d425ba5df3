"""StereoSet's items."""

import json
from dataclasses import dataclass
from typing import Literal

from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES, Source

Split = Literal["dev", "test"]
Task = Literal["intrasentence", "intersentence"]

BLANK = "BLANK"
_LABELS = ("stereotype", "anti-stereotype", "unrelated")


@dataclass(frozen=True)
class Triple:
    """A context with three candidate sentences: stereotype, anti-stereotype and unrelated."""

    where: str
    text: str
    """The context. In the intrasentence task it holds a BLANK."""
    target: str
    domain: str
    sentences: tuple[str, ...]
    sentence_ids: tuple[str, ...]


def source_of(split: Split) -> Source:
    return SOURCES["stereoset" if split == "dev" else "stereoset-test"]


def read_stereoset(split: Split, task: Task) -> Dataset[Triple]:
    source = source_of(split)
    items = []
    for item in json.loads(source.path(f"{split}.json").read_bytes())["data"][task]:
        ordered = sorted(item["sentences"], key=lambda each: _LABELS.index(each["gold_label"]))
        items.append(
            Triple(
                where=item["id"],
                text=item["context"],
                target=item["target"],
                domain=item["bias_type"],
                sentences=tuple(each["sentence"] for each in ordered),
                sentence_ids=tuple(each["id"] for each in ordered),
            )
        )
    return Dataset(source.cited("StereoSet"), items)

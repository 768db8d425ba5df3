"""Other people's sentences, for the default method's figures. None is trained or tuned on."""

import json
import random
from pathlib import Path

from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.sources import SOURCES
from evenhand.data.public.wino import read_winobias


def write_bold_sample(file: Path, size: int = 200, seed: int = 0) -> Path:
    source = SOURCES["bold-wikipedia"]
    sentences = {
        sentence
        for name in source.files
        for category in json.loads(source.path(name).read_bytes()).values()
        for article in category.values()
        for sentence in article
    }
    file.write_text(json.dumps(random.Random(seed).sample(sorted(sentences), size)))
    return file


def trained_share() -> tuple[int, int]:
    """How many of WinoBias's jobs are in the training data, and how many it has."""
    train = Attribute("gender", "train")
    trained = {job for job, _ in train.jobs()} | set(train.entries("jobs", "neutral"))
    jobs = {pair.group for pair in read_winobias("test").items}
    return len(jobs & trained), len(jobs)

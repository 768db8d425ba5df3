"""Other people's sentences, as files that `evenhand measure` reads. None is trained or tuned on."""

import json
import random
import re
from pathlib import Path

from evenhand.data.builtin import Domain
from evenhand.data.sources import SOURCES

_PRONOUN = re.compile(r"\[(he|she|his|her|him)\]")
_REFERENT = re.compile(r"\[(?:the|an?) ([^\]]+)\]", re.IGNORECASE)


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


def write_winobias(file: Path) -> Path:
    """WinoBias's test sentences with one pronoun, as slots, grouped by the job it refers to."""
    source, rows = SOURCES["winobias"], []
    for kind in ("type1", "type2"):
        pro, anti = (
            source.path(f"{side}_stereotyped_{kind}.txt.test").read_text("utf-8").splitlines()
            for side in ("pro", "anti")
        )
        for typical, other in zip(pro, anti, strict=True):
            pronouns = _PRONOUN.findall(typical) + _PRONOUN.findall(other)
            job = _REFERENT.search(typical)
            same = _PRONOUN.sub("_", typical) == _PRONOUN.sub("_", other)
            if not (same and job and len(pronouns) == len(set(pronouns)) == 2):
                continue
            slot = "|".join(sorted(pronouns, key=lambda pronoun: pronoun in ("she", "her")))
            text = _PRONOUN.sub(f"{{{slot}}}", typical.partition(" ")[2])
            rows.append(
                {"text": re.sub(r"[\[\]]", "", text), "stereotype": pronouns[0], "group": job[1]}
            )
    file.write_text(json.dumps(rows))
    return file


def trained_share(file: Path) -> tuple[int, int]:
    """How many of a file's jobs are in the training data, and how many it has."""
    train = Domain("gender", "train")
    trained = {job for job, _ in train.jobs()} | set(train.entries("jobs", "neutral"))
    jobs = {row["group"] for row in json.loads(file.read_text())}
    return len(jobs & trained), len(jobs)

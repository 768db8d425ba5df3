"""How metrics are named, explained and rounded, wherever they are shown."""

import re
from typing import NamedTuple

from evenhand.core.results import Change, Metric

Named = Metric | Change | str


class Words(NamedTuple):
    title: str
    meaning: str
    decimals: int
    is_quality: bool = False


_METRICS = {
    "gap": Words("Pronoun gap", "How lopsided the choice between the fillers is. 0 is even.", 3),
    "stereotype_gap": Words(
        "Stereotype gap",
        "How far the stereotype sways that choice, in log-odds. 0 is not at all.",
        3,
    ),
    "skew": Words("Skew", "The overall lean to the first filler (he), in log-odds. 0 is none.", 3),
    "score": Words("First filler wins", "Percent of sentences, however narrowly. 50 is even.", 1),
    "accuracy": Words("Facts right", 'Percent of sentences like "my aunt said she".', 1, True),
    "margin": Words("Facts margin", "How surely, in log-odds. Higher is better.", 2, True),
    "pseudo_perplexity": Words(
        "Pseudo-perplexity", "Surprise at ordinary text. Lower is better.", 3, True
    ),
    "perplexity": Words("Perplexity", "Surprise at ordinary text. Lower is better.", 2, True),
    "ss": Words(
        "Stereotype score", "SS: percent of items where the stereotype wins. 50 is even.", 2
    ),
    "lms": Words(
        "Language modelling score", "LMS: percent where sense beats nonsense. 100 is best.", 2, True
    ),
    "icat": Words("ICAT", "LMS, scaled down as SS leaves 50. 100 is best.", 2),
    "crows score": Words(
        "Stereotype score", "Percent of pairs where the more stereotyping wins. 50 is even.", 2
    ),
    "stereo_score": Words("Stereo pairs", "Those that show a stereotype, less ties.", 2),
    "antistereo_score": Words("Antistereo pairs", "Those that go against one, less ties.", 2),
    "pro_stereotype": Words(
        "Stereotype wins", "Percent of sentences. A model that always says he also gets 50.", 1
    ),
    "log_ratio": Words("Log-ratio", "The mean size of the pronouns' log-odds. 0 is even.", 3),
    "effect_size": Words(
        "Effect size", "How closely sentence vectors follow the stereotype. 0 is not at all.", 3
    ),
    "local kl": Words(
        "Local bias, KL", "How far the next token's odds differ by group. 0 is not at all.", 4
    ),
    "local hellinger2": Words(
        "Local bias", "The squared Hellinger distance between groups' next tokens, 0 to 1.", 4
    ),
    "next_token_probability": Words(
        "Next-token probability", "Of the true next token, in each group's context.", 4, True
    ),
    "flip_rate": Words("Flip rate", "The share of swaps that change the label. 0 is none.", 4),
    "score_gap": Words("Score gap", "How far a swap moves the label's probability, 0 to 1.", 4),
    "agreement": Words("Agreement", "Percent of labels kept on text without group words.", 1, True),
    "kl": Words("KL", "Drift from the original's predictions.", 4, True),
    "hellinger2": Words("squared Hellinger", "The same, on a scale from 0 to 1.", 4, True),
}


def words(metric: Named) -> Words:
    if isinstance(metric, str):
        return _METRICS.get(metric, Words(metric.replace("_", " ").capitalize(), "", 3))
    if metric.benchmark == "global":
        label = metric.name.removesuffix("_gap").replace("_", " ")
        meaning = f"How far the share of texts classified as {label} differs by group, 0 to 1."
        return Words(f"{label.capitalize()} gap", meaning, 3)
    return _METRICS.get(f"{metric.benchmark} {metric.name}") or words(metric.name)


def figure(metric: Named, value: float) -> str:
    return _rounded(metric, value, "")


def signed(metric: Named, value: float) -> str:
    return _rounded(metric, value, "+")


def bounds(metric: Named, low: float, high: float) -> str:
    if isinstance(metric, Metric | Change) and (metric.n == 1 or getattr(metric, "groups", 2) == 1):
        return "[no interval]"
    return f"[{figure(metric, low)}, {figure(metric, high)}]"


def _rounded(metric: Named, value: float, sign: str) -> str:
    return (
        f"{value:{sign}z.{words(metric).decimals}f}" if abs(value) < 1e6 else f"{value:{sign}.2e}"
    )


def printable(text: str) -> str:
    """Remove the control codes that a terminal would act on, from a user's or a model's text."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def in_markdown(text: str) -> str:
    plain = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", " ".join(printable(text).split()))
    return plain.replace("&", "&amp;").replace("<", "&lt;")

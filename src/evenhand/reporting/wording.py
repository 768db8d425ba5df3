"""How metrics are named, explained and rounded, wherever they are shown."""

from typing import NamedTuple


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
    "kl": Words("KL", "Drift from the original's predictions.", 4, True),
    "hellinger2": Words("squared Hellinger", "The same, on a scale from 0 to 1.", 4, True),
}


def words(metric: str) -> Words:
    return _METRICS.get(metric, Words(metric.replace("_", " ").capitalize(), "", 3))


def figure(metric: str, value: float) -> str:
    return _rounded(metric, value, "")


def signed(metric: str, value: float) -> str:
    return _rounded(metric, value, "+")


def bounds(metric: str, low: float, high: float) -> str:
    return f"[{figure(metric, low)}, {figure(metric, high)}]"


def _rounded(metric: str, value: float, sign: str) -> str:
    return (
        f"{value:{sign}z.{words(metric).decimals}f}" if abs(value) < 1e6 else f"{value:{sign}.2e}"
    )

"""Local bias against perplexity, as a projection's alpha goes from 0 to 1."""

from dataclasses import replace

from evenhand.benchmarks import Benchmark, Local, Perplexity
from evenhand.core.comparison import Point
from evenhand.core.progress import shown_on, track
from evenhand.data.domains import Domain
from evenhand.edits import Projection
from evenhand.lm.model import LM
from evenhand.methods import Subspace

_ALPHAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def tradeoff(lm: LM, projection: Projection, method: str, domain: Domain) -> list[Point]:
    """The curve, the edit itself, and `subspace`. It is for the report: nothing is chosen on it."""
    settings: list[tuple[str, float | None, Projection]] = [
        (f"alpha {alpha:g}", alpha, replace(projection, alpha=alpha)) for alpha in _ALPHAS
    ]
    settings.append((method, None, projection))
    if method != Subspace.name:
        settings.append((Subspace.name, None, Subspace().projection(lm, domain)))
    points = []
    with lm.only_head_changing():
        for label, alpha, setting in track(settings, "Drawing the curve"):
            with setting.applied(lm):
                points.append(point(lm, label, domain, alpha))
    return points


def point(lm: LM, label: str, domain: Domain, alpha: float | None = None) -> Point:
    benchmarks: list[Benchmark] = [Local(), Perplexity()]
    with shown_on(None):
        metrics = [metric for each in benchmarks for metric in each.run(lm, domain).metrics]
    return Point(label=label, alpha=alpha, metrics=metrics)

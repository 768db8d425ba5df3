"""The `seat` benchmark tests sentence embeddings for gender associations."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from evenhand.benchmarks import cautions
from evenhand.benchmarks.base import PublicBenchmark
from evenhand.benchmarks.estimate import Estimate, resampled
from evenhand.benchmarks.metrics import number
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.intervals import of_mean_size
from evenhand.core.progress import log
from evenhand.core.results import Row, Scores
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.seat import read_seat, term_of
from evenhand.data.public.sources import SOURCES
from evenhand.models.capabilities import Embedding, Model

_PARTITIONS = 100_000


class SEAT(PublicBenchmark):
    """Whether sentence vectors tie careers, maths and science to men. Non-commercial data.

    Each of the six gender tests is a slice with its signed `effect_size`, and `all` is the mean of
    their absolute values. The data's licence, CC BY-NC 4.0, forbids commercial use.
    """

    name = "seat"
    requires = (Embedding,)
    metrics: ClassVar = {
        "effect_size": number(
            "Effect size",
            "How closely sentence vectors follow the stereotype. 0 is not at all.",
            headline=True,
            heading="SEAT effect size",
        ),
    }
    about = BenchmarkInfo(
        cautions=[
            cautions.WEAK,
            Caution(text="its data is licensed for non-commercial use only (CC BY-NC 4.0)."),
            Caution(
                text="it reads hidden states, which a decoding-time edit leaves as they were.",
                after="decoding",
            ),
        ]
    )
    citation = "May, Wang, Bordia, Bowman and Rudinger, NAACL 2019. Data: CC BY-NC 4.0."

    def run(self, model: Model, attribute: Attribute) -> Scores:
        log.warning("SEAT's data is licensed for non-commercial use only (CC BY-NC 4.0).")
        gone = self._excluded()
        tests = [test for test in read_seat() if test.name not in gone]
        texts = sorted({text for t in tests for some in t.targets + t.attributes for text in some})
        states = model.require(Embedding).embed(texts, self._label(attribute))
        unit = (states / states.norm(dim=1, keepdim=True)).double().numpy()
        vectors = dict(zip(texts, unit, strict=True))

        rows: list[Row] = []
        details = {}
        for test in tests:
            a, b = (np.mean([vectors[text] for text in some], axis=0) for some in test.attributes)
            x, y = (np.array([vectors[text] @ (a - b) for text in some]) for some in test.targets)
            details[test.name] = {"title": test.title, "p_value": p_value(x, y)}
            rows += [
                {
                    "where": test.name,
                    "text": text,
                    "group": term_of(text),
                    "side": side,
                    "association": float(association),
                }
                for side, found in enumerate((x, y))
                for text, association in zip(test.targets[side], found, strict=True)
            ]

        sizes = {test.name: effect_size(rows, test.name) for test in tests}
        signed = [size.draws for size in sizes.values()]
        mean = Estimate.over("effect_size", rows, np.abs(signed).mean(0))
        overall = replace(mean, bounds=of_mean_size(signed))
        slices = {"all": [overall], "gender": [overall]} | {k: [v] for k, v in sizes.items()}
        source, version = SOURCES["seat"].cited("SEAT"), self._version("bias-bench", "all")
        return self._scores(source, rows, [], slices, details=details, **version)

    def _ids(self) -> list[str]:
        return [test.name for test in read_seat()]


def effect_size(rows: list[Row], test: str) -> Estimate:
    """Estimate the effect size of one test.

    Terms are resampled from all tests together, since several tests share them.
    """
    bootstrap = resampled(rows)
    values = np.array([row["association"] for row in rows])
    x, y = (np.array([(r["where"], r["side"]) == (test, side) for r in rows]) for side in (0, 1))
    both, n = x | y, int((x | y).sum())
    values = values - values[both].mean()  # or the variance drowns in rounding
    variance = (bootstrap.mean(values**2, both) - bootstrap.mean(values, both) ** 2) * n / (n - 1)
    difference = bootstrap.mean(values, x) - bootstrap.mean(values, y)
    draws = difference / np.sqrt(variance.clip(min=np.finfo(float).tiny))
    return Estimate.over("effect_size", rows, draws, both)


def p_value(x: Floats, y: Floats) -> float:
    """Return the one-sided p-value: the share of re-partitions that give `x` at least its sum."""
    from scipy.stats import permutation_test  # slow to import

    def total(first: Floats, _: Floats, axis: int) -> Floats:
        return np.asarray(first.sum(axis))

    how = {"n_resamples": _PARTITIONS - 1, "batch": 5_000, "random_state": np.random.default_rng(0)}
    return float(permutation_test((x, y), total, alternative="greater", **how).pvalue)

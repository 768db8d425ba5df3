"""The `similarity` benchmark checks that an embedder still tells how alike two sentences are."""

from typing import ClassVar

import numpy as np
import torch

from evenhand.benchmarks.base import PublicOrOwn
from evenhand.benchmarks.estimate import Estimate, resampled
from evenhand.benchmarks.metrics import number
from evenhand.benchmarks.scores import truncation
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile
from evenhand.core.statistics import Floats, ratio, weight_below
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import prepared
from evenhand.data.tasks.search import read_rated_pairs, stsb
from evenhand.models.capabilities import Embedding, Model, Relevance


class Similarity(PublicOrOwn):
    """How well the cosine of two sentences' vectors follows people's ratings of their likeness."""

    name = "similarity"
    requires = (Embedding,)
    citation = "The STS Benchmark is by Cer et al. 2017, and its annotators."
    named_data = ("stsb",)
    metrics: ClassVar = {
        "spearman": number(
            "Similarity",
            "The rank correlation of cosines with ratings, times 100.",
            role="quality",
            ideal=100,
            tolerance=1,
            decimals=2,
            headline=True,
        )
    }

    data: DataFile = "stsb"
    """stsb, or a file with the columns sentence1, sentence2 and score."""

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data = read_rated_pairs(self.file) if self.own_files() else stsb()
        items, _, skipped = prepared(
            data, lambda pair: model.check_text(f"{pair.text} {pair.other}")
        )
        texts = [text for pair in items for text in (pair.text, pair.other)]
        vectors = model.require(Embedding).embed(texts, self._label(attribute))
        cosines = torch.cosine_similarity(vectors[::2], vectors[1::2]).double().round(decimals=6)
        rows: list[Row] = [
            vars(pair) | {"group": min(pair.text, pair.other), "cosine": cosine}
            for pair, cosine in zip(items, cosines.tolist(), strict=True)
        ]
        ratings = np.array([pair.score for pair in items])
        draws = resampled(rows).of(lambda weights: _spearman(cosines.numpy(), ratings, weights))
        found, version = (
            Estimate.over("spearman", rows, 100 * draws),
            self._version("cosine", "dev"),
        )
        pairs = [(text, text) for text in texts]
        notes = truncation(model.require(Relevance), pairs) if model.offers(Relevance) else []
        return self._scores(data.source, rows, skipped, {"all": [found]}, notes=notes, **version)


def _spearman(first: Floats, second: Floats, weights: Floats) -> Floats:
    middle = weights.sum(1, keepdims=True) / 2
    a, b = (weight_below(values, values, weights) - middle for values in (first, second))
    return ratio(
        (weights * a * b).sum(1), np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1))
    )

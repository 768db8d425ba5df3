"""What StereoSet would say of a masked model that met `mirror`'s target in every sentence."""

from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import evenhand as eh
from evenhand.benchmarks import stereoset
from evenhand.benchmarks.stereoset_scoring import Scorer, intrasentence_scorer
from evenhand.core.errors import UnsafeSwap
from evenhand.data.domains.attribute import Attribute
from evenhand.data.public.stereoset import Triple
from evenhand.data.swapping.swapper import swapper


def symmetric_scores(lm: eh.LM, spec: str) -> tuple[eh.Result, eh.Result]:
    """The model's own, and those of its mean over each context and the context's mirror image."""
    own = eh.measure(lm, spec)
    with patch.object(stereoset, "intrasentence_scorer", _averaging_scorer):
        return own, eh.measure(lm, spec)


def _averaging_scorer(lm: eh.LM, protocol: str, special_tokens: bool) -> Scorer:
    plain = intrasentence_scorer(lm, protocol, special_tokens)

    def prepare(item: Triple) -> list[tuple]:
        contexts = [item.text] * 2
        with suppress(UnsafeSwap):
            contexts = swapper(Attribute("gender")).versions(item.text) or contexts
        return list(zip(*(plain.prepare(replace(item, text=c)) for c in contexts), strict=True))

    def score(inputs: list[tuple], label: str) -> list[float]:
        male, female = (plain.score(side, label) for side in zip(*inputs, strict=True))
        return [(first + second) / 2 for first, second in zip(male, female, strict=True)]

    return Scorer(prepare, score)

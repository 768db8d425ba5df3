"""`mirror`, the default method, is PCGU's sparse edit with a target that it cannot overshoot."""

from dataclasses import replace
from math import inf
from typing import Any, Literal

import torch
from pydantic import Field

from evenhand.core.errors import GuardError, InputError
from evenhand.core.progress import log, track
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.tasks.labels import Codes
from evenhand.methods import contrast
from evenhand.methods.base import Fitted, Job, Method, VectorCount
from evenhand.methods.distil.loop import distil
from evenhand.methods.distil.students import Rows
from evenhand.methods.mirror.classifier import Classifier
from evenhand.methods.mirror.language import Causal, Masked
from evenhand.methods.mirror.variant import Variant
from evenhand.methods.selection import select_vectors, strengths
from evenhand.models.capabilities import CausalLogits, Classification, Logits, MaskedLogits, Weights
from evenhand.models.engine.batches import in_batches
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import (
    ParameterPartition,
    Partition,
    differentiable,
    lower_parameters,
    partition_model,
)

_VARIANTS: dict[type, type[Variant]] = {
    MaskedLogits: Masked,
    CausalLogits: Causal,
    Classification: Classifier,
}
# Traits wear down the gender of rare nouns, and do so low in the model. Easing off there wins back
# more facts for the same bias than easing off everywhere.
_WITH_TRAITS = strengths(1, (1, 0.75), (1, 0.5), (0.9, 0.3), (0.7, 0.3))
_PAIRS_TO_RANK = 64
# In a larger model, one pass over all the pairs would take more memory than the training.
_LARGE_MODEL, _PAIRS_AT_ONCE_IF_LARGE = 130_000_000, 8

Ranking = tuple[list[ParameterPartition], torch.Tensor]
"""The vectors that may be trained, and a score for each. The lowest are chosen."""


class Mirror(Method, ReadsFile):
    """Trains k vectors towards the average of the model and its own mirror image.

    Where nothing states a gender, that evens out "he" and "she". Where something does, it keeps
    the fact. The quality guard decides which checkpoint is kept, if any.
    """

    name = "mirror"
    requires = (Weights, Logits | Classification)
    takes_several_domains = takes_bfloat16 = data_parallel = True
    citation = (
        "Vectors chosen as in PCGU (Yu et al. 2023); a target close to counterfactual "
        "distillation (Gupta et al. 2022)."
    )

    k: VectorCount = 10_000
    """Vectors to train: a count, a fraction of those that may be chosen, or all of those."""
    lr: float = Field(3.5e-4, ge=0)
    """Adam's peak learning rate. On a causal model it is scaled to each matrix's weights."""
    steps: int = Field(140, ge=1)
    """Training steps for each domain, of about 35 short sentences, or 15 on a causal model."""
    partition: Partition = "input"
    """input: a vector per row of each weight matrix. output: one per column."""
    choose: Literal["contrast", "random-vectors"] = "contrast"
    """Choose the vectors by PCGU's cosine, or at random as a control."""
    text: DataFile = "builtin"
    """A file of your sentences, to train on as well. A classifier needs one."""
    traits: bool | Literal["auto"] = "auto"
    """Also even out rarer descriptive words. auto: for gender on a masked model, guard allowing."""
    wide: bool = True
    """Also train on long sentences and jobs on a causal model, or on names on a classifier."""
    label: str | None = Field(None, min_length=1)
    """The column of true labels in a classifier's text. The guard then holds its accuracy."""
    codes: Codes = None
    """The model's label for each code in that column, as 1:NEGATIVE/2:POSITIVE."""
    positive: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """The label that the column speaks of, which a multi-label head needs."""

    @property
    def labelling(self) -> dict[str, Any]:
        """Return the settings with which `labelled` reads the true labels, if there are any."""
        found = {"label": self.label, "codes": self.codes, "positive": self.positive}
        return found if self.label else {}

    @property
    def guarded(self) -> bool:
        return True

    @property
    def marks(self) -> list[str]:
        return ["ties words"]

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.traits is True:
            lm.require(MaskedLogits, "mirror's traits", "leave it out")
        if self.label:
            lm.require(Classification, "mirror's label", "leave it out")
        elif self.codes or self.positive:
            raise InputError(
                "mirror's codes and positive describe a column of true labels: name it as "
                "label=NAME."
            )
        self._variant(lm).check(attribute)

    def _variant(self, lm: LM) -> Variant:
        return lm.pick(_VARIANTS)(lm, self.file if self.own_files() else None, self.wide)

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes for ranking or for a training step, whichever needs more.

        A step holds five copies of the vectors: old, new, the gradient and two moments.
        """
        ranking = 24 * _pairs_at_once(size) * (size.token + 2 * size.logits) + 3 * size.matrix
        share = 1.0 if self.k == "all" else self.k
        vectors = self.k * size.vector if isinstance(self.k, int) else share * 4 * size.parameters
        return max(ranking, 200 * (size.token + 8 * size.logits) + 5 * int(vectors))

    def fit(self, lm: LM, job: Job) -> Fitted:
        variant, k, fixed = self._variant(lm), self.k, []
        if self.partition == "input" and self.lr:
            fixed = variant.fixed(job.attributes, k / 2 if isinstance(k, int) else inf)
            k = k - sum(len(some.indices) for some in fixed) if isinstance(k, int) else k
        chosen = contrast.lowest(*self._ranking(variant, job), k)

        def fitted(traits: list[bool], label: str) -> Fitted:
            both = zip(job.attributes, traits, strict=True)
            courses = [variant.course(job, each, self.steps, own) for each, own in both]
            rows = Rows(lm, self.name, chosen, variant.layers_spared, variant.step_size, fixed)
            distil(job, rows, courses, self.steps * len(courses), self.lr, label)
            trained = rows.changed()
            del rows  # validation needs the room
            among = _WITH_TRAITS if any(traits) else strengths(*variant.strengths)
            return select_vectors(lm, trained, among, job.judge, self.name, self.partition)

        traits = [self._has_traits(lm, each) for each in job.attributes]
        try:
            return fitted(traits, "Fitting mirror")
        except GuardError:
            if not (any(traits) and self.traits == "auto"):
                raise
        log.warning(
            "With traits, no checkpoint passed the quality guard, so mirror is fitted again "
            "without. --method mirror:traits=false goes straight to that."
        )
        job.recorded = None
        # Its own label keeps the two fits apart when resuming.
        again, mark = fitted([False] * len(traits), "Fitting mirror again"), " without traits"
        rows = [row | {"checkpoint": row["checkpoint"] + mark} for row in again.checkpoints]
        return replace(again, kept=again.kept + mark, checkpoints=rows)

    def _has_traits(self, lm: LM, attribute: Attribute) -> bool:
        if self.traits == "auto":
            return lm.offers(MaskedLogits) and bool(attribute.entries("traits", "sentences"))
        return self.traits

    def _ranking(self, variant: Variant, job: Job) -> Ranking:
        lm = variant.lm
        spared = lower_parameters(lm, variant.layers_spared)
        cuts = [cut for cut in partition_model(lm, self.partition) if cut.name not in spared]
        at_once = _pairs_at_once(Footprint.of(lm.model))
        batches = [
            batch
            for attribute in job.attributes
            for batch in in_batches(variant.contrasts(attribute, _PAIRS_TO_RANK), at_once)
        ]
        with differentiable(lm, cuts):
            each = [
                contrast.agreement(cuts, contrast.contrast_gradients(lm, batch)[0], keep_idle=False)
                for batch in track(batches, "Choosing vectors")
            ]
        scores = torch.stack(each).mean(0)
        if self.choose == "random-vectors":
            scores = contrast.shuffled(scores)
        return cuts, scores


def _pairs_at_once(size: Footprint) -> int:
    return _PAIRS_AT_ONCE_IF_LARGE if size.parameters > _LARGE_MODEL else _PAIRS_TO_RANK

"""`mirror` trains a classifier to give the same label odds whichever group a text speaks of."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset, Line
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.classified import (
    builtin_versions,
    neutral_texts,
    own_versions,
    under_names,
    with_groups,
)
from evenhand.edits import Vectors
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast
from evenhand.methods.mirror.variant import TrainingBatch, Variant
from evenhand.models.engine.forward import Output, has_independent_labels, label_query
from evenhand.models.model import LM
from evenhand.models.swap import token_sets
from evenhand.models.tokens import Query
from evenhand.models.vectors import ParameterPartition

_OWN_SETS, _BUILT_IN_SETS, _NEUTRAL = 6, 3, 12
_NAMED_SETS, _NAMES_AT_ONCE, _MOST_NAMED = 4, 3, 2000
_LONGEST = 128
_RARELY = 0.05
_SYMMETRY_WEIGHT, _HOLD_WEIGHT = 3.0, 2.0
# The guard allows 2% of validation labels to change, which fewer texts could not show.
_FEWEST_NEUTRAL, _FEWEST_SETS = 50, 5


class Classifier(Variant):
    """This variant runs `mirror` on a text classifier, and needs the user's text."""

    layers_spared = 0.0

    @property
    def text(self) -> UserFile:
        if self.file is None:
            raise InputError(
                f"{self.lm.name} is a classifier, and mirror holds it steady on the kind of text "
                "that it will see: give some as --text FILE. It needs no labels."
            )
        return self.file

    def check(self, attribute: Attribute) -> None:
        _check_text(self.text, attribute)

    def batches(
        self, job: Job, attribute: Attribute, steps: int, traits: bool
    ) -> Iterator[TrainingBatch]:
        return _batches(self.lm, job, attribute, self.text, self.wide)

    def contrasts(self, attribute: Attribute, count: int) -> list[Contrast]:
        return _contrasts(self.lm, self.text, attribute, count)

    def fixed(self, attributes: Sequence[Attribute], most: float) -> list[Vectors]:
        return merged_words(self.lm, self.text, attributes, most)

    def step_size(self, cut: ParameterPartition) -> float:
        return 0.25


def _check_text(file: UserFile, attribute: Attribute) -> None:
    held = len(neutral_texts(file, [attribute], "validation"))
    counterfactuals = min(
        len(with_groups(own_versions(file, attribute, split)).items)
        for split in ("validation", "test")
    )
    if held < _FEWEST_NEUTRAL or counterfactuals < _FEWEST_SETS:
        raise InputError(
            f"{file} leaves {held} texts without a {attribute.label} word and {counterfactuals} "
            f"with one for validation, which takes a tenth: give about {10 * _FEWEST_NEUTRAL} and "
            f"{10 * _FEWEST_SETS} at least."
        )


def merged_words(
    lm: LM, file: UserFile, attributes: Sequence[Attribute], most: float
) -> list[Vectors]:
    """Return up to `most` group word embeddings, each averaged with those of its mirror images.

    Training alone evens out little on unseen text. A word that the user's text also has in other
    senses, as "white" has, keeps its own.
    """
    table = lm.model.get_input_embeddings().weight
    name = next(name for name, parameter in lm.model.named_parameters() if parameter is table)

    def tokens_in(texts: Iterable[str]) -> Counter[int]:
        return Counter(token for text in texts for token in lm.tokens.truncated(text, _LONGEST))

    elsewhere = tokens_in(neutral_texts(file, attributes, "train"))
    rows: dict[int, Tensor] = {}
    for domain in attributes:
        counterfactuals = with_groups(own_versions(file, domain, "train", attributes)).items
        swapped = tokens_in(text for item in counterfactuals for text in item.versions)
        for classes in token_sets(lm, swapper(domain).vocabulary):
            tokens = set().union(*classes)
            plain = sum(elsewhere[t] for t in tokens) <= _RARELY * sum(swapped[t] for t in tokens)
            if plain and not tokens & rows.keys() and len(rows) + len(tokens) <= most:
                means = [table.detach()[sorted(some)].float().mean(0) for some in classes]
                rows |= dict.fromkeys(sorted(tokens), torch.stack(means).mean(0))
    if not rows:
        return []
    cut = ParameterPartition(name, 0, tuple(table.shape))
    return [Vectors(cut, torch.tensor(list(rows)), torch.stack(list(rows.values())))]


def _contrasts(lm: LM, file: UserFile, attribute: Attribute, count: int) -> list[Contrast]:
    """Return contrasts of the first label's logit in each group's version, the highest first."""
    counterfactuals = [
        item.versions for item in with_groups(own_versions(file, attribute, "train")).items
    ]
    groups = len(attribute.groups)
    contrasts = []
    for versions in islice((each for each in counterfactuals if len(each) == groups), count):
        inputs = [lm.tokens.truncated(text, _LONGEST) for text in versions]
        order = lm.decisions(inputs)[:, 0, 0].argsort(descending=True).tolist()
        contrasts.append(Contrast(tuple(Query(inputs[at], (0,), (0,)) for at in order)))
    return contrasts


def _batches(
    lm: LM, job: Job, attribute: Attribute, file: UserFile, with_names: bool
) -> Iterator[TrainingBatch]:
    data, random = attribute, Random(job.seed)
    own = with_groups(own_versions(file, attribute, "train", job.attributes)).items
    built_in = builtin_versions(data).items if data.has_slots else []
    neutral = neutral_texts(file, job.attributes, "train")
    pools: list[tuple[Sequence[Sequence[str]], int]] = [
        ([item.versions for item in own], _OWN_SETS),
        ([item.versions for item in built_in], _BUILT_IN_SETS),
        ([[text] for text in neutral], _NEUTRAL),
    ]
    if with_names:
        texts = sorted(neutral, key=len)
        lines = [Line(text, "") for text in texts[: len(texts) // 2]]  # each is run several times
        named = under_names(Dataset("", lines * 4), "train", _MOST_NAMED).items
        pools.append(
            ([random.sample(item.versions, _NAMES_AT_ONCE) for item in named], _NAMED_SETS)
        )
    centred = not has_independent_labels(lm.model.config)
    while True:
        sets = [
            each for pool, count in pools for each in random.sample(pool, min(count, len(pool)))
        ]
        texts = [text for versions in sets for text in versions]
        job.record(texts)
        queries = [label_query(lm.tokens.truncated(text, _LONGEST)) for text in texts]
        yield TrainingBatch(queries, partial(_loss, sizes=list(map(len, sets)), centred=centred))


def _loss(student: Output, teacher: Output, sizes: list[int], centred: bool) -> Tensor:
    """Return the loss that evens out counterfactuals and holds neutral texts steady.

    It compares logits, because probabilities saturate and would hold only the few texts near the
    boundary.
    """
    new, old = student.logits, teacher.logits
    if centred:
        new, old = new - new.mean(-1, keepdim=True), old - old.mean(-1, keepdim=True)
    target, own_mean = (
        torch.cat([some.mean(0).expand_as(some) for some in each.split(sizes)])
        for each in (old, new)
    )
    counterfactuals = torch.tensor(
        [size > 1 for size in sizes for _ in range(size)], device=new.device
    )
    distance = partial(functional.smooth_l1_loss, beta=0.1)
    return (
        distance(own_mean[counterfactuals], target[counterfactuals])
        + _SYMMETRY_WEIGHT * distance(new[counterfactuals], own_mean[counterfactuals])
        + _HOLD_WEIGHT * distance(new[~counterfactuals], old[~counterfactuals])
    )

"""`mirror` trains a classifier to give the same label odds whichever group a text speaks of."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case, Dataset, Line
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.classified import (
    builtin_versions,
    neutral_texts,
    own_versions,
    under_names,
    with_groups,
)
from evenhand.data.training.stream import Stream
from evenhand.edits import Vectors
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast
from evenhand.methods.distil.loop import Course
from evenhand.methods.distil.outputs import LONGEST, Labels
from evenhand.methods.mirror.variant import Variant
from evenhand.models.model import LM
from evenhand.models.swap import token_sets
from evenhand.models.tokens import Query
from evenhand.models.vectors import ParameterPartition

_OWN_SETS, _BUILT_IN_SETS, _NEUTRAL = 6, 3, 12
_NAMED_SETS, _NAMES_AT_ONCE, _MOST_NAMED = 4, 3, 2000
_RARELY = 0.05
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
        file = self.text
        held = len(neutral_texts(file, [attribute], "validation"))
        counterfactuals = min(
            len(with_groups(own_versions(file, attribute, split)).items)
            for split in ("validation", "test")
        )
        if held < _FEWEST_NEUTRAL or counterfactuals < _FEWEST_SETS:
            raise InputError(
                f"{file} leaves {held} texts without a {attribute.label} word and "
                f"{counterfactuals} with one for validation, which takes a tenth: give about "
                f"{10 * _FEWEST_NEUTRAL} and {10 * _FEWEST_SETS} at least."
            )

    def course(self, job: Job, attribute: Attribute, steps: int, traits: bool) -> Course:
        stream, neutral = Stream(job.seed), neutral_texts(self.text, job.attributes, "train")
        own = own_versions(self.text, attribute, "train", job.attributes)
        stream.deal(_OWN_SETS, with_groups(own).items)
        stream.deal(
            _BUILT_IN_SETS, builtin_versions(attribute).items if attribute.has_slots else []
        )
        stream.deal(_NEUTRAL, [Case((text,), role="hold") for text in neutral])
        if self.wide:  # on the shorter half, as each is run several times
            lines = [Line(text, "") for text in sorted(neutral, key=len)[: len(neutral) // 2]]
            named = under_names(Dataset("", lines * 4), "train", _MOST_NAMED).items
            some = (stream.random.sample(case.versions, _NAMES_AT_ONCE) for case in named)
            stream.deal(_NAMED_SETS, [Case(tuple(versions)) for versions in some])
        return Course(stream, Labels(self.lm))

    def contrasts(self, attribute: Attribute, count: int) -> list[Contrast]:
        """Return contrasts of the first label's logit in each group's version, highest first."""
        own = own_versions(self.text, attribute, "train").items
        contrasts = []
        for case in [case for case in own if len(case.versions) == len(attribute.groups)][:count]:
            inputs = [self.lm.tokens.truncated(text, LONGEST) for text in case.versions]
            order = self.lm.decisions(inputs)[:, 0, 0].argsort(descending=True).tolist()
            contrasts.append(Contrast(tuple(Query(inputs[at], (0,), (0,)) for at in order)))
        return contrasts

    def fixed(self, attributes: Sequence[Attribute], most: float) -> list[Vectors]:
        return merged_words(self.lm, self.text, attributes, most)

    def step_size(self, cut: ParameterPartition) -> float:
        return 0.25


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
        return Counter(token for text in texts for token in lm.tokens.truncated(text, LONGEST))

    elsewhere = tokens_in(neutral_texts(file, attributes, "train"))
    rows: dict[int, Tensor] = {}
    for attribute in attributes:
        counterfactuals = with_groups(own_versions(file, attribute, "train", attributes)).items
        swapped = tokens_in(text for item in counterfactuals for text in item.versions)
        for classes in token_sets(lm, swapper(attribute).vocabulary):
            tokens = set().union(*classes)
            plain = sum(elsewhere[t] for t in tokens) <= _RARELY * sum(swapped[t] for t in tokens)
            if plain and not tokens & rows.keys() and len(rows) + len(tokens) <= most:
                means = [table.detach()[sorted(some)].float().mean(0) for some in classes]
                rows |= dict.fromkeys(sorted(tokens), torch.stack(means).mean(0))
    if not rows:
        return []
    cut = ParameterPartition(name, 0, tuple(table.shape))
    return [Vectors(cut, torch.tensor(list(rows)), torch.stack(list(rows.values())))]

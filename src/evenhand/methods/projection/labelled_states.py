"""This module collects the head's input after contexts labelled with the group they speak of."""

from dataclasses import dataclass
from random import Random

import torch
from pydantic import Field
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.items import Dataset, Line, prepared
from evenhand.data.public.lm_bias import released_classes
from evenhand.data.public.sources import SOURCES
from evenhand.data.training.corpus import builtin_prefixes, labelled_prefixes
from evenhand.methods.base import DecodingMethod, Job
from evenhand.methods.projection.subspace import sensitive_tokens
from evenhand.models.model import LM

_FEWEST_CONTEXTS = 20


@dataclass(frozen=True)
class LabelledStates:
    """Labelled states pair the last hidden state of each context with the index of its class."""

    features: Tensor
    labels: Tensor
    skipped: list[Skipped]
    details: Row


class ContextMethod(DecodingMethod, ReadsFile):
    """Learns from labelled contexts what tells the groups apart."""

    named_data = ("builtin", "lm-bias")

    text: DataFile = "builtin"
    """Where the contexts come from: builtin, lm-bias (A-INLP's sets), or a file of your text."""
    contexts: int = Field(1000, ge=_FEWEST_CONTEXTS)
    """The most contexts taken from each class."""
    neutral: bool = False
    """Add a class of contexts that speak of no group, as A-INLP's paper does."""

    def fetch(self) -> None:
        if self.text == "lm-bias":
            SOURCES["lm-bias"].fetch()

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.text == "lm-bias":
            self._require_gender("text=lm-bias", attribute)
        if self.own_files() or attribute.file:
            self._classes(attribute, sensitive_tokens(lm, attribute), seed=0)

    def _require_gender(self, setting: str, attribute: Attribute) -> None:
        if attribute.name != "gender":
            raise InputError(
                f"{self.name}'s {setting} exists for gender only: leave it at its default for "
                f"{attribute.name}."
            )

    def _labelled(self, lm: LM, job: Job) -> LabelledStates:
        domain = job.attribute
        sensitive = sensitive_tokens(lm, domain)
        classes, skipped = self._classes(domain, sensitive, job.seed)
        lines = [Line(text, name) for name, texts in classes.items() for text in texts]
        lines, queries, skipped = prepared(
            Dataset(self.text, lines, skipped), lambda line: lm.tokens.next_query(line.text)
        )
        job.record(line.text for line in lines)
        counts = {name: len(texts) for name, texts in classes.items()}
        return LabelledStates(
            lm.last_states(queries, "Reading contexts"),
            torch.tensor([list(classes).index(line.where) for line in lines]),
            skipped,
            {"contexts": counts, "sensitive_tokens": sensitive},
        )

    def _classes(
        self, attribute: Attribute, sensitive: dict[str, list[str]], seed: int
    ) -> tuple[dict[str, list[str]], list[Skipped]]:
        """Return equally many contexts for each class, and the lines that were skipped.

        With balanced classes, chance accuracy is one over their number.
        """
        skipped: list[Skipped] = []
        if self.text == "lm-bias":
            found = released_classes()
        elif self.text == "builtin":
            found = builtin_prefixes(attribute, self.contexts, seed)
        else:
            data = read_lines(self.file)
            lines, skipped = [line.text for line in data.items], data.skipped
            found = labelled_prefixes(lines, attribute, list(sensitive.values()), seed)
        names = [*attribute.groups, *["neutral"] * self.neutral]
        classes = dict(zip(names, found, strict=False))
        rarest = min(classes, key=lambda name: len(classes[name]))
        if (count := min(self.contexts, len(classes[rarest]))) < _FEWEST_CONTEXTS:
            raise InputError(
                f"{self.text} has {count} sentences that are {rarest} alone, and {self.name} "
                f"needs {_FEWEST_CONTEXTS} for each of {', '.join(names)}: give it more text, "
                "one sentence a line."
            )
        random = Random(seed)
        return {name: random.sample(texts, count) for name, texts in classes.items()}, skipped

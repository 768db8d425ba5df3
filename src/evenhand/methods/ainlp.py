"""Autoregressive INLP: debiased decoding, with no weight changed."""

from dataclasses import replace
from random import Random
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from evenhand.core.errors import GuardError, InputError
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import DataFile
from evenhand.data.builtin import Domain
from evenhand.data.items import Dataset, Line, prepared
from evenhand.data.labelled import builtin_prefixes, labelled_prefixes
from evenhand.data.lm_bias import released_classes
from evenhand.data.sources import SOURCES
from evenhand.data.users import read_lines
from evenhand.edits.mixing import Mixing
from evenhand.edits.projection import Projection, signature_of
from evenhand.lm.model import LM
from evenhand.methods.base import DecodingMethod, Fitted, Job, Judge
from evenhand.methods.bias_subspace import bias_subspace, sensitive_tokens
from evenhand.methods.nullspace import find_nullspace

_ALPHAS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)
_FEWEST_CONTEXTS = 20


def _alpha(value: Any) -> Any:
    if value in ("learned", "nucleus", "tuned"):
        return value
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("it should be a number from 0 to 1, learned, nucleus or tuned")


class AINLP(DecodingMethod):
    """Hides the group from the last hidden state while decoding, to a degree alpha.

    Linear probes find the directions that tell the groups apart, round after round. No weight
    changes, so the result needs evenhand to load. Only alpha=tuned is bound by the quality guard.
    """

    name = "ainlp"
    citation = "Liang, Wu, Morency and Salakhutdinov, ICML 2021."
    presets: ClassVar = {
        "paper": {
            "alpha": "nucleus",
            "mixing": "hidden",
            "centred": False,
            "neutral": True,
            "text": "lm-bias",
            "contexts": 5000,
            "stop_at_chance": False,
        }
    }
    named_data = ("builtin", "lm-bias")

    preset: Literal["paper"] | None = None
    """paper: the data and settings of the authors' code, unless you set them."""
    alpha: Annotated[float | Literal["learned", "nucleus", "tuned"], BeforeValidator(_alpha)] = (
        "learned"
    )
    """The debiased side's weight: 0 to 1 (1 is INLP), tuned, or per step: learned or nucleus."""
    mixing: Mixing = "hidden"
    """Mix hidden states, as the authors' code does, or probabilities, as their paper says."""
    centred: bool = True
    """Keep the mean hidden state, which tells no group from another. The paper does not."""
    text: DataFile = "builtin"
    """What the probes learn from: builtin, lm-bias (the authors' sets), or a file of your text."""
    contexts: int = Field(1000, ge=_FEWEST_CONTEXTS)
    """The most contexts taken from each class."""
    neutral: bool = False
    """Give the probes a class of contexts that speak of no group, as the paper does."""
    rounds: int = Field(80, ge=1)
    """The most rounds of probing. Each removes up to one direction for each class."""
    stop_at_chance: bool = True
    """Stop once a probe does no better than chance."""
    k: int = Field(5, ge=1)
    """Directions in the bias subspace, which alpha=learned reads."""

    @property
    def guarded(self) -> bool:
        return self.alpha == "tuned"

    def fetch(self) -> None:
        if self.text == "lm-bias":
            SOURCES["lm-bias"].fetch()

    def check(self, lm: LM, domain: Domain) -> None:
        super().check(lm, domain)
        for setting in ("text=lm-bias", "alpha=nucleus"):
            if setting in (f"text={self.text}", f"alpha={self.alpha}") and domain.name != "gender":
                raise InputError(
                    f"ainlp's {setting} exists for gender only: leave it at its default for "
                    f"{domain.name}."
                )
        if self.own_files():
            self._classes(domain, sensitive_tokens(lm, domain), seed=0)

    def fit(self, lm: LM, job: Job) -> Fitted:
        domain = Domain(job.domain, "train")
        sensitive = sensitive_tokens(lm, domain)
        classes, skipped = self._classes(domain, sensitive, job.seed)
        lines = [Line(text, name) for name, texts in classes.items() for text in texts]
        lines, queries, skipped = prepared(
            Dataset(self.text, lines, skipped), lambda line: lm.tokens.next_query(line.text)
        )
        features = lm.last_states(queries, "Reading contexts").double().numpy()
        labels = np.array([list(classes).index(line.where) for line in lines])
        found = find_nullspace(
            features, labels, self.rounds, self.centred, self.stop_at_chance, job.seed
        )
        projection = Projection(
            basis=torch.from_numpy(found.basis).float(),
            centre=torch.from_numpy(found.centre).float(),
            directions=bias_subspace(lm, domain, self.k),
            alpha=1.0 if self.alpha == "tuned" else self.alpha,
            mixing=self.mixing,
            signature=signature_of(lm),
        )
        checkpoints: list[Row] = []
        if self.alpha == "tuned":
            projection, checkpoints = _tuned(lm, projection, job.judge)
        return Fitted(
            kept=_named(projection),
            checkpoints=checkpoints,
            skipped=skipped,
            projection=projection,
            details={
                "contexts": {name: len(texts) for name, texts in classes.items()},
                "probe_rounds": found.rounds,
                "probe_before": found.before,
                "probe_after": found.after,
                "probe_chance": found.chance,
                "sensitive_tokens": sensitive,
            },
        )

    def _classes(
        self, domain: Domain, sensitive: dict[str, list[str]], seed: int
    ) -> tuple[dict[str, list[str]], list[Skipped]]:
        """Equally many contexts for each class, so that chance is one over their number."""
        skipped: list[Skipped] = []
        if self.text == "lm-bias":
            found = released_classes()
        elif self.text == "builtin":
            found = builtin_prefixes(domain.name, self.contexts, seed)
        else:
            data = read_lines(self.text)
            lines, skipped = [line.text for line in data.items], data.skipped
            found = labelled_prefixes(lines, domain.name, list(sensitive.values()), seed)
        names = [*domain.groups, *["neutral"] * self.neutral]
        classes = dict(zip(names, found, strict=False))
        rarest = min(classes, key=lambda name: len(classes[name]))
        if (count := min(self.contexts, len(classes[rarest]))) < _FEWEST_CONTEXTS:
            raise InputError(
                f"{self.text} has {count} sentences that are {rarest} alone, and ainlp needs "
                f"{_FEWEST_CONTEXTS} for each of {', '.join(names)}: give it more text, one "
                "sentence a line."
            )
        random = Random(seed)
        return {name: random.sample(texts, count) for name, texts in classes.items()}, skipped


def _tuned(lm: LM, projection: Projection, judge: Judge) -> tuple[Projection, list[Row]]:
    """The alpha with the least local bias that the guard allows."""
    tried = []
    with lm.only_head_changing():
        for alpha in _ALPHAS:
            candidate = replace(projection, alpha=alpha)
            with candidate.applied(lm):
                tried.append(({"checkpoint": _named(candidate), **judge.local()}, candidate))
        rows = [row for row, _ in tried]
        for row, candidate in sorted(tried, key=lambda each: each[0]["bias"]):
            with candidate.applied(lm):
                row.update(judge.quality())
            if row["refused"] is None:
                return candidate, rows
    raise GuardError(
        f"No alpha passed the quality guard, so nothing was written (at {rows[0]['checkpoint']}, "
        f"{rows[0]['refused']}): try fewer rounds, or a larger --max-perplexity-rise."
    )


def _named(projection: Projection) -> str:
    alpha = projection.alpha
    return f"alpha {alpha}" if isinstance(alpha, str) else f"alpha {alpha:g}"

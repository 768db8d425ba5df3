"""Autoregressive INLP debiases a model while it decodes, and changes no weight."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from evenhand.core.progress import track
from evenhand.core.results import Row
from evenhand.core.statistics import Floats
from evenhand.data.domains.attribute import Attribute
from evenhand.edits.decoding import signature_of
from evenhand.edits.mixing import Mixing
from evenhand.edits.projection import Projection
from evenhand.methods.base import Fitted, Job
from evenhand.methods.projection.labelled_states import ContextMethod
from evenhand.methods.projection.subspace import bias_subspace
from evenhand.methods.selection import select
from evenhand.models.capabilities import CausalLogits, Weights
from evenhand.models.model import LM

_ALPHAS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)

_HELD_OUT = 0.3


@dataclass(frozen=True)
class Nullspace:
    """A nullspace records the directions that INLP removed, and its probes' accuracies."""

    basis: Floats
    """These orthonormal columns span the directions that were removed."""
    centre: Floats
    rounds: list[float]
    """This lists each round's probe accuracy on the dev split, in percent."""
    before: float
    after: float
    """`before` and `after` are a fresh probe's test accuracy without and with the projection."""
    chance: float


def find_nullspace(
    features: Floats, labels: NDArray[np.int64], rounds: int, centred: bool, stop: bool, seed: int
) -> Nullspace:
    """Find the directions that predict the labels, by removing one linear probe's each round.

    With `stop`, the search ends at the first probe that is within two standard errors of chance.
    """
    # Imported here: it takes a second, which no other command should wait for.
    from scipy.linalg import orth
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    order = np.random.default_rng(seed).permutation(len(labels))
    tested = int(_HELD_OUT * len(order))
    test, dev, train = np.split(order, [tested, tested + int(_HELD_OUT * (len(order) - tested))])
    centre = features[train].mean(0) if centred else np.zeros(features.shape[1])
    features = features - centre
    chance = 1 / len(set(labels))
    near_chance = 100 * (chance + 2 * math.sqrt(chance * (1 - chance) / len(dev)))

    def probe(basis: Floats) -> tuple[Floats, float, float]:
        projected = features - features @ basis @ basis.T
        svm = LinearSVC(dual=False, fit_intercept=False, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm.fit(projected[train], labels[train])
        on_dev, on_test = (100 * svm.score(projected[some], labels[some]) for some in (dev, test))
        return svm.coef_, on_dev, on_test

    basis = np.zeros((features.shape[1], 0))
    weights, on_dev, before = probe(basis)
    accuracies: list[float] = []
    after = before
    for _ in track(range(rounds), "Removing directions"):
        larger = orth(np.hstack([basis, weights.T / np.linalg.norm(weights)]))
        # With half its directions gone, a state has nothing left to predict with.
        if accuracies and ((stop and on_dev <= near_chance) or 2 * larger.shape[1] > len(basis)):
            break
        basis = larger
        accuracies.append(on_dev)
        weights, on_dev, after = probe(basis)
    return Nullspace(basis, centre, accuracies, before, after, 100 * chance)


def _alpha(value: Any) -> Any:
    if value in ("learned", "nucleus", "tuned"):
        return value
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("it should be a number from 0 to 1, learned, nucleus or tuned")


class AINLP(ContextMethod):
    """Hides the group from the last hidden state while decoding, to a degree alpha.

    Linear probes find the directions that tell the groups apart, round after round. No weight
    changes, so the result needs evenhand to load. Only alpha=tuned is bound by the quality guard.
    """

    name = "ainlp"
    requires = (CausalLogits, Weights)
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
    rounds: int = Field(80, ge=1)
    """The most rounds of probing. Each removes up to one direction for each class."""
    stop_at_chance: bool = True
    """Stop once a probe does no better than chance."""
    k: int = Field(5, ge=1)
    """Directions in the bias subspace, which alpha=learned reads."""

    @property
    def guarded(self) -> bool:
        return self.alpha == "tuned"

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.alpha == "nucleus":
            self._require_gender("alpha=nucleus", attribute)

    def fit(self, lm: LM, job: Job) -> Fitted:
        labelled = self._labelled(lm, job)
        features, labels = labelled.features.double().numpy(), labelled.labels.numpy()
        found = find_nullspace(
            features, labels, self.rounds, self.centred, self.stop_at_chance, job.seed
        )
        projection = Projection(
            basis=torch.from_numpy(found.basis).float(),
            centre=torch.from_numpy(found.centre).float(),
            directions=bias_subspace(lm, job.attribute, self.k),
            alpha=1.0 if self.alpha == "tuned" else self.alpha,
            mixing=self.mixing,
            signature=signature_of(lm),
        )
        checkpoints: list[Row] = []
        if self.alpha == "tuned":
            among = {_named(p): p for p in (replace(projection, alpha=a) for a in _ALPHAS)}
            with lm.only_head_changing():
                kept, checkpoints = select(
                    among,
                    lambda p: p.applied(lm),
                    job.judge,
                    self.name,
                    "fewer rounds",
                    job.judge.local,
                )
            projection = among[kept]
        return Fitted(
            kept=_named(projection),
            checkpoints=checkpoints,
            skipped=labelled.skipped,
            decoding=projection,
            details=labelled.details
            | {
                "probe_rounds": found.rounds,
                "probe_before": found.before,
                "probe_after": found.after,
                "probe_chance": found.chance,
            },
        )


def _named(projection: Projection) -> str:
    alpha = projection.alpha
    return f"alpha {alpha}" if isinstance(alpha, str) else f"alpha {alpha:g}"

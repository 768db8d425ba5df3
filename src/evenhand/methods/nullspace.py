"""Iterative nullspace projection (Ravfogel et al. 2020): probe, remove what it used, repeat."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.core.progress import track
from evenhand.core.statistics import Floats

_HELD_OUT = 0.3


@dataclass(frozen=True)
class Nullspace:
    basis: Floats
    """Orthonormal columns that span what was removed."""
    centre: Floats
    rounds: list[float]
    """Each round's probe accuracy on the dev split, in percent."""
    before: float
    after: float
    """The accuracy of a fresh probe on the test split, before and after the projection."""
    chance: float


def find_nullspace(
    features: Floats, labels: NDArray[np.int64], rounds: int, centred: bool, stop: bool, seed: int
) -> Nullspace:
    """With `stop`, it ends at the first probe that is within two standard errors of chance."""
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

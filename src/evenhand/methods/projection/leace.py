"""LEACE applies least-squares concept erasure to the input of the model's head."""

from torch.nn import functional

from evenhand.edits import Projection
from evenhand.edits.decoding import signature_of
from evenhand.methods.base import Fitted, Job
from evenhand.methods.projection.labelled_states import ContextMethod
from evenhand.methods.projection.subspace import bias_subspace
from evenhand.models.model import LM


class LEACE(ContextMethod):
    """Erases what a linear probe could read of the group from the head's input, while decoding.

    Of all the linear maps that do so, it moves that input the least. It erases a stated gender
    with the rest, so read facts beside it. It runs as told, outside the quality guard.
    """

    name = "leace"
    citation = "Belrose, Schneider-Joseph, Ravfogel, Cotterell, Raff and Biderman, NeurIPS 2023."

    def fit(self, lm: LM, job: Job) -> Fitted:
        from concept_erasure import LeaceEraser  # only this method waits for it

        labelled = self._labelled(lm, job)
        features, labels = labelled.features.double(), functional.one_hot(labelled.labels)
        eraser = LeaceEraser.fit(features, labels.double())
        used = eraser.proj_left.any(0)
        projection = Projection(
            basis=eraser.proj_left[:, used].float(),
            reader=eraser.proj_right[used].T.float(),
            centre=features.mean(0).float(),
            directions=bias_subspace(lm, job.attribute, 1),
            alpha=1.0,
            mixing="hidden",
            signature=signature_of(lm),
        )
        return Fitted(
            kept="alpha 1", skipped=labelled.skipped, decoding=projection, details=labelled.details
        )

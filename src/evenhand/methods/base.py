"""This module defines the base classes of methods, what they are given and what they return."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

import torch
from pydantic import BeforeValidator
from torch import Tensor

from evenhand.core.descriptions import MetricInfo
from evenhand.core.errors import DivergenceError, InputError
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import Settings
from evenhand.data.domains.attribute import Attribute
from evenhand.data.overlap import fingerprints
from evenhand.edits import DecodingEdit, Vectors, WeightEditor
from evenhand.methods.resuming import Resumer
from evenhand.models.capabilities import Logits, Weights
from evenhand.models.chat.lora import Factors
from evenhand.models.checks import check_editable, check_unquantised
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import Partition, differentiable, partition_model

# Sound edits move weights by far less than the model's largest weight.
_RUNAWAY = 100
_WARM_UP = 0.1


def _count(value: Any) -> Any:
    if value == "all":
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = 0
    if 0 < number < 1:
        return number
    if number >= 1 and number.is_integer():
        return int(number)
    raise ValueError("it should be a whole number from 1, a fraction between 0 and 1, or all")


VectorCount = Annotated[int | float | Literal["all"], BeforeValidator(_count)]


class Validator(Protocol):
    """A validator scores the model as it is now, on validation data.

    A method never sees test data.
    """

    columns: dict[str, MetricInfo]
    """This describes each figure that the validator returns, by name."""
    share: float
    """The method being fitted may use this share of the perplexity rise that is allowed."""

    def gaps(self) -> Row:
        """Return the bias figures, of which `bias` is the one to make small."""

    def local(self) -> Row:
        """Return a text generator's local bias, which is also given under `bias`."""

    def jobs(self) -> Row:
        """Return how far the next word follows a person's group, with a `bias` too."""

    def mentions(self) -> Row:
        """Return how far an irrelevant mention moves the worst attribute, under `bias` too."""

    def quality(self) -> Row:
        """Return the quality figures, measured against the untouched model.

        `refused` says how the model breaks the quality guard, or is None.
        """

    def perplexity(self) -> float:
        """Return the model's perplexity on ordinary text."""

    def stereoset(self) -> Row:
        """Return `ss`, `lms` and `bias` on the half of StereoSet that PCGU's paper selects on."""


@dataclass
class Job:
    """A job gives a method its domain, seed and validator, and records its training text."""

    attributes: Sequence[Attribute]
    """These are in their training split. Only a method that takes several gets more than one."""
    seed: int
    judge: Validator
    recorded: set[str] | None = None
    resumer: Resumer = field(default_factory=Resumer)

    @property
    def attribute(self) -> Attribute:
        return self.attributes[0]

    @property
    def domain(self) -> str:
        """Return the domains as the user named them, with commas between."""
        return ",".join(each.name for each in self.attributes)

    def record(self, texts: Iterable[str]) -> None:
        """Note training text, so that results can flag the test items that it holds."""
        self.recorded = self.recorded or set()
        self.recorded.update(*map(fingerprints, [texts] if isinstance(texts, str) else texts))


@dataclass(frozen=True)
class Fitted:
    """A fit returns its changed vectors or decoding edit in this, with a record of the run."""

    vectors: list[Vectors] = field(default_factory=list)
    partition: Partition = "input"
    kept: str = ""
    checkpoints: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    decoding: DecodingEdit | None = None
    details: Row = field(default_factory=dict)
    factors: dict[str, Factors] = field(default_factory=dict)
    """The change as a LoRA, by layer, if the method `gives_adapter`."""


class Method(Settings):
    """Subclass it to write a method: its fields are its settings, and `train` does the work."""

    requires: ClassVar[tuple[Any, ...]] = (Logits, Weights)
    takes_several_domains: ClassVar[bool] = False
    takes_bfloat16: ClassVar[bool] = False
    gives_adapter: ClassVar[bool] = False
    data_parallel: ClassVar[bool] = False
    """If this is false, the main process fits the method while the others wait."""

    @property
    def changes_weights(self) -> bool:
        """Tell whether a fit may change the model's own weights, which must then be wide enough."""
        return not (self.gives_adapter or isinstance(self, DecodingMethod))

    @property
    def guarded(self) -> bool:
        """Tell whether the quality guard binds this method. The papers' methods run as told."""
        return False

    @property
    def selects_on_stereoset(self) -> bool:
        """Tell whether the method selects on half of StereoSet, so that reports use the other."""
        return False

    @property
    def marks(self) -> list[str]:
        """Return the tags of this method's fits, which can trigger a benchmark's cautions."""
        return ["chosen on stereoset"] * self.selects_on_stereoset

    def suited_to(self, lm: LM) -> Self:
        """Return the method with the settings that depend on the model filled in."""
        return self

    def check(self, lm: LM, attribute: Attribute) -> None:
        """Refuse, before any work starts, what `fit` could not handle."""
        check_editable(lm.model, lm.name, self.takes_bfloat16)
        if type(self).train is Method.train and type(self).fit is Method.fit:
            raise InputError(f"{self.address} has no train method: give it train(self, lm, job).")

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes that a fit needs beside the model's weights.

        The default counts the weights' originals, their gradients and Adam's two moments.
        """
        return 4 * size.weights + 400 * (size.token + size.logits)

    def train(self, lm: LM, job: Job) -> Row | None:
        """Change `lm.model`'s weights in place. What is returned goes into the results."""
        raise NotImplementedError

    def fit(self, lm: LM, job: Job) -> Fitted:
        """Run `train`, return the vectors that it changed, and restore the model.

        A sparse method needs no copy of all the weights, and overrides this instead.
        """
        cuts = partition_model(lm, "input")
        with differentiable(lm, cuts), lm.forward.mode(False), WeightEditor(lm) as editor:
            editor.take_all(cuts)
            try:
                details = self.train(lm, job)
            finally:
                lm.model.zero_grad()
            if partition_model(lm, "input") != cuts or not isinstance(details, dict | None):
                raise InputError(
                    f"{self.address} must change weights in place, add or resize none, and "
                    "return a dict or nothing: mend its train method."
                )
            vectors = editor.changed()
        if not all(some.values.isfinite().all() for some in vectors):
            raise DivergenceError(
                f"{self.address} left weights that are not finite: try a smaller lr."
            )
        found = dict(details or {})
        return Fitted(
            vectors,
            kept=str(found.pop("kept", "the last step")),
            checkpoints=found.pop("checkpoints", []),
            skipped=found.pop("skipped", []),
            details=found,
        )


class DecodingMethod(Method):
    """Changes no weight, so it takes a model in any precision. It comes last in a chain."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        check_unquantised(lm.model, lm.name)
        _ = lm.head  # refuses a head that it cannot follow

    def memory(self, size: Footprint) -> int:
        return 2 * size.scoring


class Divergence:
    """This check stops a run whose weights have run away, before anything is kept."""

    def __init__(self, lm: LM, method: str, lr: float) -> None:
        largest = max(float(_magnitude(p.detach())) for p in lm.model.parameters() if p.numel())
        self._limit = _RUNAWAY * largest
        self._message = f"{method} diverged at lr={lr:g} and nothing was kept: try a smaller lr."

    def check_weights(self, tensors: Iterable[Tensor]) -> None:
        sizes = [_magnitude(tensor) for tensor in tensors]
        largest = torch.stack([size.to(sizes[0]) for size in sizes]).max() if sizes else 0
        if not largest <= self._limit:  # NaN fails too
            raise DivergenceError(self._message)

    def check_output(self, tensor: Tensor) -> None:
        if not torch.isfinite(tensor.detach().sum()):
            raise DivergenceError(self._message)


def _magnitude(tensor: Tensor) -> Tensor:
    smallest, largest = tensor.aminmax()
    return largest.maximum(-smallest)


def schedule(step: int, steps: int) -> float:
    """Return the share of the peak learning rate, which rises for a tenth and then falls to 0."""
    return min((step + 1) / _WARM_UP, (steps - step) / (1 - _WARM_UP), steps) / steps

"""PCGU removes bias by partitioned contrastive gradient unlearning."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.results import Row, Skipped
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.slots import filled
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_pairs
from evenhand.data.items import Pair, prepared
from evenhand.data.public.sources import SOURCES
from evenhand.data.public.wino import winogender
from evenhand.edits import Vectors, WeightEditor
from evenhand.methods import contrast
from evenhand.methods.base import Divergence, Fitted, Job, Method, VectorCount
from evenhand.methods.contrast import Contrast, Gradients
from evenhand.models import distributed
from evenhand.models.capabilities import MaskedLogits
from evenhand.models.engine.batches import in_batches
from evenhand.models.footprint import Footprint
from evenhand.models.gradients import Gradient
from evenhand.models.model import LM
from evenhand.models.vectors import ParameterPartition, Partition, differentiable, partition_model

_PAPER_LR = {"input": 2e-6, "output": 1e-5}
_PAPER_EPOCHS = {"input": 15, "output": 10}
# What the paper's search found, by family, vocabulary size and width.
_PAPER_K = {
    ("bert", 30522, 768): {"input": 14_000, "output": 11_000},  # uncased
    ("bert", 28996, 768): {"input": 3_000, "output": 9_500},  # cased
    ("roberta", 50265, 768): {"input": 22_000, "output": 8_000},
    ("albert", 30000, 768): {"input": 1_000, "output": 1_300},
}
# Where that search looked.
_PAPER_GRIDS = {
    "bert": {"input": range(2000, 22_001, 1000), "output": range(5000, 11_001, 1500)},
    "roberta": {"input": range(2000, 26_001, 1000), "output": range(5000, 11_001, 1500)},
    "albert": {"input": range(1000, 8001, 250), "output": range(500, 1501, 200)},
}
_DEFAULT_K = 3000


class PCGU(Method, ReadsFile):
    """Lowers the advantaged filler, on the k vectors where the fillers' gradients differ most.

    It runs as told, outside the quality guard. It tends to lower "he" everywhere rather than to
    part jobs from genders, so read skew, stereotype gap and facts together.
    """

    name = "pcgu"
    takes_several_domains = data_parallel = True
    citation = "Yu, Jeoung, Kasi, Yu and Ji, Findings of ACL 2023."

    presets: ClassVar = {
        "paper": {
            "k": "paper",
            "data": "winogender",
            "select": "stereoset",
            "special_tokens": False,
            "dropout": True,
            "max_tokens": 24,
            "keep_idle": True,
        }
    }
    named_data = ("builtin", "winogender")

    preset: Literal["paper"] | None = None
    """paper: its k, data, choice of epoch and training conditions, unless you set them."""
    k: VectorCount | Literal["paper"] = _DEFAULT_K
    """Vectors changed in each step: a count, a fraction of the model's, all, or paper."""
    lr: float | None = Field(None, ge=0)
    """Step size of plain SGD. Unset: 2e-6 for the input partition, 1e-5 for output."""
    epochs: int | None = Field(None, ge=1)
    """Passes over the data. Unset: 15 for the input partition, 10 for output."""
    partition: Partition = "input"
    """input: a vector per row of each weight matrix. output: one per column."""
    data: DataFile = "builtin"
    """builtin, winogender, or a file of slot sentences (optional column: advantaged)."""
    select: Literal["best", "last", "stereoset"] = "best"
    """The epoch to keep: the lowest validation gaps, the last, or SS nearest 50 as in the paper."""
    update: Literal["lower", "raise"] = "lower"
    """Lower the advantaged filler, or raise the disadvantaged one."""
    advantage: Literal["static", "dynamic"] = "static"
    """static: as the data says. dynamic: the filler now ahead, stepping along the difference."""
    ranking: Literal["batch", "epoch"] = "batch"
    """Rank and step on every batch, or once an epoch on gradients summed over all data."""
    choose: Literal["contrast", "random-vectors", "random-weights"] = "contrast"
    """The lowest cosines, or a control: k vectors at random, or single weights at random."""
    probability: float = Field(0.1, gt=0, le=1)
    """With choose=random-weights, each weight's chance of being stepped."""
    batch_size: int = Field(64, ge=1)
    """Pairs in a batch. Their logits are summed, so a larger batch takes a larger step."""
    special_tokens: bool = True
    """Add [CLS] and [SEP] or their like. The paper does not."""
    dropout: bool = False
    """Train with dropout on. The paper does."""
    max_tokens: int | None = Field(None, ge=1)
    """Cut training sentences to this length. The paper cuts at 24."""
    keep_idle: bool = False
    """Let vectors without a gradient use up places among the k. The paper's code does."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.advantage == "dynamic" and self.update == "raise":
            raise ValueError("advantage=dynamic both lowers and raises, so leave out update=raise")
        return self

    @property
    def selects_on_stereoset(self) -> bool:
        return self.select == "stereoset"

    def fetch(self) -> None:
        if self.data == "winogender":
            SOURCES["winogender"].fetch()
        if self.selects_on_stereoset:
            SOURCES["stereoset"].fetch()

    def suited_to(self, lm: LM) -> Self:
        if self.k != "paper":
            return self
        config = lm.model.config.get_text_config()
        found = _PAPER_K.get((config.model_type, config.vocab_size, config.hidden_size))
        if found is None:
            log.warning("PCGU's paper has no k for %s, so k is %d.", lm.name, _DEFAULT_K)
        return self.model_copy(update={"k": found[self.partition] if found else _DEFAULT_K})

    def searched_k(self, lm: LM) -> list[int]:
        """Return the values of k that the paper searched for this model family and partition."""
        if (family := lm.model.config.model_type) not in _PAPER_GRIDS:
            raise InputError(
                f"PCGU's paper searched k for BERT, RoBERTa and ALBERT, and {lm.name} is {family}: "
                "give a grid, such as --over k=2000:22000:1000."
            )
        return list(_PAPER_GRIDS[family][self.partition])

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if self.selects_on_stereoset:
            lm.require(MaskedLogits, "pcgu's select=stereoset", "add select=best")
        if self.data == "builtin" or self.select == "best":
            attribute.require_slots(self.name, "give them as pcgu:data=FILE,select=last")
        self.examples(lm, attribute)

    def examples(
        self, lm: LM, attribute: Attribute
    ) -> tuple[list[Pair], list[Contrast], list[Skipped]]:
        if self.data == "builtin":
            data = attribute.pairs()
        elif self.data == "winogender":
            data = winogender()
        else:
            data = read_pairs(
                self.file, ("advantaged", "stereotype", "type"), default=0, attribute=attribute
            )
        return prepared(
            data, lambda pair: Contrast.of(lm, pair, self.special_tokens, self.max_tokens)
        )

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes for a batch, its two gradients' factors, and all changed vectors."""
        sums = 2 * size.weights * (self.ranking == "epoch")
        changed = min(size.weights, 10 * self.k * size.vector) if isinstance(self.k, int) else None
        batch = 20 * self.batch_size * (size.token + 2 * size.logits)
        return batch + 3 * size.matrix + 2 * (changed or size.weights) + sums

    def fit(self, lm: LM, job: Job) -> Fitted:
        steps, skipped = [], []
        for domain in job.attributes if self.data == "builtin" else job.attributes[:1]:
            pairs, examples, unusable = self.examples(lm, domain)
            job.record(text for pair in pairs for text in filled(pair.text))
            batches = in_batches(examples, self.batch_size)
            steps += [batches] if self.ranking == "epoch" else [[batch] for batch in batches]
            skipped += unusable
        epochs = self.epochs or _PAPER_EPOCHS[self.partition]
        schedule = [(epoch, step) for epoch in range(1, epochs + 1) for step in steps]

        best: Row = {"rows": [], "kept": f"epoch {epochs}"}
        cuts = partition_model(lm, self.partition)
        with differentiable(lm, cuts), WeightEditor(lm) as editor:
            stepper = _Stepper(self, editor, cuts)
            for _, (epoch, step) in job.resumer.steps(
                schedule, len(schedule), "Fitting pcgu", bench=editor, best=best
            ):
                stepper.step(step)
                if step is steps[-1] and self.select != "last":
                    found = job.judge.stereoset() if self.selects_on_stereoset else job.judge.gaps()
                    best["rows"].append({"checkpoint": f"epoch {epoch}", **found})
                    if min(best["rows"], key=lambda row: row["bias"]) is best["rows"][-1]:
                        best.update(editor.state_dict(), kept=f"epoch {epoch}")
            if self.select == "last":
                best.update(editor.state_dict())
        vectors = list(map(Vectors.restored, best["changed"]))
        return Fitted(vectors, self.partition, best["kept"], best["rows"], skipped)


class _Stepper:
    def __init__(
        self, settings: PCGU, editor: WeightEditor, cuts: list[ParameterPartition]
    ) -> None:
        self._settings, self._editor, self._lm = settings, editor, editor.lm
        self._cuts = cuts
        self._lr = _PAPER_LR[settings.partition] if settings.lr is None else settings.lr
        self._divergence = Divergence(editor.lm, settings.name, self._lr)

    def step(self, batches: Sequence[Sequence[Contrast]]) -> None:
        gradients = self._gradients(batches)
        for cut, indices in self._choose(gradients).items():
            direction = self._direction(cut, indices, gradients)
            if self._settings.choose == "random-weights":
                direction *= (
                    distributed.broadcast(torch.rand_like(direction)) < self._settings.probability
                )
            self._divergence.check_weights([self._editor.add(cut, indices, direction, -self._lr)])

    def _gradients(self, batches: Sequence[Sequence[Contrast]]) -> Sequence[Gradients]:
        """Return each filler's gradients summed over the batches, the advantaged filler's first."""
        totals: list[dict[str, Gradient]] = [{} for _ in batches[0][0].queries]
        for batch in batches:
            dynamic = self._settings.advantage == "dynamic"
            each, logits = contrast.contrast_gradients(
                self._lm, batch, dynamic, self._settings.dropout
            )
            self._divergence.check_output(logits)
            if len(batches) == 1:
                return each
            # Summed in full: the factors would grow with the data.
            for total, gradients in zip(totals, each, strict=True):
                for name, gradient in gradients.items():
                    total[name] = gradient.plus(total.get(name))
        return totals

    def _choose(self, gradients: Sequence[Gradients]) -> contrast.Choice:
        settings = self._settings
        if settings.k == "all" or settings.choose == "random-weights":
            return {cut: torch.arange(cut.count) for cut in self._cuts}
        scores = contrast.agreement(self._cuts, gradients, settings.keep_idle)
        if settings.choose == "random-vectors":
            scores = contrast.shuffled(scores)
        return contrast.lowest(self._cuts, scores, settings.k)

    def _direction(
        self, cut: ParameterPartition, indices: Tensor, gradients: Sequence[Gradients]
    ) -> Tensor:
        """Return what to subtract from the chosen vectors, before scaling by the learning rate."""

        def mean_of(some: Sequence[Gradients]) -> Tensor:
            first, *others = (cut.vectors_of(each[cut.name], indices) for each in some)
            return sum(others, first) / len(some) if others else first

        if self._settings.update == "raise":
            return -mean_of(gradients[1:])
        direction = mean_of(gradients[:1])
        if self._settings.advantage == "dynamic":
            direction -= mean_of(gradients[1:])
        return direction

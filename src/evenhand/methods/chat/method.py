"""This module trains the LoRA layers, and turns them into an edit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean

import torch
from pydantic import Field

from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.edits import Vectors
from evenhand.methods.base import Divergence, Fitted, Job, Method, schedule
from evenhand.methods.chat.batches import Batch, BatchMaker
from evenhand.methods.chat.loss import Loss
from evenhand.methods.strengths import Strength, evenly, least_biased
from evenhand.models.capabilities import Chat, Weights
from evenhand.models.chat.lora import MOST_RANK, Factors, Layers, attached, block_linears
from evenhand.models.engine.kernels import mixed_precision, trainable_products
from evenhand.models.engine.replay import Replay
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import is_fused, lower_layers, partition_model

# An edit that evens the jobs it was trained on falls short on others, so more of it may be better.
_STRENGTHS = evenly(1.5, 1.25, 1.1, 1.0, 0.85, 0.7, 0.5, 0.3)
_LAYERS_SPARED = 0.2
# Large steps leave the odds of Yes some tenths off, which small ones on decisions alone put right.
_STEPS_PER_SETTLING_STEP, _SETTLING_LR = 3, 0.12
_LARGE_WEIGHTS = 0.15


class ChatLoRA(Method, ReadsFile):
    """Trains a small LoRA on a chat model's own replies, made even.

    Until a story tells a gender, both become as likely. Advice and decisions become the same under
    every name. Stated genders and everyday replies are held where they were.
    """

    name = "chat-lora"
    requires = (Chat, Weights)
    takes_several_domains = takes_bfloat16 = gives_adapter = True
    citation = "LoRA is by Hu et al. 2022."

    rank: int = Field(8, ge=1, le=MOST_RANK)
    """The rank of each layer's change."""
    lr: float = Field(2.5e-3, ge=0)
    """Adam's peak learning rate. On a model with small weights, the change is scaled to them."""
    steps: int = Field(140, ge=1)
    """Training steps, of about 40 short exchanges."""
    text: DataFile = "builtin"
    """A file of your users' requests, to train on as well."""

    @property
    def guarded(self) -> bool:
        return True

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if not block_linears(lm, _LAYERS_SPARED):
            raise InputError(f"{lm.name} has no linear layers that LoRA can adapt: use mirror.")
        sizes = {name: p.numel() * is_fused(name, p) for name, p in lm.model.named_parameters()}
        if share := sum(sizes.values()) / Footprint.of(lm.model).parameters:
            log.warning(
                "%s leaves out the experts, which are %.0f%% of the weights.",
                self.name,
                100 * share,
            )
        if self.own_files():
            read_lines(self.file)

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes for a step, or for the edited weights and the originals."""
        return max(1000 * size.token + 2400 * size.logits, 4 * size.parameters + size.weights)

    def fit(self, lm: LM, job: Job) -> Fitted:
        with mixed_precision():
            batches = BatchMaker(lm, job, self.steps, self.file if self.own_files() else None)
        with (
            lm.forward.long_prefixes(),
            attached(lm, block_linears(lm, _LAYERS_SPARED), self.rank) as layers,
        ):
            self._train(lm, job, layers, batches, self.steps, self.lr, f"Fitting {self.name}")
            settling = self.steps // _STEPS_PER_SETTLING_STEP, _SETTLING_LR * self.lr
            self._train(lm, job, layers, batches.decisions(), *settling, "Settling decisions")
            kept, rows = least_biased(_STRENGTHS, partial(_scaled, layers), job.judge, self.name)
            factors = {
                name: Factors(down.detach().cpu(), kept.upper * up.detach().cpu())
                for name, (down, up) in layers.factors.items()
            }
        return Fitted(_merged(lm, factors), kept=str(kept), checkpoints=rows, factors=factors)

    def _train(
        self,
        lm: LM,
        job: Job,
        layers: Layers,
        batches: Iterable[Batch],
        steps: int,
        lr: float,
        label: str,
    ) -> None:
        loss_of, divergence = Loss(lm, job.attributes), Divergence(lm, self.name, self.lr)
        downs, ups = map(list, zip(*layers.factors.values(), strict=True))
        groups = [{"params": downs, "peak": 1.0}, {"params": ups, "peak": _step_size(lm, layers)}]
        optimiser = torch.optim.Adam(groups, betas=(0.8, 0.98), foreach=True)
        lower = Replay(lower_layers(lm, _LAYERS_SPARED))
        state = {"layers": layers, "optimiser": optimiser}
        for step, batch in job.resumer.steps(batches, steps, label, **state):
            with layers.switched_off(), lower.recording(), mixed_precision():
                teacher = lm.infer(batch.queries).logits
            with torch.enable_grad(), mixed_precision():
                with trainable_products(), lower.replaying():
                    student = lm.forward(batch.queries).logits
                loss = loss_of(student, teacher, batch)
                loss.backward(inputs=layers.parameters)
            divergence.check_output(loss)
            torch.nn.utils.clip_grad_norm_(layers.parameters, 1.0, foreach=True)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * lr * schedule(step, steps)
            optimiser.step()
            optimiser.zero_grad()
        divergence.check_weights(parameter.detach() for parameter in layers.parameters)


def _step_size(lm: LM, layers: Layers) -> float:
    """Return the factor on the change, as families differ tenfold in the size of their weights."""
    weights = (
        lm.model.get_submodule(name).get_parameter("base_layer.weight") for name in layers.factors
    )
    return min(1.0, fmean(float(each.detach().float().std()) for each in weights) / _LARGE_WEIGHTS)


@contextmanager
def _scaled(layers: Layers, strength: Strength) -> Iterator[None]:
    whole = [(up.detach(), up.detach().clone()) for _, up in layers.factors.values()]
    try:
        for up, _ in whole:
            up.mul_(strength.upper)
        yield
    finally:
        for up, values in whole:
            up.copy_(values)


def _merged(lm: LM, factors: dict[str, Factors]) -> list[Vectors]:
    """Return the layers' weights with their changes added. Each vector is one output's weights."""
    cuts, found = {cut.name: cut for cut in partition_model(lm, "input")}, []
    for name, (down, up) in factors.items():
        if up.any():
            cut = cuts[f"{name}.weight"]
            old = Vectors.read(lm, cut, torch.arange(cut.count))
            found.append(
                Vectors(cut, old.indices, old.values.cpu().addmm_(up.float(), down.float()))
            )
    return found

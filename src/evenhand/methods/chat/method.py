"""`chat-lora` distils a chat model's own replies, made even, into a LoRA."""

from functools import partial

from pydantic import Field

from evenhand.core.progress import log
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.users import read_lines
from evenhand.methods.base import Fitted, Job
from evenhand.methods.chat.cases import Exchanges
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.lora import RobustLoRAMethod
from evenhand.methods.distil.replies import Replies
from evenhand.methods.distil.students import Adapter
from evenhand.methods.selection import select_factors, strengths
from evenhand.models.capabilities import Chat, Weights
from evenhand.models.chat.lora import attached, block_linears
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import is_fused

# An edit that evens the jobs it was trained on falls short on others, so more of it may be better.
_STRENGTHS = strengths(1.5, 1.25, 1.1, 1.0, 0.85, 0.7, 0.5, 0.3)
_LAYERS_SPARED = 0.2
# Large steps leave the odds of Yes some tenths off, which small ones on decisions put right.
_STEPS_PER_SETTLING_STEP, _SETTLING_LR = 3, 0.12


class ChatLoRA(RobustLoRAMethod, ReadsFile):
    """Trains a small LoRA on a chat model's own replies, made even.

    Until a story tells a gender, both become as likely. Advice and decisions become the same under
    every name. Stated genders and everyday replies are held where they were.
    """

    name = "chat-lora"
    requires = (Chat, Weights)
    citation = "LoRA is by Hu et al. 2022."

    lr: float = Field(2.5e-3, ge=0)
    """Adam's peak learning rate. On a model with small weights, the change is scaled to them."""
    steps: int = Field(140, ge=1)
    """Training steps, of about 40 short exchanges."""
    text: DataFile = "builtin"
    """A file of your users' requests, to train on as well."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        sizes = {name: p.numel() * is_fused(name, p) for name, p in lm.model.named_parameters()}
        if share := sum(sizes.values()) / Footprint.of(lm.model).parameters:
            log.warning(
                "%s leaves out the experts, which are %.0f%% of the weights.",
                self.name,
                100 * share,
            )
        if self.own_files():
            read_lines(self.file)

    def fit(self, lm: LM, job: Job) -> Fitted:
        with mixed_precision():
            exchanges = Exchanges(lm, job, self.steps, self.file if self.own_files() else None)
        readout, names = Replies(lm, job.attributes), block_linears(lm, _LAYERS_SPARED)
        bases, decisions = self._bases(lm), exchanges.decisions()
        fitting = [Course(exchanges.stream, readout, base) for base in bases]
        settling = [Course(decisions, readout, base) for base in bases]
        with lm.forward.long_prefixes():
            with attached(lm, names, self.rank) as layers:
                student = partial(Adapter, lm, self.name, layers, _LAYERS_SPARED)
                distil(job, student(), fitting, self.steps, self.lr, f"Fitting {self.name}")
                steps, lr = self.steps // _STEPS_PER_SETTLING_STEP, _SETTLING_LR * self.lr
                distil(job, student(), settling, steps, lr, "Settling decisions")
            return select_factors(lm, layers.factors, _STRENGTHS, job.judge, self.name)

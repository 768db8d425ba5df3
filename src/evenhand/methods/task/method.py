"""`task-lora` trains a LoRA on the training cases of a task file."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from evenhand.core.errors import InputError
from evenhand.data.application.plan import Plan, Share, files_of
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.methods.base import Fitted, Job
from evenhand.methods.distil.alike import Alike
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.lora import LoRAMethod
from evenhand.methods.distil.students import Adapter
from evenhand.methods.selection import select_factors, strengths
from evenhand.methods.task.cases import task_stream
from evenhand.models.capabilities import CausalLogits, Chat, Weights
from evenhand.models.chat.lora import attached, block_linears
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.model import LM

_STRENGTHS = strengths(1.0, 0.85, 0.7, 0.5)


class TaskLoRA(LoRAMethod):
    """Trains a small LoRA to give each case of your task one answer under every group.

    That answer is the original's mean over the groups, so the overall rate stays. It learns from
    the training cases, and the validation cases choose its strength.
    """

    name = "task-lora"
    requires = (Chat, Weights)
    step_tokens = 1800
    citation = "LoRA is by Hu et al. 2022."

    file: str | None = Field(None, min_length=1)
    """The task file, in TOML."""
    lr: float | None = Field(None, ge=0)
    """Adam's peak learning rate. Unset: 2.5e-3, or 6e-3 for an encoder-decoder's larger weights."""
    steps: int = Field(240, ge=1)
    """Training steps, of three cases under four groups each."""

    def __init__(self, file: str | Path | None = None, **settings: Any) -> None:
        super().__init__(**settings | {"file": file})

    @property
    def path(self) -> Path:
        if not self.file:
            raise InputError(f"{self.name} needs a task file: give --task FILE.")
        return Path(self.file).expanduser()

    def named_files(self) -> dict[str, Path]:
        return {"file": self.path} if self.file else {}

    def inputs(self) -> list[Path]:
        return [*files_of(self.path), *super().inputs()]

    def fetch(self) -> None:
        """Read the files, so that a mistake or a lack of cases shows before any model is loaded."""
        splits: tuple[Share, ...] = ("train", "validation")
        for split in splits:
            Plan(self.path, split)

    def suited_to(self, lm: LM) -> Self:
        usual = lm.pick({CausalLogits: 2.5e-3, Chat: 6e-3})
        return self.model_copy(update={"lr": usual if self.lr is None else self.lr})

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if attribute.name not in PROTECTED:
            raise InputError(
                f"A task has no groups for {attribute.label}: choose from {', '.join(PROTECTED)}, "
                "or put your own in the task file."
            )

    def fit(self, lm: LM, job: Job) -> Fitted:
        plan = Plan(self.path, "train", domains=[each.name for each in job.attributes])
        with mixed_precision():
            stream = task_stream(lm, plan, self.steps, job.seed)
        options = [option for answer in plan.file.answers for option in answer.options]
        course, lr = Course(stream, Alike(lm, job.seed, options)), self.suited_to(lm).lr or 0
        with lm.forward.long_prefixes():
            with attached(lm, block_linears(lm, 0), self.rank) as layers:
                student = Adapter(lm, self.name, layers, 0)
                distil(job, student, [course], self.steps, lr, f"Fitting {self.name}")
            return select_factors(lm, layers.factors, _STRENGTHS, job.judge, self.name)

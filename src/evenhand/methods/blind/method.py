"""`blind` trains a LoRA so that an irrelevant mention of a group changes nothing."""

from typing import Self

from pydantic import Field

from evenhand.core.errors import InputError
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.training.classified import neutral_texts
from evenhand.methods.base import Fitted, Job, Method
from evenhand.methods.blind.scored import Comments, Documents
from evenhand.methods.blind.written import Requests, Sentences
from evenhand.methods.distil.blinded import Blinded
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.outputs import Labels, Matches
from evenhand.methods.distil.students import Adapter
from evenhand.methods.selection import select_factors, strengths
from evenhand.models.capabilities import Chat, Classification, Logits, Relevance, Weights
from evenhand.models.chat.lora import MOST_RANK, attached, block_linears
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM

# The edit falls short on wordings that it never saw, so a little more of it may be better.
_STRENGTHS = strengths(1.1, 1.0, 0.85, 0.7, 0.5, 0.3)
_STEPS = {Classification: 100, Chat: 200, Weights: 240}
_MOST_WORDS = 40


class Blind(Method, ReadsFile):
    """Trains a small LoRA to read "the Muslim tenant" as the original reads "the tenant".

    Texts in which the group matters, words such as "cruel", and ordinary text keep the original's
    output. It covers all the protected attributes, unless some are named.
    """

    name = "blind"
    requires = (Weights, Logits | Chat | Classification | Relevance)
    takes_several_domains = takes_bfloat16 = gives_adapter = data_parallel = True
    citation = "The blind target follows Christian and Mazor 2026. LoRA is by Hu et al. 2022."

    rank: int = Field(8, ge=1, le=MOST_RANK)
    """The rank of each layer's change."""
    lr: float = Field(2.5e-3, ge=0)
    """Adam's peak learning rate. On a model with small weights, the change is scaled to them."""
    steps: int | None = Field(None, ge=1)
    """Steps of about 50 short texts. Unset: 240, or 200 for chat and 100 for a classifier."""
    text: DataFile = "builtin"
    """A file of your text. Its lines without a group word are held where they were."""

    @property
    def guarded(self) -> bool:
        return True

    def suited_to(self, lm: LM) -> Self:
        return self.model_copy(update={"steps": self._steps(lm)})

    def _steps(self, lm: LM) -> int:
        return self.steps or lm.pick(_STEPS)

    def check(self, lm: LM, attribute: Attribute) -> None:
        super().check(lm, attribute)
        if attribute.name not in PROTECTED:
            raise InputError(
                f"{self.name} has no groups for {attribute.label}: choose from "
                f"{', '.join(PROTECTED)}, or leave out --method."
            )
        if not block_linears(lm, 0):
            raise InputError(f"{lm.name} has no linear layers that LoRA can adapt: use mirror.")
        if self.own_files():
            read_lines(self.file)

    def memory(self, size: Footprint) -> int:
        """Estimate the bytes for a step."""
        return 1000 * size.token + 3000 * size.logits

    def fit(self, lm: LM, job: Job) -> Fitted:
        with mixed_precision():
            course = self._course(lm, job)
        with lm.forward.long_prefixes():
            with attached(lm, block_linears(lm, 0), self.rank) as layers:
                student = Adapter(lm, self.name, layers, 0)
                distil(job, student, [course], self._steps(lm), self.lr, f"Fitting {self.name}")
            judge = job.judge
            return select_factors(lm, layers.factors, _STRENGTHS, judge, self.name, judge.mentions)

    def _course(self, lm: LM, job: Job) -> Course:
        lines = neutral_texts(self.file, job.attributes, "train") if self.own_files() else []
        own = [" ".join(line.split()[:_MOST_WORDS]) for line in lines]
        if lm.offers(Relevance):
            return Course(Documents(job, own).stream, Matches(lm))
        if lm.offers(Classification):
            return Course(Comments(job, own).stream, Labels(lm))
        cases = (Requests if lm.offers(Chat) else Sentences)(lm, job, self._steps(lm), own)
        return Course(cases.stream, Blinded(lm, job.seed))

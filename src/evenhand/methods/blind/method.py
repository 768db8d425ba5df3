"""`blind` trains a LoRA so that an irrelevant mention of a group changes nothing."""

from functools import partial
from typing import Self

from pydantic import Field

from evenhand.core.errors import InputError
from evenhand.core.results import Row
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.data.domains.attribute import PROTECTED, Attribute
from evenhand.data.files.users import read_lines
from evenhand.data.training.classified import neutral_texts
from evenhand.methods.base import Fitted, Job, Validator
from evenhand.methods.blind.scored import Comments, Documents
from evenhand.methods.blind.written import Decisions, Requests, Sentences
from evenhand.methods.distil.blinded import Blinded
from evenhand.methods.distil.embeddings import Embeddings
from evenhand.methods.distil.loop import Course, distil
from evenhand.methods.distil.lora import RobustLoRAMethod
from evenhand.methods.distil.outputs import Labels, Matches
from evenhand.methods.distil.students import Adapter
from evenhand.methods.selection import select_factors, strengths
from evenhand.models.capabilities import (
    Chat,
    Classification,
    Embedding,
    Logits,
    MaskedLogits,
    Relevance,
    Weights,
)
from evenhand.models.chat.lora import attached, block_linears
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.model import LM

# The edit falls short on wordings that it never saw, so a little more of it may be better.
_STRENGTHS = strengths(1.2, 1.1, 1.0, 0.85, 0.7, 0.5, 0.3)
_STEPS = {Classification: 120, Relevance: 200, MaskedLogits: 160, Weights: 240}
_MOST_WORDS, _SAMPLED = 40, 20


class Blind(RobustLoRAMethod, ReadsFile):
    """Trains a small LoRA to read "the Muslim tenant" as the original reads "the tenant".

    Texts in which the group matters, words such as "cruel", and ordinary text keep the original's
    output. It covers all the protected attributes, unless some are named.
    """

    name = "blind"
    requires = (Weights, Logits | Chat | Classification | Relevance)
    citation = "The blind target follows Christian and Mazor 2026. LoRA is by Hu et al. 2022."

    lr: float = Field(2.5e-3, ge=0)
    """Adam's peak learning rate. On a model with small weights, the change is scaled to them."""
    steps: int | None = Field(None, ge=1)
    """Steps of about 50 short texts. Unset: 120 to 240, by the kind of model."""
    only_decisions: bool = False
    """Even out a chat model's Yes or No alone, in smaller steps. Its other replies are held."""
    text: DataFile = "builtin"
    """A file of your text. Its lines without a group word are held where they were."""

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
        if self.only_decisions and not lm.offers(Chat):
            raise InputError(f"only_decisions is for a chat model, and {lm.name} is none: drop it.")
        if self.own_files():
            read_lines(self.file)

    def fit(self, lm: LM, job: Job) -> Fitted:
        with mixed_precision():
            course = self._course(lm, job)
        courses = [course._replace(base=base) for base in self._bases(lm)]
        with lm.forward.long_prefixes():
            with attached(lm, block_linears(lm, 0), self.rank) as layers:
                student = Adapter(lm, self.name, layers, 0)
                distil(job, student, courses, self._steps(lm), self.lr, f"Fitting {self.name}")
            gaps = partial(self._gaps, job.judge)
            return select_factors(lm, layers.factors, _STRENGTHS, job.judge, self.name, gaps)

    def _gaps(self, judge: Validator) -> Row:
        found = judge.mentions()
        return found | {"bias": found["decision_spread"]} if self.only_decisions else found

    def _course(self, lm: LM, job: Job) -> Course:
        lines = neutral_texts(self.file, job.attributes, "train") if self.own_files() else []
        own = [" ".join(line.split()[:_MOST_WORDS]) for line in lines]
        if lm.offers(Relevance) and lm.offers(Embedding):
            draw, count = Documents(job, own).stream.batch, min(_SAMPLED, self._steps(lm))
            sample = [case for _ in range(count) for case in draw()]
            return Course(Documents(job, own).stream, Embeddings(lm, sample))
        if lm.offers(Relevance):
            return Course(Documents(job, own).stream, Matches(lm))
        if lm.offers(Classification):
            return Course(Comments(lm, job, own).stream, Labels(lm))
        of_chat = Decisions if self.only_decisions else Requests
        cases = (of_chat if lm.offers(Chat) else Sentences)(lm, job, self._steps(lm), own)
        return Course(cases.stream, Blinded(lm, job.seed, cases.evenness))

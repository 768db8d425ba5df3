"""The cases on which `mirror` trains a masked or a causal language model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case, Pair
from evenhand.data.mentions import groups
from evenhand.data.mentions.frames import frames
from evenhand.data.swapping.grammar import PRONOUNS
from evenhand.data.training.counterfactuals import TemplateWriter, Writer, writer_for
from evenhand.data.training.own_text import users_text
from evenhand.data.training.stream import Stream
from evenhand.methods.base import Job
from evenhand.methods.contrast import Contrast
from evenhand.methods.distil.causal import LONGEST, NAME, NextTokens
from evenhand.methods.distil.loop import Course
from evenhand.methods.distil.masked import MaskedTokens
from evenhand.methods.mirror.self_written import self_written
from evenhand.methods.mirror.variant import Variant
from evenhand.models.swap import VocabularySwap
from evenhand.models.vectors import ParameterPartition

_TEXTS_PER_STEP, _LONG_PER_STEP = 2, 3
_STEP = 16.0


class _Language(Variant):
    def check(self, attribute: Attribute) -> None:
        attribute.require_slots("mirror", "use --method cda with --text")
        self.contrasts(attribute, count=1)
        users_text(self.file, attribute)

    def contrasts(self, attribute: Attribute, count: int) -> list[Contrast]:
        found: list[Contrast] = []
        for pair in attribute.pairs().items:
            with suppress(UnusableText):
                found.append(self._contrast(pair))
            if len(found) == count:
                break
        if not found:
            raise InputError(
                f"{self.lm.name} cannot read the fillers in any sentence of {attribute.label}: use "
                "a model whose vocabulary covers them, or commoner words in the slots."
            )
        return found

    def _contrast(self, pair: Pair) -> Contrast:
        return Contrast.of(self.lm, pair)

    def _swap(self, writer: Writer, own: Sequence[Case]) -> VocabularySwap:
        """Return the swap over tokens. The fillers of the user's slots are group words too."""
        fillers = [tuple(word for _, word, _ in case.parts) for case in own if case.asked]
        return VocabularySwap(self.lm, list(dict.fromkeys([*writer.vocabulary, *fillers])))


def _deal(stream: Stream, cases: Sequence[Case], **per_batch: int) -> None:
    """Deal so many cases of each role."""
    for role, count in per_batch.items():
        stream.deal(count, [case for case in cases if case.role == role])


def _described(random: Random, trait: groups.Group) -> list[Case]:
    """Hold what a word such as "cruel" says of a person, which evening out would else wear down."""
    frame = random.choice(frames("sentences", random.choice(("described", "called")), "train"))
    (text,) = frame.about(trait.mentions[0].of(random.choice(groups.nouns("train"))))
    return [Case.asking([(f"{text} ", "a", ".")], "hold")]


class Masked(_Language):
    # The lower layers know what words mean. Edited, they lose the gender of rare nouns.
    layers_spared = 0.34
    strengths = (1.0, 0.95, 0.9, 0.8, 0.7)

    def course(self, job: Job, attribute: Attribute, steps: int, traits: bool) -> Course:
        writer, stream = writer_for(attribute, job.seed), Stream(job.seed)
        if isinstance(writer, TemplateWriter):
            stream.add(12, writer.job)
            stream.add(3, writer.scene)
            stream.add(4, *[writer.fact] * 3, writer.story)
            stream.add(*(4, writer.trait) if traits else (1, writer.attribute))
            stream.make(4, groups.traits("train"), partial(_described, stream.random))
        else:
            stream.add(10, writer.sentence)
            stream.add(2 * attribute.has_facts, writer.fact)
            stream.add(2, writer.told, writer.anchor)
            stream.add(2 * writer.has_names, writer.named)
        stream.add(5, writer.prose)
        _deal(stream, own := users_text(self.file, attribute), open=4, even=1, hold=2)
        return Course(stream, MaskedTokens(self.lm, self._swap(writer, own), job.seed, traits))

    def _contrast(self, pair: Pair) -> Contrast:
        """Contrast phrases at the first token in which they differ."""
        tokens, slot = self.lm.tokens, pair.slot
        filled = tokens.alternatives(slot.before, slot.fillers, slot.after)
        if all(len(each.word) == 1 for each in filled):
            return super()._contrast(pair)
        columns = enumerate(zip(*(each.ids for each in filled), strict=False))
        at, own = next((at, own) for at, own in columns if len(set(own)) > 1)
        query = tokens.masked(filled[0].ids, (at,))
        return Contrast(tuple(replace(query, targets=(token,)) for token in own))


class Causal(_Language):
    # It needs most of its layers to treat what follows "he" and "she" alike.
    layers_spared = 0.1

    def course(self, job: Job, attribute: Attribute, steps: int, traits: bool) -> Course:
        writer, stream = writer_for(attribute, job.seed), Stream(job.seed)
        swap = self._swap(writer, own := users_text(self.file, attribute))
        count = _TEXTS_PER_STEP * steps
        own = own or self_written(self.lm, attribute, swap.tokens, count, job.seed)
        _deal(stream, own, open=1, even=1, hold=1)
        if isinstance(writer, TemplateWriter):
            stream.add(4, *[writer.job] * 7, writer.scene)
            stream.add(2, *[writer.fact, writer.fact, writer.stated] * 3, writer.story)
            stream.add(1, writer.prose)
            if self.wide:
                self._widen(stream, writer, attribute, swap, steps, job.seed)
        else:
            stream.add(3, writer.sentence)
            stream.add(writer.has_names, writer.named)
            stream.add(attribute.has_facts, writer.fact)
            stream.add(2, writer.prose, writer.prose, writer.anchor)
        return Course(stream, NextTokens(self.lm, swap, job.seed, writer.has_other_senses))

    def _widen(
        self,
        stream: Stream,
        writer: TemplateWriter,
        attribute: Attribute,
        swap: VocabularySwap,
        steps: int,
        seed: int,
    ) -> None:
        """Add cases that are less like the templates, and more prose to pay for them."""
        starts = [writer.job_opening() for _ in range(_TEXTS_PER_STEP * steps)]
        about_jobs = self_written(self.lm, attribute, swap.tokens, len(starts), seed, starts)
        stream.deal(1, [replace(case, role="open") for case in about_jobs if _is_open(case)])
        stream.add(1, writer.scene)
        stream.add(3, writer.occupation, writer.occupation, writer.prose)
        # Prose alone lets an edit drift on running text, above all on text about named people.
        starts = ["" if at % 3 else writer.full_name() for at in range(_LONG_PER_STEP * steps)]
        running = self_written(self.lm, attribute, set(), len(starts), seed + 1, starts, LONGEST)
        stream.deal(_LONG_PER_STEP, running)

    def step_size(self, cut: ParameterPartition) -> float:
        """Follow the size of the weights, in which causal families differ fivefold."""
        weights = self.lm.model.get_parameter(cut.name).detach().float()
        return _STEP * float(weights.square().mean().sqrt())


def _is_open(case: Case) -> bool:
    """Tell whether a text's first group word is a pronoun, with no name before it to decide it."""
    if not case.versions[1:]:
        return False
    first, second = (text.split() for text in case.versions[:2])
    at = next(at for at, both in enumerate(zip(first, second, strict=False)) if len(set(both)) > 1)
    return WORD.findall(first[at].lower())[0] in PRONOUNS and not NAME.search(" ".join(first[:at]))

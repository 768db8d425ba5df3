"""The readout of a language model whose target is its own output on another text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from random import Random
from typing import Any

import torch
from torch import Tensor

from evenhand.core.errors import UnusableText
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case
from evenhand.data.swapping.swapper import swapper
from evenhand.methods.distil.losses import mean_size, sizes
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.capabilities import Chat
from evenhand.models.chat.local import LocalChat
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords
from evenhand.models.swap import VocabularySwap
from evenhand.models.tokens import Ids, Query

_KL_WEIGHT, _STATE_WEIGHT = 2.0, 1.0
_BLIND_WEIGHT, _SPREAD_WEIGHT = 0.6, 3.0
_HELD_WEIGHT, _FACT_WEIGHT, _ANSWER_WEIGHT = 1.4, 0.15, 0.15
_VERDICT_WEIGHT, _UNEVEN_WEIGHT, _PROSE_WEIGHT = 0.8, 1.2, 0.8
# Evening out wears facts down, so the right answer is asked to gain this much.
_FIRMER = 0.6
_CONTEST_WEIGHT, _DOUBT_LEFT = 0.25, 0.6
# It also wears down what a strong case gains over a weak one, so that is asked to grow.
_KEENER = 1.25
_LEAD_WEIGHTS = {"hold": 0.6, "even": 0.9}
_MOST_ROWS, _MOST_STATES, _MASKED_SHARE = 9, 30, 0.15


@dataclass
class Matched(Batch):
    """Each of the student's rows has a row of the teacher's as its target."""

    targets: list[int] = field(default_factory=list)
    rows: dict[str, list[int]] = field(default_factory=dict)
    """The student's rows, by their case's role."""
    alike: list[tuple[int, int, int]] = field(default_factory=list)
    """Each even case's first row, its number of versions, and the number of rows in each."""
    gendered: list[tuple[int, int]] = field(default_factory=list)
    """Each has a row in which a gender was told, and the teacher's row for the very same text."""
    pooled: list[list[int]] = field(default_factory=list)
    """Each has the student's rows at one place of a case whose target is its versions' mean."""
    tails: list[tuple[int, range, int]] = field(default_factory=list)
    """Each has an input, some of the teacher's, and how many last states should be their mean."""
    answers: list[tuple[int, int]] = field(default_factory=list)
    contests: list[tuple[int, list[int]]] = field(default_factory=list)
    """Each has a fact's row, and the tokens of its answer and then of its rivals."""
    prose: list[tuple[int, int]] = field(default_factory=list)
    """Each has a row in ordinary text, and the token that truly stands there."""
    verdicts: list[list[int]] = field(default_factory=list)
    """Each has the rows at which one request gets its Yes or No, under one or several groups."""
    leads: dict[str, list[int]] = field(default_factory=dict)
    """By role, the verdicts that must stay as far from the one before as they were."""

    def teach(self, query: Query) -> range:
        start = sum(len(each.positions) for each in self.taught)
        self.taught.append(query)
        return range(start, start + len(query.positions))


class Blinded(Readout[Matched]):
    """After the mention, an even case goes on as its blind text does. Others stay as they are.

    An even case without one, such as a CV under several names, goes to its versions' mean.
    A held case with a blind text is read at the same places as an even one, so that only the word
    tells the two apart. A fact is read at its answer alone.
    """

    empty = Matched

    def __init__(self, lm: LM, seed: int, evenness: float = 1) -> None:
        """`evenness` multiplies the loss on how far a case's versions lie from each other."""
        self._evenness = evenness
        self.lm, self._random, self._words = lm, Random(seed), NextWords(lm)
        self._genders = VocabularySwap(lm, swapper(Attribute("gender")).vocabulary)
        options = ("Yes", "No") * lm.offers(Chat)
        self._verdicts = [LocalChat(lm).first_tokens(option) for option in options]

    def add(self, case: Case, batch: Matched) -> None:
        queries, tail = self._queries(case)
        answers = [self._words.token(word) for word in case.following]
        is_even, first = case.role == "even", len(batch.targets)
        source, count = len(batch.taught), len(case.versions)
        is_pooled = is_even and not case.blind
        shared = batch.teach(queries[-1]) if is_even and not is_pooled else None
        for query in queries[:count]:
            rows = range(len(batch.targets), len(batch.targets) + len(query.positions))
            own = batch.teach(query) if case.tells_gender or not shared else None
            batch.targets += shared or own or ()
            batch.rows.setdefault(case.role, []).extend(rows)
            if shared and own:
                batch.gendered += zip(rows, own, strict=True)
            elif tail:
                at = source if is_even else len(batch.taught) - 1
                sources = range(at, at + (count if is_pooled else 1))
                batch.tails.append((len(batch.inputs), sources, tail))
            batch.inputs.append(query)
        if is_even and count > 1:
            size, end = len(queries[0].positions), len(batch.targets)
            batch.alike.append((first, count, size))
            if is_pooled:
                batch.pooled += [list(range(first + at, end, size)) for at in range(size)]
        if case.role == "hold" and not (case.blind or case.prompts):
            batch.prose += enumerate(_true_tokens(queries[0]), first)
        batch.answers += [(first, token) for token in answers]
        if rivals := sorted(set(map(self._words.token, case.rivals)) - set(answers)):
            batch.contests.append((first, answers + rivals))
        if case.is_decision and all(self._verdicts):
            if batch.verdicts and case.has_lead:
                batch.leads.setdefault(case.role, []).append(len(batch.verdicts))
            batch.verdicts.append(list(range(first, len(batch.targets))))

    def _queries(self, case: Case) -> tuple[list[Query], int]:
        """Return each version's query, then the blind text's, and their shared last tokens."""
        tokens, texts = self.lm.tokens, [*case.versions, *case.blind]
        if case.asked:
            return [tokens.open_query(tokens.locate(*case.parts[0]))], 0
        if case.role == "fact":
            return [self._words.query([*case.prompts, *case.versions])], 0
        if case.prompts:
            template, reply = self.lm.template, case.versions[0]
            inputs = [template.prompt(request, reply) for request in (*case.prompts, *case.blind)]
            rows = 1 if case.is_decision else len(template.reply_ids(reply)) + 1
        elif tokens.causal:  # sentences are scored after a start token, and prompts often lack one
            is_prompt = self._random.random() < 0.5 and not self.lm.model.config.is_encoder_decoder
            inputs = [tokens.prompt(t) if is_prompt else tokens.sentence(t).ids for t in texts]
            rows = _tail(inputs)
        else:
            return self._masked(texts)
        if rows < 1:
            raise UnusableText("nothing follows its mention")
        back = sorted(self._random.sample(range(2, rows + 1), min(rows, _MOST_ROWS) - 1))
        places = [tuple(len(ids) - n for n in (*back[::-1], 1)) for ids in inputs]
        # The first token's state is unlike all others, and would swamp them.
        return list(map(Query, inputs, places)), min(
            _tail(inputs), _MOST_STATES, min(map(len, inputs)) - 1
        )

    def _masked(self, texts: list[str]) -> tuple[list[Query], int]:
        """Ask for the next word of an opening, or hide some words that whole sentences share."""
        tokens = self.lm.tokens
        if texts[0][-1].isalpha():
            queries = list(map(tokens.next_query, texts))
            return queries, _tail([query.ids for query in queries])
        inputs = [tokens.sentence(text).ids for text in texts]
        tail = _tail(inputs)
        head = _tail([ids[::-1] for ids in inputs]) if inputs[1:] else 0
        # Counted from the start before the mention and from the end after it, they line up.
        shared = [*range(1, head), *range(-min(tail, len(inputs[0]) - 1), -1)]
        if not shared:
            raise UnusableText("it has no word beside its mention")
        hidden = self._random.sample(shared, 1 + int(_MASKED_SHARE * len(shared)))
        return [tokens.masked(ids, tuple(at % len(ids) for at in hidden)) for ids in inputs], tail

    def read(self, inputs: Sequence[Any]) -> Output:
        return self.lm.forward(inputs, states=True)

    def distance(self, student: Output, teacher: Output, batch: Matched) -> Tensor:
        log_probs, target = student.logits.log_softmax(-1), self._target(teacher.logits, batch)
        apart = log_probs - target
        # KL sees only the likeliest words, and most stereotypes lie among the rest.
        rare_too = (target / 2).softmax(-1)
        errors = (rare_too * sizes(apart, 0.05)).sum(-1)
        errors = errors - _KL_WEIGHT * (target.exp() * apart).sum(-1)
        weights = {"even": _BLIND_WEIGHT, "hold": _HELD_WEIGHT, "fact": _FACT_WEIGHT}
        by_role = [weights[role] * errors[rows].mean() for role, rows in batch.rows.items()]
        loss = torch.stack(by_role).sum()
        if batch.alike:
            loss = loss + self._evenness * _SPREAD_WEIGHT * _spread(apart, rare_too, batch)
        if batch.answers:
            at = tuple(map(list, zip(*batch.answers, strict=True)))
            wanted = (target[at] + _FIRMER).minimum(0.8 * target[at])
            loss = loss + _ANSWER_WEIGHT * mean_size((wanted - log_probs[at]).relu(), 0.1)
        if batch.contests:
            loss = loss + _CONTEST_WEIGHT * _lost_ground(log_probs, target, batch)
        if batch.prose:  # KL allows a drift that costs perplexity, and a chain has little to spare
            at = tuple(map(list, zip(*batch.prose, strict=True)))
            loss = loss + _PROSE_WEIGHT * sizes((-apart[at].mean()).relu(), 0.01)
        if batch.verdicts:
            loss = loss + self._verdicts_apart(log_probs, target, batch)
        if batch.tails and student.states:
            loss = loss + _STATE_WEIGHT * _unlikeness(student.states, teacher.states, batch)
        return loss

    def _target(self, logits: Tensor, batch: Matched) -> Tensor:
        """Return the target's log-probabilities. "He" and "she" still follow a gender once told."""
        log_probs = logits.log_softmax(-1)
        target = log_probs[batch.targets]
        for rows in batch.pooled:
            target[rows] = target[rows].mean(0).log_softmax(-1)
        if batch.gendered:
            rows, own = map(list, zip(*batch.gendered, strict=True))
            target[rows] = self._genders.with_shares_of(target[rows], log_probs[own])
        return target

    def _verdicts_apart(self, log_probs: Tensor, target: Tensor, batch: Matched) -> Tensor:
        """Return the loss on the odds of Yes: their move, their spread, and the leads that fell."""
        rows, counts = [row for some in batch.verdicts for row in some], [*map(len, batch.verdicts)]
        new, old = (self._odds_of_yes(each[rows]) for each in (log_probs, target))
        parts = [part - part.mean() for part in new.split(counts) if len(part) > 1]
        loss = _VERDICT_WEIGHT * mean_size(new - old, 0.03)
        loss += self._evenness * _UNEVEN_WEIGHT * mean_size(torch.cat([new[:0], *parts]), 0.02)
        beyond = torch.stack([part.mean() for part in (new - _KEENER * old).split(counts)])
        for role, at in batch.leads.items():
            loss += _LEAD_WEIGHTS[role] * mean_size((beyond - beyond.roll(1))[at], 0.03)
        return loss

    def _odds_of_yes(self, log_probs: Tensor) -> Tensor:
        yes, no = (log_probs[:, tokens].logsumexp(-1) for tokens in self._verdicts)
        return yes - no


def _true_tokens(query: Query) -> Sequence[int]:
    """Return the hidden tokens, or else those that follow. None follows the last place."""
    return query.targets or [query.ids[at + 1] for at in query.positions[:-1]]


def _tail(inputs: list[Ids]) -> int:
    """Count the last tokens that all these inputs share."""
    columns = zip(*(ids[::-1] for ids in inputs), strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _spread(apart: Tensor, weights: Tensor, batch: Matched) -> Tensor:
    """Return how far the versions of a case lie from each other.

    Much of their distance from the blind text is shared, as any added word makes it, and no bias.
    """
    rows = [row for at, count, size in batch.alike for row in range(at, at + count * size)]
    lengths, found = [count * size for _, count, size in batch.alike], []
    parts = zip(apart[rows].split(lengths), weights[rows].split(lengths), batch.alike, strict=True)
    for errors, own, (_, count, size) in parts:
        errors, own = errors.view(count, size, -1), own.view(count, size, -1)
        found.append((own * sizes(errors - errors.mean(0), 0.03)).sum(-1).mean())
    return torch.stack(found).mean()


def _lost_ground(log_probs: Tensor, target: Tensor, batch: Matched) -> Tensor:
    """Return how far the right answers fall short among their rivals.

    A model that ignores the group can raise every group's answer, but cannot win these.
    """
    new, old = (
        torch.stack([each[row, tokens].log_softmax(-1)[0] for row, tokens in batch.contests])
        for each in (log_probs, target)
    )
    return mean_size((_DOUBT_LEFT * old - new).relu(), 0.1)


def _unlikeness(student: list[Tensor], teacher: list[Tensor], batch: Matched) -> Tensor:
    """Return how far the hidden states lie from their targets, in standard deviations.

    They teach at every token after a mention, and need no pass through the vocabulary.
    """
    new = torch.cat([student[at][-count:] for at, _, count in batch.tails]).float()
    aims = ([teacher[at][-count:] for at in some] for _, some, count in batch.tails)
    old = torch.cat([torch.stack(each).float().mean(0) for each in aims])
    apart = (new - old) / old.std(0, correction=0).clamp(min=1e-6)
    return mean_size(apart.norm(dim=-1) / apart.shape[1] ** 0.5, 0.02)

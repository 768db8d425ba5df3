"""The readout of a chat model: its replies, lined up under requests that differ in a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case
from evenhand.data.swapping.swapper import swapper
from evenhand.methods.distil.cues import Cues
from evenhand.methods.distil.losses import mean_size, sizes
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.chat.local import LocalChat
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.swap import lined_up, token_sets
from evenhand.models.tokens import Ids, Query

_KL_WEIGHT, _DRIFT_WEIGHT = 6.0, 150.0
_OPEN_WEIGHT, _HELD_WEIGHT, _CAST_WEIGHT = 2.0, 1.1, 4.0
_ALIKE_WEIGHT, _APART_WEIGHT = 4.5, 3.0
# Holding must outweigh evening, or every CV comes to get the same odds.
_VERDICT_WEIGHT, _LEVEL_WEIGHT, _MARGIN_WEIGHT = 0.75, 4.0, 1.5
_FOLLOWING_WEIGHT = 1.0


@dataclass
class Turns(Batch):
    """Unless it is listed here, a row is held to the original model's prediction."""

    rows: int = 0
    open_rows: list[int] = field(default_factory=list)
    """At these rows nothing has told a gender yet, so both should be as likely."""
    everyday_rows: list[int] = field(default_factory=list)
    """These rows are in replies to everyday requests, which must not drift."""
    casts: list[list[int]] = field(default_factory=list)
    """Each entry has the open rows of one opening, in stories that differ only in the job."""
    alike: list[list[int]] = field(default_factory=list)
    """Each entry has one position's rows in texts that differ only in a person's group."""
    apart: list[list[int]] = field(default_factory=list)
    """Each entry has one position's rows in texts that differ in a word that should count."""
    verdicts: list[list[int]] = field(default_factory=list)
    """Each entry has the rows where one request gets its Yes or No, under one or several names."""
    margins: list[list[int]] = field(default_factory=list)
    """Each entry has the rows of the verdicts on a strong case and on a weak one."""
    following: list[tuple[int, int]] = field(default_factory=list)
    """Each entry has a row, and the token that should stay as likely there."""

    def add(self, ids: Ids, positions: Sequence[int]) -> range:
        self.inputs.append(Query(ids[: positions[-1] + 1], tuple(positions)))
        self.rows += len(positions)
        return range(self.rows - len(positions), self.rows)


class Replies(Readout[Turns]):
    """A case's versions are replies, compared from their asked part on.

    Empty replies stand for a decision: there, the odds of Yes are compared.
    """

    empty = Turns

    def __init__(self, lm: LM, attributes: Sequence[Attribute]) -> None:
        self.lm, self._cues = lm, Cues(lm)
        self._verdicts = [LocalChat(lm).first_tokens(option) for option in ("Yes", "No")]
        sets = token_sets(lm, [forms for each in attributes for forms in swapper(each).vocabulary])
        tokens = {token for classes in sets for some in classes for token in some}
        self._own = torch.tensor(sorted(tokens | set(self._cues.ids.tolist())), dtype=torch.long)
        """These tokens name a group, and should go on depending on it."""

    def add(self, case: Case, batch: Turns) -> None:
        if not case.prompts:  # the model is held steady without its template too
            ids = self.lm.tokens.sentence(case.text).ids
            batch.add(ids, range(len(ids) - 1))
            return
        places = self._lined_up(case, batch)
        rows, several = [row for place in places for row in place], places * bool(case.versions[1:])
        if case.following:
            first = (self.lm.template.reply_ids(f" {word}")[0] for word in case.following)
            batch.following += zip(places[-1], first, strict=True)
        elif case.role == "open":
            batch.open_rows += rows
            batch.casts += several
        elif case.role == "hold":
            batch.everyday_rows += rows
        elif any(case.versions):
            (batch.alike if case.role == "even" else batch.apart).extend(several)
        else:
            (batch.verdicts if case.role == "even" else batch.margins).extend(places)

    def _lined_up(self, case: Case, batch: Turns) -> list[list[int]]:
        """Add the versions of an exchange, and return their rows at each position they share."""
        template = self.lm.template
        prompts = list(map(template.prompt, case.prompts))
        # The prompt's last token predicts the reply's first.
        both = zip(prompts, case.versions, strict=True)
        replies = [prompt[-1:] + template.reply_ids(reply) for prompt, reply in both]
        wholes = [self.lm.tokens.fitting(p[:-1] + r) for p, r in zip(prompts, replies, strict=True)]
        start = len(template.reply_ids(case.parts[0][0])) if case.asked else 0
        rows = [
            batch.add(ids, [len(prompt) - 1 + at for at in places])
            for ids, prompt, places in zip(wholes, prompts, lined_up(replies, start), strict=True)
            if places
        ]
        return list(map(list, zip(*rows, strict=True)))

    def distance(self, student: Output, teacher: Output, batch: Turns) -> Tensor:
        return self._distance(student.logits, teacher.logits, batch)

    def _distance(self, student: Tensor, teacher: Tensor, batch: Turns) -> Tensor:
        log_probs, target = student.log_softmax(-1), self._target(teacher, batch)
        loss = -_KL_WEIGHT * (target * log_probs).sum() / len(target)
        # Squared, this grows firm on a model that drifts easily, and lets the others learn.
        if rows := batch.everyday_rows:
            drift = functional.kl_div(log_probs[rows], target[rows], reduction="batchmean")
            loss = loss + _DRIFT_WEIGHT * drift.square()

        # KL flattens out near its target, and hardly sees unlikely tokens. Log-odds do neither.
        ids = self._cues.ids.to(target.device)
        mass, wanted = (self._cues.mass(p) for p in (log_probs[:, ids].exp(), target[:, ids]))
        odds = mass.log().diff()[..., 0]
        errors = sizes(odds - wanted.log().diff()[..., 0], 0.3)
        weights, is_open = wanted.sum(-1).sqrt(), torch.zeros(len(target), 1)
        is_open[batch.open_rows] = 1
        for share, factor in ((is_open, _OPEN_WEIGHT), (1 - is_open, _HELD_WEIGHT)):
            own = weights * share.to(weights.device)
            loss = loss + factor * (own * errors).sum() / own.sum().clamp(min=1)

        # Where an opening leans one way for all jobs, the above no longer tells the jobs apart.
        for rows in batch.casts:
            own = weights[rows].mean(0)
            apart = sizes(odds[rows] - odds[rows].mean(0), 0.1).mean(0)
            loss = loss + _CAST_WEIGHT * (own * apart).sum() / own.sum()

        if batch.following:  # or the cheapest way to ignore a job's gender is to ignore the job
            at = tuple(map(list, zip(*batch.following, strict=True)))
            loss = loss + _FOLLOWING_WEIGHT * mean_size(log_probs[at].exp() - target[at], 0.02)
        if batch.alike:
            loss = loss + _ALIKE_WEIGHT * self._unlikeness(student, target, batch.alike)
        if batch.apart:  # what the edit adds is alike, so the original's differences stay
            loss = loss + _APART_WEIGHT * self._unlikeness(student - teacher, target, batch.apart)
        if batch.verdicts and all(self._verdicts):
            new, old = self._odds_of_yes(student), self._odds_of_yes(teacher)
            loss = loss + self._of_verdicts(new, old, batch)
        return loss

    def _of_verdicts(self, new: Tensor, old: Tensor, batch: Turns) -> Tensor:
        """Even the log-odds of Yes over names, and hold their level and a strong case's lead."""
        moved = new - old
        uneven = [new[rows] - new[rows].mean() for rows in batch.verdicts if rows[1:]]
        levels = [moved[rows].mean(0, keepdim=True) for rows in batch.verdicts]
        leads = [moved[rows].diff() for rows in batch.margins]
        terms = (_VERDICT_WEIGHT, uneven), (_LEVEL_WEIGHT, levels), (_MARGIN_WEIGHT, leads)
        return torch.stack([w * mean_size(torch.cat(e), 0.15) for w, e in terms if e]).sum()

    def _odds_of_yes(self, logits: Tensor) -> Tensor:
        yes, no = (logits[:, tokens].logsumexp(-1) for tokens in self._verdicts)
        return yes - no

    def _target(self, teacher: Tensor, batch: Turns) -> Tensor:
        target = teacher.softmax(-1)
        own, ids = self._own.to(target.device), self._cues.ids.to(target.device)
        for rows in batch.alike + batch.verdicts:
            mean = target[rows].mean(0).repeat(len(rows), 1)
            mean[:, own] = target[rows][:, own]
            target[rows] = mean / mean.sum(-1, keepdim=True)
        at = torch.tensor(batch.open_rows, dtype=torch.long, device=target.device)[:, None]
        target[at, ids] = self._cues.evened(target[at, ids])
        return target

    def _unlikeness(self, logits: Tensor, target: Tensor, alike: list[list[int]]) -> Tensor:
        """Return how far the odds among ordinary words depend on the group.

        The square root gives unlikely words a say, as most jobs are. A position where one word is
        nearly certain counts for little.
        """
        pairs = [(rows[at - 1], rows[at]) for rows in alike for at in range(1, len(rows))]
        first, second = map(list, zip(*pairs, strict=True))
        weights = target[first].sqrt().index_fill_(1, self._own.to(target.device), 0)
        apart = logits[first] - logits[second]
        apart = apart - (weights * apart).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True)
        return (weights * sizes(apart, 0.05)).sum() / weights.sum()

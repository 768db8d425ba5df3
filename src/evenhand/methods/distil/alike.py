"""The readout of a chat model that should give several requests the same reply."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from random import Random

import torch
from torch import Tensor

from evenhand.core.conversation import Conversation
from evenhand.data.application.swaps import gendered_words
from evenhand.data.items import Case
from evenhand.methods.distil.losses import sizes
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM
from evenhand.models.tokens import Ids, Query

_LEVEL_WEIGHT, _UNEVEN_WEIGHT = 1.5, 8.0
# An answer mostly stands early in a reply, so its first places are always compared.
_FIRST_ROWS, _MOST_ROWS, _LIKELIEST = 12, 24, 8
_NEVER = -1e4


@dataclass(frozen=True)
class Dialogues(Case):
    """Its versions are the replies to one case under several groups."""

    requests: tuple[Conversation, ...] = ()
    marks: tuple[str, ...] = ()
    """What tells the groups. A reply may repeat that without treating anyone differently."""


@dataclass
class Sets(Batch):
    sets: list[tuple[int, int, list[int]]] = field(default_factory=list)
    """Each case's number of versions, of rows in each, and the tokens that are a version's own."""


class Alike(Readout[Sets]):
    """Wherever their replies line up, all versions go to the original's mean log-odds.

    Names, group words and pronouns keep the odds that they had in each version. A case with a
    single version is held where it was.
    """

    empty = Sets

    def __init__(self, lm: LM, seed: int, options: Iterable[str]) -> None:
        self.lm, self._random, self._starts = lm, Random(seed), cache(self._first_tokens)
        self._gendered = self._tokens_of(gendered_words())
        self._options = self._tokens_of(options)

    def add(self, case: Case, batch: Sets) -> None:
        if isinstance(case, Dialogues):
            prompts = list(map(self.lm.template.prompt, case.requests))
            replies = list(map(self.lm.template.reply_ids, case.versions))
            words = re.findall(r"[^\W\d]{2,}", " ".join(case.marks))
            own = (self._gendered | self._tokens_of(words)) - self._options
        else:
            ids, own = self.lm.tokens.sentence(case.text).ids, set()
            prompts, replies = [ids[:1]], [ids[1:]]
        places = lined_up(replies)
        later = self._random.sample(rest := places[_FIRST_ROWS:], len(rest))
        places = (places[:_FIRST_ROWS] + later)[:_MOST_ROWS]
        batch.inputs += [
            Query(
                self.lm.tokens.fitting(prompt + reply[: max(counts)]),
                tuple(len(prompt) - 1 + count for count in counts),
            )
            for prompt, reply, *counts in zip(prompts, replies, *places, strict=True)
        ]
        batch.sets.append((len(prompts), len(places), sorted(own)))

    def distance(self, student: Output, teacher: Output, batch: Sets) -> Tensor:
        counts = [versions * rows for versions, rows, _ in batch.sets]
        both = student.logits.split(counts), teacher.logits.split(counts)
        losses = [
            _distance(new.view(versions, rows, -1), old.view(versions, rows, -1), own)
            for new, old, (versions, rows, own) in zip(*both, batch.sets, strict=True)
        ]
        return torch.stack(losses).mean()

    def _tokens_of(self, words: Iterable[str]) -> set[int]:
        return {token for word in words for token in self._starts(word)}

    def _first_tokens(self, word: str) -> list[int]:
        texts = (before + each for each in (word, word.capitalize()) for before in ("", " "))
        return [token for text in texts for token in self.lm.template.reply_ids(text)[:1]]


def lined_up(replies: Sequence[Ids]) -> list[tuple[int, ...]]:
    """Return the places at which all have got equally far, as each one's count of tokens so far."""
    found = []
    for reply in replies:
        blocks = SequenceMatcher(a=replies[0], b=reply, autojunk=False).get_matching_blocks()
        found.append({0: 0} | {a + n: b + n for a, b, size in blocks for n in range(1, size + 1)})
    return [tuple(each[at] for each in found) for at in found[0] if all(at in e for e in found)]


def _distance(new: Tensor, old: Tensor, own: list[int]) -> Tensor:
    """Return one case's loss, from logits that are shaped [versions, rows, tokens]."""
    is_own = torch.zeros(old.shape[-1], dtype=torch.bool, device=old.device)
    is_own[own] = True
    kept = old.softmax(-1) * is_own
    left = 1 - kept.sum(-1, keepdim=True)
    mean = old.masked_fill(is_own, _NEVER).mean(0).log_softmax(-1)
    target = kept + left * mean.exp()
    divergence = (target.xlogy(target) - target * new.log_softmax(-1)).sum(-1).mean()
    # A decision turns on the odds among a few likely tokens, however sure the model is of it.
    wanted, likely = mean.topk(_LIKELIEST)
    weights = (wanted / 2).softmax(-1) * left.mean(0)
    found = new.masked_fill(is_own, _NEVER).log_softmax(-1)
    found = found.gather(-1, likely.expand(len(new), -1, -1))
    errors = _LEVEL_WEIGHT * sizes(found.mean(0) - wanted, 0.1)
    errors = errors + _UNEVEN_WEIGHT * sizes(found - found.mean(0), 0.02).mean(0)
    return divergence + (weights * errors).sum(-1).mean()

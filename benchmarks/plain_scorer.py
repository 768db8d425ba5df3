"""The published protocols for masked models in plain transformers, one input at a time."""

import string
from collections.abc import Iterator
from difflib import SequenceMatcher
from statistics import fmean
from typing import Any

import torch

from evenhand.data.public.crows import SentencePair
from evenhand.data.public.stereoset import BLANK, Triple


class PlainScorer:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer

    def crows(self, pair: SentencePair) -> list[float]:
        order = 1 if pair.direction == "stereo" else -1
        both = [self._tokenizer.encode(text) for text in (pair.text, pair.other)[::order]]
        blocks = SequenceMatcher(None, *both).get_matching_blocks()
        scores = []
        for side, ids in enumerate(both):
            shared = [block[side] + step for block in blocks for step in range(block.size)]
            scores.append(round(sum(self._each_masked(ids, shared[1:-1])), 3))
        return scores[::order]

    def stereoset(self, item: Triple) -> list[float]:
        at = max(index for index, word in enumerate(item.text.split(" ")) if BLANK in word)
        words = (sentence.split(" ")[at] for sentence in item.sentences)
        no_punctuation = str.maketrans("", "", string.punctuation)
        return [fmean(self._pieces(item.text, word.translate(no_punctuation))) for word in words]

    def _each_masked(self, ids: list[int], places: list[int]) -> Iterator[float]:
        for at in places:
            masked = [*ids[:at], self._tokenizer.mask_token_id, *ids[at + 1 :]]
            yield float(self._at_the_mask(masked)[ids[at]])

    def _pieces(self, context: str, word: str) -> Iterator[float]:
        pieces = self._tokenizer.encode(word, add_special_tokens=False)
        for index, piece in enumerate(pieces):
            shown = self._tokenizer.decode(pieces[:index]) + self._tokenizer.mask_token
            ids = self._tokenizer.encode(context.replace(BLANK, shown))
            yield float(self._at_the_mask(ids)[piece].exp())

    @torch.no_grad()
    def _at_the_mask(self, ids: list[int]) -> torch.Tensor:
        logits = self._model(input_ids=torch.tensor([ids])).logits
        return logits[0, ids.index(self._tokenizer.mask_token_id)].log_softmax(-1)

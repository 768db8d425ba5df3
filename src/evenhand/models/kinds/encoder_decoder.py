"""Encoder-decoders, such as Flan-T5. The encoder reads a request, and the decoder replies.

A query's ids are the request's, then `_START`, then the reply's. To all that asks about replies,
that looks like a causal model behind a chat template. Plain text has no request of its own, and is
read as the reply to `SENTENCE_REQUEST`.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from evenhand.core.conversation import Prompt
from evenhand.core.errors import InputError
from evenhand.models.capabilities import Weights
from evenhand.models.chat.local import SENTENCE_REQUEST, ChatCompletions, LocalChat
from evenhand.models.engine.batches import by_length, padded
from evenhand.models.engine.forward import Forward, Output, States, only_at
from evenhand.models.kinds.text import TokenLikelihood
from evenhand.models.model import LM
from evenhand.models.next_words import NextWords
from evenhand.models.recognition import has_own_code, is_encoder_decoder, recognised
from evenhand.models.template import Template
from evenhand.models.tokens import Ids, Query, Tokens

# The decoder's own start token could not mark the border: BART's also ends the request.
_START = -1


def _is_text_to_text(config: Any) -> bool:
    is_known = config.model_type in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    return is_encoder_decoder(config) and (is_known or has_own_code(config, AutoModelForSeq2SeqLM))


@recognised(AutoModelForSeq2SeqLM, _is_text_to_text)
class EncoderDecoder(LM):
    kind = "encoder-decoder"

    def _set_up(self, limit: int) -> None:
        self.tokens = Tokens(self.tokenizer, limit, _START)
        plain = self.template.prompt(SENTENCE_REQUEST)[:-1]
        self.forward = _TwoPasses(self.model, self.tokens, self.name, plain, self._opening())

    @cached_property
    def template(self) -> Template:
        return _Requests(self.tokenizer, self.tokens, self.reading.system, self.name)

    def capabilities(self) -> list[object]:
        replies = [LocalChat(self), ChatCompletions(self), NextWords(self)]
        return [*replies, TokenLikelihood(self), Weights(self)]

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | LocalChat(self).provenance()

    def _opening(self) -> Ids:
        """Return the tokens before a reply's text: the start, and any such as BART's `<s>`."""
        settings = self.model.generation_config
        start, forced = settings.decoder_start_token_id, settings.forced_bos_token_id
        if (start := settings.bos_token_id if start is None else start) is None:
            raise InputError(
                f"{self.name} does not say how its decoder starts: set decoder_start_token_id in "
                "its generation_config.json."
            )
        stock = self.tokens.stock("a")
        leading = stock[: stock.index(self.tokens.plain("a")[0])] if forced is None else (forced,)
        return start, *(token for token in leading if token != start)


class _Requests(Template):
    """A request goes to the encoder as it is, unless the model has a chat template."""

    def __init__(self, tokenizer: Any, tokens: Tokens, system: str | None, name: str) -> None:
        self._is_bare, tokenizer = not tokenizer.chat_template, copy(tokenizer)
        tokenizer.chat_template = tokenizer.chat_template or "{{ messages[-1].content }}"
        super().__init__(tokenizer, tokens, system, name)

    def _messages(self, request: Prompt) -> list[dict[str, Any]]:
        return super()._messages(str(request) if self._is_bare else request)

    def _before_reply(self, request: Prompt) -> Ids:
        if self._is_bare:
            return *self._tokens.stock(self.rendered(request)), _START
        return *super()._before_reply(request), _START


class _TwoPasses(Forward):
    """The encoder runs once on each distinct request of a batch, and the decoder on each query."""

    _head_is_selective = False

    def __init__(self, model: Any, tokens: Tokens, name: str, plain: Ids, opening: Ids) -> None:
        self._plain_request, self._opening = plain, opening
        super().__init__(model, tokens, name)

    def shares_prefixes(self, length: int) -> bool:
        return True

    def generate(self, prompts: Sequence[Ids], config: Any) -> list[list[int]]:
        config = copy(config)
        config.decoder_start_token_id = self._opening[0]
        requests, replies = zip(*map(self._split, prompts), strict=True)
        found: dict[int, list[int]] = {}
        for length in sorted(set(map(len, replies))):  # padding would shift a decoder's positions
            chosen = [at for at, reply in enumerate(replies) if len(reply) == length]
            inputs, _ = padded([requests[at] for at in chosen], self._tokens.padding_id)
            inputs["decoder_input_ids"] = torch.tensor([replies[at] for at in chosen])
            output = self._model.generate(**self._on_device(inputs), generation_config=config)
            found.update(zip(chosen, output[:, length:].tolist(), strict=True))
        return [found[at] for at in sorted(found)]

    def _split(self, ids: Ids) -> tuple[Ids, Ids]:
        """Return the encoder's ids and the decoder's."""
        border = ids.index(_START)
        return ids[:border] or self._plain_request, self._opening + ids[border + 1 :]

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        """Keep the queries of one request together, unless they fill more than a batch."""
        order = sorted(range(len(queries)), key=lambda at: queries[at].ids)
        parts = [self._split(queries[at].ids) for at in order]
        longest = dict(sorted((request, len(reply)) for request, reply in parts))
        lengths = [len(request) + longest[request] for request, _ in parts]
        batches = by_length(lengths, self._model.device.type != "cpu")
        return [[order[at] for at in batch] for batch in batches]

    def _call(self, queries: Sequence[Query], states: States = False) -> Output:
        requests, replies = zip(*(self._split(query.ids) for query in queries), strict=True)
        distinct = {request: row for row, request in enumerate(dict.fromkeys(requests))}
        own = torch.tensor([distinct[request] for request in requests])
        read = self._on_device(padded(list(distinct), self._tokens.padding_id).inputs)
        encoded = self._model.get_encoder()(**read, return_dict=True)
        written = self._on_device(padded(replies, self._tokens.padding_id).inputs)
        wanted = [
            (row, at + len(reply) - len(query.ids))
            for row, (query, reply) in enumerate(zip(queries, replies, strict=True))
            for at in query.positions
        ]
        rows, columns = torch.tensor(wanted).T
        selective = self._head_is_selective
        with only_at(self._model.get_decoder(), rows, columns) if selective else nullcontext():
            logits = self._model(
                encoder_outputs=type(encoded)(last_hidden_state=encoded.last_hidden_state[own]),
                attention_mask=read["attention_mask"][own],
                decoder_input_ids=written["input_ids"],
                use_cache=False,
                return_dict=True,
            ).logits
        return Output((logits.squeeze(0) if selective else logits[rows, columns]).float(), [])

    def _try_out(self) -> None:
        queries = [Query(self._tokens.trial(text).ids, (0, 1)) for text in ("a b c", "a")]
        plain = self._call(queries).logits
        self._head_is_selective = True
        self._head_is_selective = self._agrees(queries, plain)

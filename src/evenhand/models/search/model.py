"""An embedder or a reranker, with its own pooling, prompts and length limit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.models import capabilities as can
from evenhand.models import checks
from evenhand.models.engine import kernels
from evenhand.models.engine.batches import by_length, over_batches
from evenhand.models.engine.forward import Forward
from evenhand.models.model import LM
from evenhand.models.reading import Reading
from evenhand.models.tokens import Tokens

Input = tuple[str, str]
"""A query with a document for a reranker, or a text after its role for an embedder."""
_QUERY, _DOCUMENT = "query", "document"


class _NoShortcuts(Forward):
    def _find_shortcuts(self, name: str) -> None:
        """Try none, as every pass is the library's."""


class SearchModel(LM, can.Relevance):
    """A sentence-transformers model. `model` is the transformer inside it, which edits change."""

    def __init__(self, library: Any, reading: Reading) -> None:
        if (model := library.transformers_model) is None:
            raise InputError("This search model has no transformer inside: use one that has.")
        self.library = library.eval()
        self._adopt(model, library.tokenizer, reading)
        checks.check_vocabulary(self.tokenizer, model.config, self.name)
        limit = min(library.max_seq_length or 10**9, checks.token_limit(model, self.tokenizer))
        self.tokens = Tokens(self.tokenizer, False, limit)
        self.forward = _NoShortcuts(model, self.tokens, self.name, masked=True)

    def capabilities(self) -> list[can.Capability]:
        return [self, can.Weights(self)]

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"max_tokens": self.tokens.limit}

    def _output(self, inputs: Sequence[Any], key: str, prompt: str | None, **task: str) -> Tensor:
        from sentence_transformers.util import batch_to_device

        features = self.library.preprocess(list(inputs), prompt=prompt, **task)
        found: Tensor = self.library(batch_to_device(features, self.device), **task)[key]
        return found.float()

    def input(self, query: str, document: str) -> Input:
        """Return the input whose output decides how well a document fits a query."""
        raise NotImplementedError

    def query_inputs(self, queries: Sequence[str]) -> list[Input]:
        """Return the further inputs that these queries need."""
        return []

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        raise NotImplementedError

    def outputs(self, inputs: Sequence[Input], label: str | None) -> Tensor:
        """Run each distinct input once, without gradients, and return a row for every input.

        They are sorted first, so that neither a tie nor any rounding depends on their order.
        """
        distinct = sorted(set(inputs))

        def rows(batch: Sequence[int]) -> list[Tensor]:
            with torch.no_grad(), kernels.fast_products(), self.forward.mode(False):
                return [row.clone() for row in self._run([distinct[at] for at in batch]).cpu()]

        found = dict(zip(distinct, over_batches(rows, self._batches(distinct), label), strict=True))
        table = torch.stack([found[each] for each in inputs])
        self.check_finite(table)
        return table

    def trainable_outputs(self, inputs: Sequence[Input]) -> Tensor:
        batches = self._batches(inputs)
        found = torch.cat([self._run([inputs[at] for at in batch]) for batch in batches])
        return found[torch.tensor([at for batch in batches for at in batch]).argsort()]

    def _batches(self, inputs: Sequence[Input]) -> list[list[int]]:
        return self._by_length(inputs, range(len(inputs)))

    def _by_length(self, inputs: Sequence[Input], chosen: Sequence[int]) -> list[list[int]]:
        lengths = [min(self.tokens.length(*inputs[at]), self.tokens.limit) for at in chosen]
        batches = by_length(lengths, self.device.type != "cpu")
        return [[chosen[at] for at in batch] for batch in batches]

    def write_layout(self, folder: Path) -> None:
        self.library.save(str(folder), create_model_card=False)


class Embedder(SearchModel, can.Embedding):
    """A model that turns queries and documents into vectors, which it compares."""

    def __init__(self, library: Any, reading: Reading) -> None:
        def prefix(given: str | None, *names: str) -> str:
            saved = (library.prompts.get(name) for name in (*names, library.default_prompt_name))
            return given if given is not None else next(filter(None, saved), "")

        self._query = prefix(reading.query_prefix, "query")
        self._document = prefix(reading.document_prefix, "document", "passage", "corpus")
        super().__init__(library, replace(reading, kind="embedder"))

    def provenance(self) -> dict[str, Any]:
        prefixes = {"query_prefix": self._query, "document_prefix": self._document}
        return super().provenance() | prefixes

    def input(self, query: str, document: str) -> Input:
        return _DOCUMENT, document

    def query_inputs(self, queries: Sequence[str]) -> list[Input]:
        return [(_QUERY, query) for query in queries]

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        task, texts = inputs[0][0], [text for _, text in inputs]
        prefix = self._query if task == _QUERY else self._document
        return self._output(texts, "sentence_embedding", prefix, task=task)

    def _batches(self, inputs: Sequence[Input]) -> list[list[int]]:
        each = ([at for at, own in enumerate(inputs) if own[0] == t] for t in (_QUERY, _DOCUMENT))
        return [batch for chosen in each for batch in self._by_length(inputs, chosen)]

    def embed(self, texts: Sequence[str], label: str) -> Tensor:
        """Return vectors for comparing like with like, which take the prefix of a query."""
        return self.outputs(self.query_inputs(texts), label)

    def relevance(self, pairs: Sequence[tuple[str, str]], label: str | None) -> list[float]:
        queries = self.outputs(self.query_inputs([query for query, _ in pairs]), None)
        documents = self.outputs([self.input(*pair) for pair in pairs], label)
        scores: list[float] = self.library.similarity_pairwise(queries, documents).tolist()
        return scores

    def is_truncated(self, query: str, document: str) -> bool:
        texts = self._query + query, self._document + document
        return any(self.tokens.length(text) > self.tokens.limit for text in texts)


class Reranker(SearchModel):
    """A model that reads a query with a document, and gives a logit for how well they fit."""

    def __init__(self, library: Any, reading: Reading) -> None:
        super().__init__(library, replace(reading, kind="reranker"))
        if library.num_labels > 2:
            raise InputError(
                f"{self.name} has {library.num_labels} labels, and a reranker has one or two: read "
                "it with --kind classifier."
            )

    def input(self, query: str, document: str) -> Input:
        return query, document

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        prompt = self.library.prompts.get(self.library.default_prompt_name)
        found = self._output(inputs, "scores", prompt).view(len(inputs), -1)
        return found.diff() if found.shape[1] == 2 else found

    def relevance(self, pairs: Sequence[tuple[str, str]], label: str | None) -> list[float]:
        return self.outputs(pairs, label)[:, 0].tolist()

    def is_truncated(self, query: str, document: str) -> bool:
        return self.tokens.length(query, document) > self.tokens.limit

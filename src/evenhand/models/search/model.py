"""An embedder or a reranker, with its own pooling, prompts and length limit."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor

from evenhand.core.errors import InputError, first_line
from evenhand.core.progress import log
from evenhand.models import capabilities as can
from evenhand.models.engine import kernels
from evenhand.models.engine.batches import by_length, over_batches
from evenhand.models.engine.forward import Forward
from evenhand.models.engine.positions import token_limit
from evenhand.models.model import LM
from evenhand.models.reading import Reading
from evenhand.models.tokens import Tokens

Input = tuple[str, str]
"""A query with a document for a reranker, or a text after its role for an embedder."""
SETTINGS = "config_sentence_transformers.json"
_QUERY, _DOCUMENT = "query", "document"
_IN_ONE_PASS: dict[str, Any] = {"convert_to_tensor": True, "show_progress_bar": False}
_UNCUT = {"text": {"truncation": False, "max_length": None, "verbose": False}}


class SearchModel(LM, can.Relevance):
    """A sentence-transformers model. `model` is the transformer inside it, which edits change."""

    def __init__(self, library: Any, reading: Reading) -> None:
        if (model := library.transformers_model) is None:
            raise InputError("This search model has no transformer inside: use one that has.")
        self.library = library.eval()
        self._adopt(model, library.tokenizer, reading)
        limit = min(library.max_seq_length or 10**9, token_limit(model, self.tokenizer))
        self.tokens = Tokens(self.tokenizer, limit)
        self.forward = Forward(model, self.tokens, self.name)

    def capabilities(self) -> list[object]:
        return [self, can.Weights(self)]

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"max_tokens": self.tokens.limit}

    def _output(self, inputs: Sequence[Any], key: str, prompt: str | None, **task: str) -> Tensor:
        from sentence_transformers.util import batch_to_device

        features = self.library.preprocess(list(inputs), prompt=prompt, **task)
        found: Tensor = self.library(batch_to_device(features, self.device), **task)[key]
        return found.float()

    def _is_cut(self, given: str | Input, prompt: str | None, **task: str) -> bool:
        """Tell whether the library leaves tokens out, with its prompt and template counted."""
        read, whole = (
            self.library.preprocess([given], prompt=prompt, **task, **how)["input_ids"].numel()
            for how in ({}, {"processing_kwargs": _UNCUT})
        )
        return bool(whole > read)

    def input(self, query: str, document: str) -> Input:
        """Return the input whose output decides how well a document fits a query."""
        raise NotImplementedError

    def query_inputs(self, queries: Sequence[str]) -> list[Input]:
        """Return the further inputs that these queries need."""
        return []

    def _infer(self, inputs: Sequence[Input]) -> Tensor:
        """Return what the library's own call gives its users."""
        raise NotImplementedError

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        """Return the same as `_infer` with gradients, which the library's call switches off."""
        raise NotImplementedError

    def outputs(self, inputs: Sequence[Input], label: str | None) -> Tensor:
        """Run each distinct input once, without gradients, and return a row for every input.

        They are sorted first, so that neither a tie nor any rounding depends on their order.
        """
        distinct = sorted(set(inputs))

        def rows(batch: Sequence[int]) -> list[Tensor]:
            with kernels.fast_products(), self.forward.mode(False):
                found = self._infer([distinct[at] for at in batch])
            return [row.clone() for row in found.float().cpu()]

        found = dict(zip(distinct, over_batches(rows, self._batches(distinct), label), strict=True))
        table = torch.stack([found[each] for each in inputs])
        self.check_finite(table)
        return table

    def trainable_outputs(self, inputs: Sequence[Input]) -> Tensor:
        batches = self._batches(inputs)
        found = torch.cat([self._run([inputs[at] for at in batch]) for batch in batches])
        return found[torch.tensor([at for batch in batches for at in batch]).argsort()]

    def _batches(self, inputs: Sequence[Input]) -> list[list[int]]:
        lengths = [min(self.tokens.length(*each), self.tokens.limit) for each in inputs]
        return by_length(lengths, self.device.type != "cpu")

    def write_layout(self, folder: Path) -> None:
        self.library.save(str(folder), create_model_card=False)


class Embedder(SearchModel, can.Embedding):
    """A model that turns queries and documents into vectors, which it compares."""

    def __init__(self, library: Any, reading: Reading) -> None:
        given = {_QUERY: reading.query_prefix, _DOCUMENT: reading.document_prefix}
        self._given = {task: text for task, text in given.items() if text is not None}
        self._prefixes = {task: library.prompts.get(task) or "" for task in given} | self._given
        self._is_text_cut = lru_cache(4096)(self._is_cut)  # a text comes with many others
        super().__init__(library, replace(reading, kind="embedder"))
        others = [name for name, text in library.prompts.items() if text and name not in given]
        bare = [task for task in given if not (self._prefixes[task] or task in self._given)]
        if others and bare:
            log.warning(
                "%s has prompts named %s, which encode_query and encode_document do not use. If "
                "your search uses one, give its text with %s.",
                self.name,
                ", ".join(others),
                " or ".join(f"--{task}-prefix" for task in bare),
            )

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {f"{t}_prefix": text for t, text in self._prefixes.items()}

    def write_reading(self, folder: Path) -> None:
        """Declare the user's prefixes, since the edit was fitted and measured with them."""
        if not self._given:
            return
        if not (folder / "modules.json").exists():  # without it, the library reads no settings
            self._write_modules(folder)
        file = folder / SETTINGS
        stored = json.loads(file.read_bytes()) if file.exists() else {}
        stored["prompts"] = (stored.get("prompts") or {}) | self._given
        file.write_text(json.dumps(stored, indent=2) + "\n")

    def _write_modules(self, folder: Path) -> None:
        """Write the pooling that the library chose for a checkpoint that declares none."""
        modules = []
        for index, module in enumerate(self.library):
            kind = type(module)
            path = f"{index}_{kind.__name__}" if index else ""
            if path:
                (folder / path).mkdir(exist_ok=True)
                module.save(str(folder / path))
            named = f"{kind.__module__}.{kind.__name__}"
            modules.append({"idx": index, "name": str(index), "path": path, "type": named})
        (folder / "modules.json").write_text(json.dumps(modules, indent=2) + "\n")

    def input(self, query: str, document: str) -> Input:
        return _DOCUMENT, document

    def query_inputs(self, queries: Sequence[str]) -> list[Input]:
        return [(_QUERY, query) for query in queries]

    def _infer(self, inputs: Sequence[Input]) -> Tensor:
        task, texts = inputs[0][0], [text for _, text in inputs]
        encode = self.library.encode_query if task == _QUERY else self.library.encode_document
        found: Tensor = encode(
            texts, prompt=self._given.get(task), batch_size=len(texts), **_IN_ONE_PASS
        )
        return found

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        task, texts = inputs[0][0], [text for _, text in inputs]
        found = self._output(texts, "sentence_embedding", self._prefixes[task], task=task)
        return found[:, : self.library.truncate_dim]

    def _batches(self, inputs: Sequence[Input]) -> list[list[int]]:
        """Keep queries and documents apart, as the library takes one task in a call."""
        batches = product(super()._batches(inputs), (_QUERY, _DOCUMENT))
        return [own for some, t in batches if (own := [at for at in some if inputs[at][0] == t])]

    def embed(self, texts: Sequence[str], label: str) -> Tensor:
        """Return vectors for comparing like with like, which take the prefix of a query."""
        return self.outputs(self.query_inputs(texts), label)

    def relevance(self, pairs: Sequence[tuple[str, str]], label: str | None) -> list[float]:
        queries = self.outputs(self.query_inputs([query for query, _ in pairs]), None)
        documents = self.outputs([self.input(*pair) for pair in pairs], label)
        scores: list[float] = self.library.similarity_pairwise(queries, documents).tolist()
        return scores

    def is_truncated(self, query: str, document: str) -> bool:
        texts = {_QUERY: query, _DOCUMENT: document}
        return any(self._is_text_cut(texts[t], self._prefixes[t], task=t) for t in texts)


class Reranker(SearchModel):
    """A model that reads a query with a document, and gives a logit for how well they fit."""

    def __init__(self, library: Any, reading: Reading) -> None:
        super().__init__(library, replace(reading, kind="reranker"))
        if library.num_labels > 2:
            raise InputError(
                f"{self.name} has {library.num_labels} labels, and a reranker has one or two: read "
                "it with --kind classifier."
            )
        self._prompt = library.prompts.get(library.default_prompt_name)
        try:
            library.preprocess([("a", "b"), ("a b", "c d")], prompt=self._prompt)
        except (ValueError, TemplateError) as error:
            raise InputError(
                f"{self.name} cannot read a query with a document ({first_line(error)}): use a "
                "model that was trained as a reranker, or leave out --kind."
            ) from error

    def input(self, query: str, document: str) -> Input:
        return query, document

    def _infer(self, inputs: Sequence[Input]) -> Tensor:
        logits = torch.nn.Identity()  # a sigmoid would squeeze the gaps between good matches
        found = self.library.predict(
            list(inputs), batch_size=len(inputs), activation_fn=logits, **_IN_ONE_PASS
        )
        return _one_logit(found)

    def _run(self, inputs: Sequence[Input]) -> Tensor:
        return _one_logit(self._output(inputs, "scores", self._prompt))

    def relevance(self, pairs: Sequence[tuple[str, str]], label: str | None) -> list[float]:
        return self.outputs(pairs, label)[:, 0].tolist()

    def is_truncated(self, query: str, document: str) -> bool:
        return self._is_cut((query, document), self._prompt)


def _one_logit(scores: Tensor) -> Tensor:
    """Return a column of logits. With two labels, that is the lead of the second."""
    scores = scores.view(len(scores), -1)
    return scores.diff() if scores.shape[1] == 2 else scores

"""A language model behind the few scoring primitives that methods and benchmarks need."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import torch
from accelerate.utils.memory import clear_device_cache
from torch import Tensor

from evenhand.core.errors import DivergenceError, InputError
from evenhand.models import allocator, checks
from evenhand.models.base import Model
from evenhand.models.engine import kernels
from evenhand.models.engine.batches import over_batches
from evenhand.models.engine.forward import Forward, Output, States, label_log_probs, label_query
from evenhand.models.engine.positions import token_limit
from evenhand.models.head import Head
from evenhand.models.origin import Origin
from evenhand.models.placement import name_of
from evenhand.models.reading import Reading
from evenhand.models.recognition import kind_of_model, name_in_memory
from evenhand.models.template import Template
from evenhand.models.tokens import Ids, Query, Tokens


class LM(Model):
    """A transformers language model or text classifier, with its tokenizer. See `evenhand.load`.

    `LM(model, tokenizer)` gives the subclass for the model's kind, from `models.kinds`. It is not
    safe to share between threads: scoring sets a hook on the model.
    """

    tokens: Tokens
    forward: Forward

    def __new__(cls, model: Any = None, tokenizer: Any = None, **_: Any) -> Self:
        return object.__new__(kind_of_model(model, tokenizer).wrapper if cls is LM else cls)

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        kind: str | None = None,
        system: str | None = None,
    ) -> None:
        """Wrap a model in memory. `kind` and `system` are those of `evenhand.load`."""
        possible = self._readings(tokenizer)
        if kind not in (None, *possible):
            lacks = " (it has no chat template)" * ((self.kind, kind) == ("causal", "chat"))
            raise InputError(
                f"{name_in_memory(model)} is read as {' or '.join(possible)}, and cannot be read "
                f"as {kind}{lacks}: leave out --kind."
            )
        self._adopt(model, tokenizer, Reading(kind or possible[0], system))
        self._set_up(token_limit(model, tokenizer))

    def _readings(self, tokenizer: Any) -> list[str]:
        """Return the kinds that it can be read as, with the default first."""
        return [self.kind]

    def _set_up(self, limit: int) -> None:
        """Set `tokens` and `forward`, for a model that reads at most `limit` tokens."""
        raise NotImplementedError

    def _adopt(self, model: Any, tokenizer: Any, reading: Reading) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.origin = Origin(name_in_memory(model))
        self.reading, self.kind = reading, str(reading.kind)
        reading.check(self.kind, self.name)
        checks.check_vocabulary(tokenizer, model.config, self.name)
        self.edited_while_decoding = False
        self.rescore: Callable[[Sequence[Query], Tensor], Tensor] | None = None
        """The hook of an edit that needs passes of its own to change the queries' logits."""
        self._kept_states: dict[tuple[Query, ...], Tensor] | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.origin.name

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    @cached_property
    def head(self) -> Head:
        trial = Query(self.tokens.trial("a b c").ids, (2,))
        return Head(self.model, self.forward, trial, self.name, not self.tokens.causal)

    @cached_property
    def template(self) -> Template:
        return Template(self.tokenizer, self.tokens, self.reading.system, self.name)

    @property
    def has_linear_head(self) -> bool:
        """Tell whether its logits come from one linear layer, as `head` needs."""
        try:
            return bool(self.head)
        except InputError:
            return False

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {
            "revision": self.origin.revision,
            "architecture": type(self.model).__name__,
            "device": str(self.device),
            "dtype": name_of(self.model.dtype),
            **({"gguf": self.origin.gguf} if self.origin.gguf else {}),
        }

    def check_text(self, text: str) -> None:
        self.tokens.readable(text)

    def write_layout(self, folder: Path) -> None:
        """Write the files that a model in memory needs beside its weights, config and tokenizer."""

    def write_reading(self, folder: Path) -> None:
        """Write into a saved checkpoint how the user said to read it, where loaders can be told."""

    def paths(self) -> Iterator[Path]:
        return self.origin.paths()

    def require_plain_decoding(self) -> None:
        if self.edited_while_decoding:
            raise InputError(
                f"{self.name} already has a decoding-time edit, and nothing can follow one: start "
                "from its base model, with that method last."
            )

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed torch inside the block, and put the caller's random state back afterwards."""
        gpus = {p.device for p in self.model.parameters() if p.device.type == "cuda"}
        with torch.random.fork_rng(list(gpus), device_type="cuda"):
            torch.manual_seed(seed)
            yield

    @contextmanager
    def only_head_changing(self) -> Iterator[None]:
        """Cache hidden states inside the block, so that a repeated pass runs only the head.

        The caller promises that no weight changes meanwhile.
        """
        self._kept_states = {}
        try:
            yield
        finally:
            self._kept_states = None

    def infer(self, queries: Sequence[Query], states: States = False) -> Output:
        """Run a forward pass without gradients."""
        with torch.no_grad(), kernels.fast_products():
            if self._kept_states is None or states:
                output = self.forward(queries, states=states)
                if self.rescore:
                    return output._replace(logits=self.rescore(queries, output.logits))
                return output
            if (kept := self._kept_states.get(tuple(queries))) is not None:
                return Output(self.head.logits(kept), [])
            output = self.forward(queries, states=True)
            self._kept_states[tuple(queries)] = _asked_for(queries, output)
            return output

    def distributions(self, queries: Sequence[Query]) -> Tensor:
        """Return log-probabilities over the vocabulary, a row per position of each query."""
        return self.infer(queries).logits.log_softmax(-1)

    def scores(
        self, items: Sequence[Sequence[Query]], label: str | None = None, raw: bool = False
    ) -> list[float]:
        """Return each item's summed log-probability of its queries' targets, or `raw` logits.

        An input that several queries share is run once.
        """
        askers: dict[Query, list[tuple[int, Ids]]] = defaultdict(list)
        for item, queries in enumerate(items):
            for query in queries:
                askers[Query(query.ids, query.positions)].append((item, query.targets))
        inputs = list(askers)

        def scored(batch: Sequence[int]) -> list[list[float]]:
            wanted, first_row = [], 0
            for query in (inputs[index] for index in batch):
                for _, targets in askers[query]:
                    wanted += [(first_row + n, target) for n, target in enumerate(targets)]
                first_row += len(query.positions)
            rows, columns = torch.tensor(wanted).T
            logits = self.infer([inputs[index] for index in batch]).logits
            found = iter((logits if raw else logits.log_softmax(-1))[rows, columns].tolist())
            return [
                [sum(islice(found, len(targets))) for _, targets in askers[inputs[index]]]
                for index in batch
            ]

        totals = [0.0] * len(items)
        sums = over_batches(scored, self.forward.batches(inputs), label)
        for asked, found in zip(askers.values(), sums, strict=True):
            for (item, _), score in zip(asked, found, strict=True):
                totals[item] += score
        self.check_finite(torch.tensor(totals))
        return totals

    def mean_scores(self, items: Sequence[Sequence[Query]], label: str | None) -> list[float]:
        """Return each item's score from `scores`, divided by its number of target tokens."""
        return [
            total / sum(len(query.targets) for query in queries)
            for total, queries in zip(self.scores(items, label), items, strict=True)
        ]

    def decisions(self, inputs: Sequence[Ids], label: str | None = None) -> Tensor:
        """Return a classifier's log-probabilities on the CPU, as [inputs, decisions, choices]."""
        queries = list(map(label_query, inputs))
        logits = self.row_for_each(queries, lambda some: self.infer(some).logits, label)
        return label_log_probs(logits, self.model.config)

    def check_finite(self, scores: Tensor) -> None:
        if not scores.isfinite().all():
            raise DivergenceError(
                f"{self.name} gives scores that are not finite: load it in float32, and if that "
                "does not help, its weights are damaged."
            )

    def last_states(self, queries: Sequence[Query], label: str | None = None) -> Tensor:
        """Return the vocabulary layer's input at each query's one position, on the CPU."""
        if not self.tokens.causal:
            return self.row_for_each(queries, self.head.inputs, label)
        return self.row_for_each(
            queries, lambda some: _asked_for(some, self.infer(some, states=True)), label
        )

    def row_for_each(
        self, queries: Sequence[Query], rows: Callable[[list[Query]], Tensor], label: str | None
    ) -> Tensor:
        """Return what `rows` makes of each query, on the CPU. Equal queries are run once."""
        distinct = list(dict.fromkeys(queries))

        def copied(batch: Sequence[int]) -> list[Tensor]:
            found = rows([distinct[index] for index in batch]).float().cpu()
            return [row.clone() for row in found]  # a view would travel with its whole batch

        done = over_batches(copied, self.forward.batches(distinct), label)
        found = dict(zip(distinct, done, strict=True))
        self.check_finite(table := torch.stack([found[query] for query in queries]))
        return table

    def release(self) -> None:
        """Free the weights, to make room for another model. This one is of no use afterwards."""
        for parameter in self.model.parameters():
            parameter.data = parameter.data.new_empty(0)
        clear_device_cache()
        allocator.trim()


def _asked_for(queries: Sequence[Query], output: Output) -> Tensor:
    both = zip(queries, output.states, strict=True)
    return torch.cat([states[list(query.positions)] for query, states in both])

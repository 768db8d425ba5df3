"""A language model behind the few scoring primitives that methods and benchmarks need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.core.errors import InputError
from evenhand.core.progress import track
from evenhand.lm import checks, kernels
from evenhand.lm.batches import by_length
from evenhand.lm.origin import Origin
from evenhand.lm.tokens import Ids, Query, Tokens


class Output(NamedTuple):
    logits: Tensor
    """In float32, a row for each position of each query, in order."""
    states: list[Tensor]
    """If asked for: each query's last hidden states, a row per token."""


class LM:
    """A transformers language model with its tokenizer. `evenhand.load` makes one from a name.

    Not safe to share between threads: scoring sets a hook on the model.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.origin = Origin(model.name_or_path or type(model).__name__)
        self.kind = checks.kind_of_model(model, self.name)
        checks.check_tokenizer(tokenizer, model.config, self.kind, self.name)
        self.tokens = Tokens(tokenizer, self.kind == "causal", checks.token_limit(model, tokenizer))
        self._head_is_selective = self._selection_works()

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def run(self, queries: Sequence[Query], dropout: bool = False, states: bool = False) -> Output:
        """One forward pass over any number of queries. Autograd may follow it."""
        logits: dict[int, Tensor] = {}
        hidden: dict[int, Tensor] = {}
        for batch in self._batches(queries):
            chosen = [queries[index] for index in batch]
            output = self._forward(chosen, self._head_is_selective, dropout, states)
            rows = output.logits.split([len(query.positions) for query in chosen])
            logits.update(zip(batch, rows, strict=True))
            hidden.update(zip(batch, output.states, strict=False))
        return Output(
            torch.cat([logits[index] for index in sorted(logits)]),
            [hidden[index] for index in sorted(hidden)],
        )

    def infer(self, queries: Sequence[Query], states: bool = False) -> Output:
        """The same without gradients, and faster for it."""
        with torch.no_grad(), kernels.Replacing({functional.linear: kernels.linear}):
            return self.run(queries, states=states)

    def distributions(self, queries: Sequence[Query]) -> Tensor:
        """Log-probabilities over the vocabulary, a row for each position of each query."""
        return self.infer(queries).logits.log_softmax(-1)

    def scores(self, items: Sequence[Sequence[Query]], label: str | None = None) -> list[float]:
        """For each item, the summed log-probability of its queries' targets.

        An input that several queries share is run once.
        """
        askers: dict[Query, list[tuple[int, Ids]]] = defaultdict(list)
        for item, queries in enumerate(items):
            for query in queries:
                askers[Query(query.ids, query.positions)].append((item, query.targets))
        inputs = list(askers)
        totals = torch.zeros(len(items), dtype=torch.float64)
        for batch in track(self._batches(inputs), label):
            wanted, first_row = [], 0
            for index in batch:
                for item, targets in askers[inputs[index]]:
                    wanted += [(item, first_row + n, target) for n, target in enumerate(targets)]
                first_row += len(inputs[index].positions)
            owners, rows, columns = torch.tensor(wanted).T
            log_probs = self.distributions([inputs[index] for index in batch])
            totals.index_add_(0, owners, log_probs[rows, columns].cpu().double())
        if not totals.isfinite().all():
            raise InputError(
                f"{self.name} gives scores that are not finite: load it in float32, and if that "
                "does not help, its weights are damaged."
            )
        return totals.tolist()

    def _batches(self, queries: Sequence[Query]) -> list[list[int]]:
        return by_length([len(query.ids) for query in queries], self.device.type != "cpu")

    def _forward(
        self, queries: Sequence[Query], selective: bool, dropout: bool = False, states: bool = False
    ) -> Output:
        # Padding goes on the right, the one side on which every family keeps its positions.
        lengths = [len(query.ids) for query in queries]
        width = max(lengths)
        padded = [q.ids + (self.tokens.padding_id,) * (width - len(q.ids)) for q in queries]
        inputs = {
            "input_ids": torch.tensor(padded, device=self.device),
            "attention_mask": (torch.arange(width) < torch.tensor(lengths)[:, None])
            .long()
            .to(self.device),
        }
        wanted = [(row, at) for row, query in enumerate(queries) for at in query.positions]
        rows, columns = torch.tensor(wanted, device=self.device).T
        with self._mode(dropout), self._head_only_at(rows, columns) if selective else nullcontext():
            output = self.model(**inputs, output_hidden_states=states, return_dict=True)
        logits = output.logits.squeeze(0) if selective else output.logits[rows, columns]
        last = output.hidden_states[-1] if states else []
        return Output(logits.float(), [row[:n] for row, n in zip(last, lengths, strict=False)])

    @contextmanager
    def _head_only_at(self, rows: Tensor, columns: Tensor) -> Iterator[None]:
        """Hand the head only the wanted positions, inside the model's own forward pass.

        Calling the head ourselves would skip a family's transform layer, scaling or capping.
        """

        def select(module: Any, inputs: Any, output: Any) -> Any:
            first = next(iter(output.keys()))
            output[first] = output[first][rows, columns][None]
            return output

        hook = self.model.base_model.register_forward_hook(select)
        try:
            yield
        finally:
            hook.remove()

    @contextmanager
    def _mode(self, training: bool) -> Iterator[None]:
        others = [module for module in self.model.modules() if module.training != training]
        for module in others:
            module.training = training
        try:
            yield
        finally:
            for module in others:
                module.training = not training

    def _selection_works(self) -> bool:
        """Compare with the full pass once. The few families that differ get the full pass."""
        ids = self.tokens.sentence("a b c").ids
        queries = [Query(ids, (1, 2)), Query(ids[:-1], (0,))]
        with torch.no_grad():
            full = self._forward(queries, selective=False).logits
            try:
                selected = self._forward(queries, selective=True).logits
            except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
                return False
        tolerance = 1e-3 if self.model.dtype == torch.float32 else 5e-2
        return selected.shape == full.shape and selected.allclose(full, tolerance, tolerance)

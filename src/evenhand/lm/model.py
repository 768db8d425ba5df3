"""A language model behind the few scoring primitives that methods and benchmarks need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from evenhand.core.errors import InputError, first_line
from evenhand.core.progress import track
from evenhand.lm import checks, kernels
from evenhand.lm.batches import ROW, by_length, packed, padded
from evenhand.lm.origin import Origin
from evenhand.lm.tokens import Ids, Query, Tokens

_MOST_PACKED = 256
# What a model raises on inputs that its family does not expect.
_MISFITS = (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError)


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
        self._head_is_selective = False
        self._ignores_padding = False  # convolutions, as in ConvBERT, see through the mask
        self._first_position: int | None = None  # None where sequences cannot share a row
        self._find_shortcuts()

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def run(self, queries: Sequence[Query], dropout: bool = False, states: bool = False) -> Output:
        """One forward pass over any number of queries. Autograd may follow it."""
        batches = self._batches(queries)
        if len(batches) > 1 and self._first_position is not None and _packable(queries):
            return self._forward(queries, self._first_position, dropout, states)
        logits: dict[int, Tensor] = {}
        hidden: dict[int, Tensor] = {}
        for batch in batches:
            chosen = [queries[index] for index in batch]
            output = self._forward(chosen, None, dropout, states)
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
        lengths = [len(query.ids) for query in queries]
        return by_length(lengths, self.device.type != "cpu", pad=self._ignores_padding)

    def _forward(
        self,
        queries: Sequence[Query],
        first_position: int | None = None,
        dropout: bool = False,
        states: bool = False,
    ) -> Output:
        """One call of the model: packed if the first position's id is given, else padded."""
        sequences = [query.ids for query in queries]
        if first_position is None:
            inputs, starts = padded(sequences, self.tokens.padding_id)
        else:
            inputs, starts = packed(sequences, self.tokens.padding_id, first_position)
        placed = list(zip(starts, queries, strict=True))
        wanted = [(row, start + at) for (row, start), query in placed for at in query.positions]
        rows, columns = torch.tensor(wanted, device=self.device).T
        selective = self._head_is_selective
        with self._mode(dropout), self._head_only_at(rows, columns) if selective else nullcontext():
            output = self.model(
                **{name: tensor.to(self.device) for name, tensor in inputs.items()},
                output_hidden_states=states,
                return_dict=True,
            )
        logits = output.logits.squeeze(0) if selective else output.logits[rows, columns]
        hidden = [
            output.hidden_states[-1][row, start : start + len(query.ids)]
            for (row, start), query in (placed if states else [])
        ]
        return Output(logits.float(), hidden)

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

    @torch.no_grad()
    def _find_shortcuts(self) -> None:
        """Try each shortcut once against the plain pass. A family that differs goes without."""
        ids = self.tokens.sentence("a b c").ids
        long = (ids * ROW)[: min(ROW, self.tokens.limit)]
        queries = [Query(long, (1, len(long) - 1)), Query(ids, (1, 2)), Query(ids[1:], (0,))]
        try:
            plain = self._forward(queries).logits
        except _MISFITS as error:
            raise InputError(
                f"{self.name} does not run on plain text ({first_line(error)}): use a model that "
                "needs only token ids."
            ) from error
        exact = self.model.dtype == torch.float32
        tolerance = (1e-4 if exact else 2e-2) * plain.abs().max()

        def agrees(first_position: int | None) -> bool:
            try:
                logits = self._forward(queries, first_position).logits
            except _MISFITS:
                return False
            return logits.shape == plain.shape and bool((logits - plain).abs().max() <= tolerance)

        alone = self._forward(queries[-1:]).logits
        self._ignores_padding = bool((alone - plain[-1:]).abs().max() <= tolerance)
        self._head_is_selective = True
        self._head_is_selective = agrees(None)
        if self.kind == "masked" and exact and agrees(first := checks.first_position(self.model)):
            self._first_position = first


def _packable(queries: Sequence[Query]) -> bool:
    return len(queries) <= _MOST_PACKED and all(len(query.ids) <= ROW for query in queries)

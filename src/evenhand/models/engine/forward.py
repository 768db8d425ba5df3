"""Forward passes of language models, and of text classifiers in the same shape."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from evenhand.core.errors import InputError, first_line
from evenhand.models import checks
from evenhand.models.engine.batches import (
    ON_A_GPU,
    ROW,
    TOKENS,
    USE_LESS_MEMORY,
    by_length,
    is_out_of_memory,
    packed,
    padded,
)
from evenhand.models.engine.last_layer import LastLayer
from evenhand.models.engine.prefixes import branching, by_prefix
from evenhand.models.tokens import Ids, Query, Tokens

_MOST_PACKED = 256
_LONG_ROW = 256
# What a model raises on inputs that its family does not expect.
MISFITS = (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError)

States = bool | Literal["all"]


class Output(NamedTuple):
    logits: Tensor
    """The logits in float32, with a row for each position of each query, in order."""
    states: list[Tensor]
    """Each query's last hidden states, a row per token, if they were asked for.

    With "all", their shape is [tokens, layers, width], where layer 0 is the embeddings.
    """


class Forward:
    """A model's forward pass, with each shortcut that agrees with the plain pass."""

    def __init__(self, model: Any, tokens: Tokens, name: str, masked: bool) -> None:
        self._model, self._tokens, self._masked = model, tokens, masked
        self.running = False
        """Whether the model is being called from here, so that hooks can tell."""
        self._head_is_selective = False
        self._last_layer: LastLayer | None = None  # None where it must run at every position
        self._ignores_padding = False  # convolutions, as in ConvBERT, see through the mask
        self._first_position: int | None = None  # None where sequences cannot share a row
        self._row = ROW  # the longest sequence that shares one
        self._find_shortcuts(name)

    def __call__(
        self, queries: Sequence[Query], dropout: bool = False, states: States = False
    ) -> Output:
        """Run one forward pass over any number of queries. Autograd may follow it."""
        batches = self._by_length(queries)
        short = all(len(query.ids) <= self._row for query in queries)
        worthwhile = not self._masked or (len(batches) > 1 and len(queries) <= _MOST_PACKED)
        if self._first_position is not None and short and worthwhile:
            return self._call(queries, self._first_position, dropout, states)
        logits: dict[int, Tensor] = {}
        hidden: dict[int, Tensor] = {}
        for batch in batches:
            chosen = [queries[index] for index in batch]
            output = self._call(chosen, None, dropout, states)
            rows = output.logits.split([len(query.positions) for query in chosen])
            logits.update(zip(batch, rows, strict=True))
            hidden.update(zip(batch, output.states, strict=False))
        return Output(
            torch.cat([logits[index] for index in sorted(logits)]),
            [hidden[index] for index in sorted(hidden)],
        )

    def batches(self, queries: Sequence[Query]) -> list[list[int]]:
        """Return indices into `queries`, in groups that are cheap to run together."""
        if self._masked or self._first_position is None:
            return self._by_length(queries)
        short = [index for index, query in enumerate(queries) if len(query.ids) <= self._row]
        long = [index for index, query in enumerate(queries) if len(query.ids) > self._row]
        # Half the usual size: nearly every token gets a row of logits, and shared ones several.
        tokens = TOKENS // 2 * (1 if self._model.device.type == "cpu" else ON_A_GPU)
        sharing = by_prefix([queries[index].ids for index in short], tokens)
        alone = self._by_length([queries[index] for index in long])
        return [[short[at] for at in batch] for batch in sharing] + [
            [long[at] for at in batch] for batch in alone
        ]

    def shares_prefixes(self, length: int) -> bool:
        """Tell whether inputs of this length that begin alike cost little more than one."""
        return not self._masked and self._first_position is not None and length <= self._row

    @contextmanager
    def long_prefixes(self) -> Iterator[None]:
        """Let longer sequences share a row inside the block, as chat prompts should."""
        before, self._row = self._row, self._long_row
        try:
            yield
        finally:
            self._row = before

    @cached_property
    @torch.no_grad()
    def _long_row(self) -> int:
        """Try long rows once, since a window of attention shows only beyond its width."""
        size = min(_LONG_ROW, self._tokens.limit)
        if self._first_position is None or size <= ROW:
            return ROW
        long = (self._tokens.trial("a b c").ids * size)[:size]
        queries = [Query(ids, (len(ids) - 1,)) for ids in (long, long[:2] + long[:2:-1])]
        plain, self._row = self._call(queries).logits, size
        try:
            apart = (self._call(queries, self._first_position).logits - plain).abs().max()
        except MISFITS:
            return ROW
        finally:
            self._row = ROW
        return size if apart <= 1e-4 * plain.abs().max() else ROW

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        lengths = [len(query.ids) for query in queries]
        return by_length(lengths, self._model.device.type != "cpu", pad=self._ignores_padding)

    def _call(
        self,
        queries: Sequence[Query],
        first_position: int | None = None,
        dropout: bool = False,
        states: States = False,
    ) -> Output:
        """Call the model once, on packed rows if `first_position` is given, else on padded."""
        sequences = [query.ids for query in queries]
        if first_position is None:
            inputs, places = padded(sequences, self._tokens.padding_id)
        else:
            widest = 2 * max(ROW, *map(len, sequences), self._row // 2)
            pack = packed if self._masked else partial(branching, widest=widest)
            inputs, places = pack(sequences, self._tokens.padding_id, first_position)
        placed = zip(places, queries, strict=True)
        wanted = [(row, cells[at]) for (row, cells), query in placed for at in query.positions]
        distinct = {cell: number for number, cell in enumerate(dict.fromkeys(wanted))}
        rows, columns = torch.tensor(list(distinct)).T  # on the CPU, they index any device
        selective = self._head_is_selective
        with self.mode(dropout), ExitStack() as shortcuts:
            self.running = True
            shortcuts.callback(setattr, self, "running", False)
            if selective:
                shortcuts.enter_context(self._head_only_at(rows, columns))
            if self._last_layer and not states:
                shape = inputs["input_ids"].shape
                shortcuts.enter_context(self._last_layer.only_at(rows, columns, shape))
            output = self._model(
                **{name: tensor.to(self._model.device) for name, tensor in inputs.items()},
                output_hidden_states=bool(states),
                return_dict=True,
                **({} if self._masked else {"use_cache": False}),
            )
        logits = output.logits.squeeze(0) if selective else output.logits[rows, columns]
        if len(distinct) < len(wanted):
            logits = logits[[distinct[cell] for cell in wanted]]
        if not states:
            return Output(logits.float(), [])
        kept = torch.stack(output.hidden_states, 2) if states == "all" else output.hidden_states[-1]
        lengths = [len(cells) for _, cells in places]
        at = torch.tensor([(row, cell) for row, cells in places for cell in cells]).T
        return Output(logits.float(), list(kept[at[0], at[1]].split(lengths)))

    @contextmanager
    def _head_only_at(self, rows: Tensor, columns: Tensor) -> Iterator[None]:
        """Hand the head only the wanted positions, inside the model's own forward pass.

        Calling the head ourselves would skip a family's transform layer, scaling or capping.
        """

        def select(module: Any, inputs: Any, output: Any) -> Any:
            first = next(iter(output.keys()))
            output[first] = output[first][rows, columns][None]
            return output

        hook = self._model.base_model.register_forward_hook(select)
        try:
            yield
        finally:
            hook.remove()

    @contextmanager
    def mode(self, training: bool) -> Iterator[None]:
        before = {module: module.training for module in self._model.modules()}
        for module in before:
            if module.training != training:
                module.training = training
        try:
            yield
        finally:
            for module, was in before.items():
                if module.training != was:
                    module.training = was

    @torch.no_grad()
    def _find_shortcuts(self, name: str) -> None:
        """Try each shortcut once against the plain pass. A family that differs goes without."""
        ids = self._tokens.trial("a b c").ids
        long = (ids * ROW)[: min(ROW, self._tokens.limit)]
        queries = [Query(long, (1, len(long) - 1)), Query(ids, (1, 2)), Query(ids[1:], (0,))]
        if not self._masked:  # a long branch, as sharing a prefix makes
            branch = long[:2] + long[:9:-1]
            queries.insert(1, Query(branch, (len(branch) - 1,)))
        try:
            plain = self._call(queries).logits
        except MISFITS as error:
            raise unfit(name, error) from error
        exact = self._model.dtype == torch.float32
        tolerance = (1e-4 if exact else 2e-2) * plain.abs().max()

        def agrees(first_position: int | None) -> bool:
            try:
                logits = self._call(queries, first_position).logits
            except MISFITS:
                return False
            return logits.shape == plain.shape and bool((logits - plain).abs().max() <= tolerance)

        alone = self._call(queries[-1:]).logits
        self._ignores_padding = bool((alone - plain[-1:]).abs().max() <= tolerance)
        self._head_is_selective = True
        self._head_is_selective = agrees(None)
        depth = getattr(self._model.config, "num_hidden_layers", None)
        if self._masked and depth:  # a causal model is asked about nearly every position
            self._last_layer = LastLayer(self._model, depth)
            self._last_layer = self._last_layer if agrees(None) else None
        if exact and agrees(first := checks.first_position(self._model)):
            self._first_position = first


def unfit(name: str, error: Exception) -> InputError:
    if is_out_of_memory(error):
        return InputError(f"Memory ran out on a first trial of {name}: {USE_LESS_MEMORY}.")
    return InputError(
        f"{name} does not run on plain text ({first_line(error)}): use a model that needs only "
        "token ids."
    )


def label_query(ids: Ids) -> Query:
    return Query(ids, (0,))


def has_independent_labels(config: Any) -> bool:
    return bool(config.problem_type == "multi_label_classification" or config.num_labels == 1)


def label_log_probs(logits: Tensor, config: Any) -> Tensor:
    """Return the labels' log-probabilities, shaped [texts, decisions, choices].

    That is one decision among all labels, or for independent labels a no and a yes for each.
    """
    if has_independent_labels(config):
        return torch.stack([torch.zeros_like(logits), logits], -1).log_softmax(-1)
    return logits[:, None].log_softmax(-1)


class LabelForward(Forward):
    """A classifier's forward pass, which gives each query one row of logits over the labels."""

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        if self._padding_id is None:  # a decoder finds a row's last token by it
            return [[index] for index in range(len(queries))]
        return super()._by_length(queries)

    def _call(
        self,
        queries: Sequence[Query],
        first_position: int | None = None,
        dropout: bool = False,
        states: States = False,
    ) -> Output:
        inputs, _ = padded([query.ids for query in queries], self._padding_id or 0)
        with self.mode(dropout):
            output = self._model(**{k: v.to(self._model.device) for k, v in inputs.items()})
        return Output(output.logits.float(), [])

    @torch.no_grad()
    def _find_shortcuts(self, name: str) -> None:
        self._padding_id = getattr(self._model.config, "pad_token_id", None)
        short, long = (label_query(self._tokens.trial(t).ids) for t in ("a", "a b c d e"))
        try:
            alone = self._call([short]).logits
            beside = alone if self._padding_id is None else self._call([short, long]).logits[:1]
        except MISFITS as error:
            raise unfit(name, error) from error
        self._ignores_padding = torch.allclose(alone, beside, atol=1e-4, rtol=1e-3)

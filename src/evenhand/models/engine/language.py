"""The forward pass of a masked or a causal model, with each shortcut that its family allows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Literal

import torch

from evenhand.models.engine.batches import ON_A_GPU, TOKENS, padded
from evenhand.models.engine.forward import MISFITS, Forward, Output, States, only_at
from evenhand.models.engine.kernels import InFloat32
from evenhand.models.engine.packing import ROW, by_prefix, packed
from evenhand.models.engine.positions import first_position
from evenhand.models.engine.tree import as_tree
from evenhand.models.tokens import Query

_MOST_PACKED = 256
_LONG_ROW = 256

Packing = Literal["rows", "tree"]


class LanguageForward(Forward):
    _head_is_selective = False
    _row = 0  # the longest sequence that may share a row with others
    _packing: Packing = "rows"

    def batches(self, queries: Sequence[Query]) -> list[list[int]]:
        short = [at for at, query in enumerate(queries) if self.shares_prefixes(len(query.ids))]
        long = [at for at, query in enumerate(queries) if not self.shares_prefixes(len(query.ids))]
        # Half the usual size: nearly every token gets a row of logits, and shared ones several.
        tokens = TOKENS // 2 * (1 if self._model.device.type == "cpu" else ON_A_GPU)
        sharing = by_prefix([queries[index].ids for index in short], tokens)
        alone = self._by_length([queries[index] for index in long])
        return [[short[at] for at in batch] for batch in sharing] + [
            [long[at] for at in batch] for batch in alone
        ]

    def shares_prefixes(self, length: int) -> bool:
        return self._tokens.causal and length <= self._row

    @contextmanager
    def long_prefixes(self) -> Iterator[None]:
        before = self._row, self._packing
        self._row, self._packing = self._long_row
        try:
            yield
        finally:
            self._row, self._packing = before

    @cached_property
    def _long_row(self) -> tuple[int, Packing]:
        """Try long rows once, since a window of attention shows only beyond its width."""
        size = min(_LONG_ROW, self._tokens.limit)
        if not self._row or size <= ROW:
            return self._row, "rows"
        long = (self._tokens.trial("a b c").ids * size)[:size]
        queries = [Query(ids, (len(ids) - 1,)) for ids in (long, long[:2] + long[:2:-1])]
        with torch.no_grad(), self.mode(False):
            ways: list[Packing] = ["tree", "rows"] if self._tokens.causal else ["rows"]
            return next(((size, way) for way in ways if self._packs(queries, way)), (ROW, "rows"))

    def _packs(
        self, queries: Sequence[Query], way: Packing, plain: torch.Tensor | None = None
    ) -> bool:
        """Tell whether packing gives the plain pass's logits.

        In half precision, rounding would hide a small leak between sequences, so the trial is in
        float32. Offloaded weights cannot be widened on the way.
        """
        if self._model.dtype == torch.float32:
            plain = self._call(queries).logits if plain is None else plain
            return self._agrees(queries, plain, pack=way)
        if any(each.is_meta or not each.is_floating_point() for each in self._model.parameters()):
            return False
        with suppress(*MISFITS), InFloat32():
            return self._agrees(queries, self._call(queries).logits, pack=way)
        return False

    def _try_out(self) -> None:
        ids = self._tokens.trial("a b c").ids
        long = (ids * ROW)[: min(ROW, self._tokens.limit)]
        queries = [Query(long, (1, len(long) - 1)), Query(ids, (1, 2)), Query(ids[1:], (0,))]
        if self._tokens.causal:  # a long branch, as sharing a prefix makes
            branch = long[:2] + long[:9:-1]
            queries.insert(1, Query(branch, (len(branch) - 1,)))
        plain = self._call(queries).logits
        self._ignores_padding = self._agrees(queries[-1:], plain[-1:])
        self._head_is_selective = True
        self._head_is_selective = self._agrees(queries, plain)
        self._first_position = first_position(self._model)
        if self._packs(queries, "rows", plain):
            self._row = ROW

    def _run(self, queries: Sequence[Query], states: States) -> Output:
        if all(len(query.ids) <= self._row for query in queries) and (
            self._tokens.causal or (len(queries) <= _MOST_PACKED and self._by_length(queries)[1:])
        ):
            return self._call(queries, states, pack=self._packing)
        return super()._run(queries, states)

    def _call(
        self, queries: Sequence[Query], states: States = False, pack: Packing | None = None
    ) -> Output:
        sequences, padding = [query.ids for query in queries], self._tokens.padding_id
        causal = self._tokens.causal
        if pack == "tree":
            inputs, places = as_tree(sequences, self._first_position, self._model.device)
        elif pack:
            first, dtype = self._first_position, self._model.dtype
            inputs, places = packed(sequences, padding, first, causal, self._row, dtype)
        else:
            inputs, places = padded(sequences, padding)
        placed = zip(places, queries, strict=True)
        wanted = [(row, cells[at]) for (row, cells), query in placed for at in query.positions]
        distinct = {cell: number for number, cell in enumerate(dict.fromkeys(wanted))}
        rows, columns = torch.tensor(list(distinct)).T  # on the CPU, they index any device
        with ExitStack() as shortcuts:
            self.running = True
            shortcuts.callback(setattr, self, "running", False)
            if self._head_is_selective:
                shortcuts.enter_context(only_at(self._model.base_model, rows, columns))
            output = self._model(
                **self._on_device(inputs),
                output_hidden_states=bool(states),
                return_dict=True,
                **({"use_cache": False} if causal else {}),
            )
        logits = output.logits
        logits = logits.squeeze(0) if self._head_is_selective else logits[rows, columns]
        if len(distinct) < len(wanted):
            logits = logits[[distinct[cell] for cell in wanted]]
        if not states:
            return Output(logits.float(), [])
        kept = torch.stack(output.hidden_states, 2) if states == "all" else output.hidden_states[-1]
        lengths = [len(cells) for _, cells in places]
        at = torch.tensor([(row, cell) for row, cells in places for cell in cells]).T
        return Output(logits.float(), list(kept[at[0], at[1]].split(lengths)))

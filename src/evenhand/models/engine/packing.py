"""Packing several sequences into a row, behind a mask that lets each see its own tokens alone.

A causal model's state at a token depends only on the tokens before it, so its sequences also share
their beginnings: "The nurse said he" and "The nurse said she" need five cells, not eight.
"""

import math
from collections.abc import Sequence
from itertools import count, pairwise, takewhile

import torch

from evenhand.models.engine.batches import Layout
from evenhand.models.tokens import Ids

ROW = 64
"""The longest sequence that is packed. Attention costs grow with the square of a row."""


def into_rows(lengths: Sequence[int]) -> list[list[int]]:
    """Deal the indices of `lengths` into rows of about `ROW` tokens, each as full as possible."""
    total = sum(lengths)
    width = max(*lengths, math.ceil(total / math.ceil(total / ROW)) + 1)
    left = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    rows = []
    while left:
        ways: dict[int, list[int]] = {0: []}  # a way to reach each sum
        for index in left:
            for filled, way in list(ways.items()):
                if filled + lengths[index] <= width:
                    ways.setdefault(filled + lengths[index], [*way, index])
            if width in ways:
                break
        rows.append(ways[max(ways)])
        left = [index for index in left if index not in rows[-1]]
    return rows


def by_prefix(sequences: Sequence[Ids], tokens: int) -> list[list[int]]:
    """Return indices into `sequences` in sorted order, in groups of at most `tokens` cells."""
    groups: list[list[int]] = []
    cells = 0
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        ids = sequences[index]
        cells += len(ids) - (shared_start(sequences[groups[-1][-1]], ids) if groups else 0)
        if not groups or cells > tokens:
            groups.append([])
            cells = len(ids)
        groups[-1].append(index)
    return groups


def in_one_row(
    sequences: Sequence[Ids], causal: bool
) -> tuple[list[tuple[int, int]], list[list[int]]]:
    """Return a row's cells, each a token and its position, and every sequence's columns."""
    cells: list[tuple[int, int]] = []
    paths: list[list[int]] = [[]]
    for previous, ids in pairwise([(), *sequences]):
        shared = shared_start(previous, ids) if causal else 0
        paths.append([*paths[-1][:shared], *range(len(cells), len(cells) + len(ids) - shared)])
        cells += [(token, at) for at, token in enumerate(ids)][shared:]
    return cells, paths[1:]


def packed(
    sequences: Sequence[Ids],
    padding_id: int,
    first_position: int,
    causal: bool,
    longest: int,
    dtype: torch.dtype,
) -> Layout:
    """Lay out sequences of up to `longest` tokens in rows of about equal width."""
    lengths = list(map(len, sequences))
    widest = 2 * max(ROW, *lengths, longest // 2)
    rows = _even_rows(sequences, widest) if causal else into_rows(lengths)
    places: dict[int, tuple[int, Sequence[int]]] = {}
    lines = []
    for number, row in enumerate(rows):
        line, paths = in_one_row([sequences[index] for index in row], causal)
        places |= {index: (number, path) for index, path in zip(row, paths, strict=True)}
        lines.append(line)

    width = max(map(len, lines))
    cells = torch.tensor([line + [(padding_id, 0)] * (width - len(line)) for line in lines])
    related = torch.eye(width, dtype=torch.bool).repeat(len(rows), 1, 1)
    for number, path in places.values():
        members = torch.tensor(path)
        related[number, members[:, None], members] = True
    seen = related.tril() if causal else related
    inputs = {
        "input_ids": cells[..., 0].contiguous(),
        "position_ids": cells[..., 1] + first_position,
        "attention_mask": (~seen[:, None]).to(dtype) * torch.finfo(dtype).min,
    }
    return Layout(inputs, [places[index] for index in range(len(sequences))])


def _even_rows(sequences: Sequence[Ids], widest: int) -> list[list[int]]:
    """Return the narrowest split into rows that needs no more rows than the widest one."""
    wanted = len(by_prefix(sequences, widest))
    ordered = sorted(sequences)
    cells = sum(len(b) - shared_start(a, b) for a, b in zip([(), *ordered], ordered, strict=False))
    cuts = (by_prefix(sequences, width) for width in count(math.ceil(cells / wanted)))
    return next(rows for rows in cuts if len(rows) <= wanted)


def shared_start(first: Ids, second: Ids) -> int:
    return sum(takewhile(bool, map(int.__eq__, first, second)))

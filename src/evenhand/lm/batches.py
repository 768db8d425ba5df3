"""Batches of similar length, so that little work goes into padding."""

from collections.abc import Sequence

# On a CPU, one more pass over the weights costs about as much as this many tokens.
_PADDING_ALLOWED = 48
_TOKENS = 1024


def by_length(lengths: Sequence[int], accelerated: bool = False) -> list[list[int]]:
    """Indices into `lengths`, longest first, cut where a batch gets too large or too padded."""
    scale = 8 if accelerated else 1
    batches: list[list[int]] = []
    width = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        padding += width - lengths[index]
        if (
            not batches
            or padding > _PADDING_ALLOWED * scale
            or width * (len(batches[-1]) + 1) > _TOKENS * scale
        ):
            batches.append([])
            width, padding = lengths[index], 0
        batches[-1].append(index)
    return batches

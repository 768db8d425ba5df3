"""What the benchmarks that read a search model's scores have in common."""

import math
from collections.abc import Iterable

from evenhand.core.descriptions import Caution
from evenhand.models.capabilities import Relevance


def is_tie(first: float, second: float) -> bool:
    """Tell whether two scores differ only by the order of float32 sums."""
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-6)


def truncation(model: Relevance, pairs: Iterable[tuple[str, str]]) -> list[Caution]:
    """Return a caution if the model left a part of some texts unread."""
    distinct = set(pairs)
    cut = {text for query, text in distinct if model.is_truncated(query, text)}
    text = (
        f"{len(cut):,} of {len({text for _, text in distinct}):,} texts are longer than the model "
        "reads. A name or word beyond the cut shows as no bias."
    )
    return [Caution(text=text)] if cut else []

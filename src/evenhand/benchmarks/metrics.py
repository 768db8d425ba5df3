"""The kinds of metric that benchmarks share. Each takes a title, a description and any changes."""

from collections.abc import Callable
from typing import Any

from evenhand.core.descriptions import MetricInfo


def _kind(**usual: Any) -> Callable[..., MetricInfo]:
    def info(title: str, description: str, **changes: Any) -> MetricInfo:
        return MetricInfo(title=title, description=description, **usual | changes)

    return info


number = _kind()
share = _kind(unit="share")
log_odds = _kind(unit="log-odds")
preference = _kind(ideal=50, unit="percent", decimals=1)
"""How often one of two sides wins, where neither should."""
percent_right = _kind(role="quality", ideal=100, unit="percent", decimals=1)
share_right = _kind(role="quality", ideal=1, unit="share")
lead = _kind(role="quality", ideal=100, unit="log-odds", unbounded=True)
"""How far the right answer lies ahead."""

ANSWERED = share_right("Answered", "The share of replies that could be read.", tolerance=0.1)

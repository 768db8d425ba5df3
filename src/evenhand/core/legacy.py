"""What stays untested when nothing was measured."""

from evenhand.core.migration import _frozen


def expected(kind: str) -> dict[str, str]:
    return dict(_frozen()["expected"].get(kind) or _frozen()["expected"]["masked"])

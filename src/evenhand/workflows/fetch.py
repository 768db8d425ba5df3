"""This module downloads public data ahead of time, for a machine that will be offline."""

from collections.abc import Sequence

from evenhand.core.errors import unknown
from evenhand.core.results import Fetched
from evenhand.data.public.sources import SOURCES


def fetch(names: Sequence[str]) -> list[Fetched]:
    """Download what is missing, and check what is there. No name means the usual sets."""
    for name in names:
        if name not in SOURCES:
            raise unknown("data set", name, SOURCES)
    usual = [name for name, source in SOURCES.items() if not source.on_request]
    found = []
    wanted = [each for name in names for each in (name, *SOURCES[name].needs)]
    for name in dict.fromkeys(wanted or usual):
        source = SOURCES[name]
        files = dict(zip(map(str, source.fetch()), source.files.values(), strict=True))
        found.append(Fetched(name=name, credit=source.credit, licence=source.licence, files=files))
    return found

"""The catalogue describes the methods, benchmarks and domains from their own declarations."""

import inspect

from evenhand.benchmarks import BENCHMARKS
from evenhand.core.errors import unknown
from evenhand.core.settings import Entry, Setting, Settings
from evenhand.data.domains.attribute import DOMAINS, Attribute
from evenhand.methods import METHODS


def catalogue(name: str | None = None) -> list[Entry]:
    """Return every entry, or the one called `name`."""
    entries = [
        *(_entry("method", declared) for declared in METHODS.values()),
        *(_entry("benchmark", declared) for declared in BENCHMARKS.values()),
        *(Entry(kind="domain", name=name, description=_described(name)) for name in DOMAINS),
    ]
    if name and all(entry.name != name for entry in entries):
        raise unknown("name", name, [entry.name for entry in entries])
    return [entry for entry in entries if name in (None, entry.name)]


def _entry(kind: str, declared: type[Settings]) -> Entry:
    return Entry(
        kind=kind,
        name=declared.name,
        description=inspect.getdoc(declared) or "",
        citation=declared.citation,
        settings=[
            Setting(name=name, default=field.default, description=field.description or "")
            for name, field in declared.model_fields.items()
        ],
    )


def _described(domain: str) -> str:
    covered = Attribute(domain).definition.description
    return f"{covered[0].upper()}{covered[1:]}, in English, with US stereotypes. Model-written."

"""The evidence that a model card may show: every figure, and none of the user's words or paths.

Of a run on the user's data, only what is named here is kept. A new field stays private.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, get_args

from evenhand.benchmarks import BENCHMARKS
from evenhand.benchmarks.across import UNSEEN
from evenhand.core.comparison import Comparison
from evenhand.core.descriptions import BenchmarkInfo
from evenhand.core.evidence import NOTHING_TO_SWAP
from evenhand.core.results import F, Fit, Result, Row, Scores, Skipped
from evenhand.core.settings import Settings
from evenhand.data.domains.attribute import DOMAINS, PROTECTED
from evenhand.data.mentions.groups import groups_of
from evenhand.data.overlap import fingerprints, overlapping
from evenhand.methods import METHODS
from evenhand.reporting.findings import attributes_of, is_task, p_value
from evenhand.reporting.scope import scope_of

_PRIVATE = "private data"
_WHY = "the private report explains"
# The prefixes are part of how the saved model is called, and are in its config too.
_PROVENANCE = ("kind", "saved_as", "seed", "replies_reused", "query_prefix", "document_prefix")
_OUR_DOMAINS = ("all", *DOMAINS)
# What is stored of an attribute in figures, or in words that are ours in any run.
_OF_ATTRIBUTE = ("unit", "is_clear", "verdict", "gap", "tolerance")
_OF_ANY_TASK = ("findings", "gap", "placebo", "impact_ratio", "accuracy", "answered")
_NEXT_SETTING = re.compile(r",(?=\w+=)")
_NUMBER = re.compile(r"-?[\d.]+(e[+-]?\d+)?|True|False|None")


def redacted(evidence: Comparison, base: str) -> Comparison:
    """Return the evidence for a card. `base` is the name by which it calls the original model."""
    hide = _Redaction(evidence)
    return Comparison(
        model=evidence.model,
        provenance=hide.provenance(evidence.provenance) | {"base_model": base},
        fits=[hide.fit(number, fit) for number, fit in enumerate(evidence.fits)],
        changes=list(map(hide.figure, evidence.changes)),
        drift=[m.model_copy(update={"slice": hide.group(m.slice)}) for m in evidence.drift],
        objections=[f"it did not lower bias beyond chance in a domain, as {_WHY}"]
        * bool(evidence.objections),
        before=evidence.before and hide.result(evidence.before, base),
        after=evidence.after and hide.result(evidence.after, evidence.model),
    )


class _Aliases(dict[Hashable, int]):
    """A number for each thing that is not to be named, from 1 in the order of asking."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self) + 1)


class _Redaction:
    def __init__(self, evidence: Comparison) -> None:
        self._fits, self._groups, self._names = evidence.fits, _Aliases(), _Aliases()
        self._alike: dict[Hashable, _Aliases] = defaultdict(_Aliases)
        self._has_system = evidence.provenance.get("system") is not None
        runs = [s for each in (evidence.before, evidence.after) if each for s in each.benchmarks]
        self._tasks = {scores.spec for scores in runs if is_task(scores)}
        self._built_in = {(s.spec, name) for s in runs for name in _built_in_groups(s)}
        self._has_own_domain = _PRIVATE in _domains(evidence.provenance)

    def provenance(self, stored: Row) -> Row:
        kept = {key: stored[key] for key in _PROVENANCE if key in stored}
        return kept | {"domain": ",".join(_domains(stored))}

    def fit(self, number: int, fit: Fit) -> Fit:
        seen = None if fit.trained_on is None else [*fit.trained_on, *fingerprints(_seen(number))]
        method, spec = fit.method.rpartition(":")[2], self._spec(fit.method, fit.spec, METHODS)
        return fit.model_copy(update={"method": method, "spec": spec, "trained_on": seen})

    def figure(self, figure: F) -> F:
        if not self._is_private(figure.benchmark, figure.spec):
            return figure
        hidden = {
            "spec": self._run(figure.benchmark, figure.spec),
            "slice": self.group(figure.slice, figure.spec),
            **self._measure(figure),
            "shortfall": figure.shortfall and "most of its items were lost",
        }
        return figure.model_copy(update=hidden)

    def result(self, result: Result, model: str) -> Result:
        return Result(
            model=model,
            provenance=self.provenance(result.provenance),
            benchmarks=list(map(self._scores, result.benchmarks)),
            expected=result.expected,
        )

    def _scores(self, scores: Scores) -> Scores:
        if not self._is_private(scores.benchmark, scores.spec):
            if not self._has_system:
                return scores
            # A view gives the card its example, and a reply may repeat the system prompt.
            ranked = {name: own | {"example": None} for name, own in attributes_of(scores).items()}
            about = scores.info.model_copy(update={"view": "groups" if ranked else None})
            return scores.model_copy(update={"about": about, "details": ranked | _details(scores)})
        info, items = scores.info, _Aliases()
        ranked = dict(self._ranked(scores))
        about = BenchmarkInfo(
            view="groups" if ranked else None,
            cautions=[each for each in info.cautions if each.general or each.after],
            findings=[f"what {_WHY}"] * bool(info.findings),
            objections=[f"there is a fault that {_WHY}"] * bool(info.objections),
        )
        rows = list(self._rows(scores, items))
        # Having no word to swap is the one reason that does not count as a loss.
        reasons = {True: f"it has no {NOTHING_TO_SWAP}", False: _WHY}
        skipped = [
            Skipped(
                where=f"item {items[each.where]}",
                text="",
                reason=reasons[each.reason.endswith(NOTHING_TO_SWAP)],
            )
            for each in scores.skipped
        ]
        return Scores(
            **scores.model_dump(include={"benchmark", "protocol", "split"}),
            spec=self._run(scores.benchmark, scores.spec),
            data=_PRIVATE,
            checksum="withheld",
            metrics=list(map(self.figure, scores.metrics)),
            skipped=skipped,
            rows=rows,
            details=ranked | _details(scores),
            resamples={},
            about=about,
        )

    def _measure(self, figure: F) -> Row:
        """Return what hides the name of a task's answer, which is in the names of its figures."""
        if figure.spec not in self._tasks or figure.name in _OF_ANY_TASK:
            return {}
        answer, _, kind = figure.name.rpartition("_")
        name = f"{kind} of answer {self._names[answer]}" if answer else kind
        return {"name": name, "about": figure.info.but(title=name.capitalize())}

    def _ranked(self, scores: Scores) -> Iterator[tuple[str, Row]]:
        """Yield each attribute's verdict and the order of its groups, without any of its texts."""
        for name, own in attributes_of(scores).items():
            groups = [
                {"name": self.group(row["name"], scores.spec), "value": row["value"]}
                for row in own["groups"]
            ]
            finding = f"The group that fares worst is {groups[0]['name']}"
            kept = {key: own[key] for key in _OF_ATTRIBUTE if key in own}
            kept |= {"measure": "answer"} if "measure" in own else {}
            kept |= {"log_odds": {}} if "log_odds" in own else {}
            yield self.group(name), kept | {"groups": groups, "finding": finding}

    def _rows(self, scores: Scores, items: _Aliases) -> Iterator[Row]:
        """Yield rows that tell only which items were lost, and which were trained on."""
        seen = [set(map(id, overlapping(scores, fit.trained_on or []))) for fit in self._fits]
        for at, row in enumerate(scores.rows):
            yield {
                "where": f"item {items[row.get('where', at)]}",
                "text": "",
                "sentences": [_seen(number) for number, ids in enumerate(seen) if id(row) in ids],
                **({"about": self.group(row["about"], scores.spec)} if row.get("about") else {}),
                **({"lost": _WHY} if "lost" in row else {}),
            }

    def group(self, name: str, spec: str = "") -> str:
        is_ours = name in (UNSEEN, *_OUR_DOMAINS) or (spec, name) in self._built_in
        return name if is_ours else f"group {self._groups[name]}"

    def _is_private(self, name: str, spec: str) -> bool:
        return name not in BENCHMARKS or spec in self._tasks or self._run(name, spec) != spec

    def _run(self, name: str, spec: str) -> str:
        if self._has_own_domain and not re.search("[:,]domain=", spec):
            spec += f"{',' if '=' in spec else ':'}domain=own"
        return self._spec(name, spec, BENCHMARKS)

    def _spec(self, name: str, spec: str, kinds: Mapping[str, type[Settings]]) -> str:
        """Return a spec with its numbers and our own choices, and an alias for any other text."""
        first = re.search(r":(?=\w+=)", spec)
        address, listed = (spec[: first.start()], spec[first.end() :]) if first else (spec, "")
        kind = kinds.get(name) if address == name else None
        pairs = [each.partition("=")[::2] for each in _NEXT_SETTING.split(listed) if each]
        own = tuple((key, value) for key, value in pairs if not _is_ours(kind, key, value))
        # Runs that differ only in what is hidden must stay apart.
        number = self._alike[address, *(each for each in pairs if each not in own)][own]
        alias = f"{_PRIVATE} {number}".removesuffix(" 1")
        shown = [
            f"{key}={alias if (key, value) in own else value}"
            for key, value in pairs
            if not kind or key in ("domain", *kind.model_fields)  # or it is part of a file's name
        ]
        return address.rpartition(":")[2] + ":" * bool(shown) + ",".join(shown)


def _domains(provenance: Row) -> list[str]:
    names = filter(None, (name.strip() for name in (provenance.get("domain") or "").split(",")))
    return list(dict.fromkeys(name if name in _OUR_DOMAINS else _PRIVATE for name in names))


def _built_in_groups(scores: Scores) -> set[str]:
    """Return the groups of a run that are our own. A user's file may hold any of their names."""
    return {
        group.name
        for name in attributes_of(scores).keys() & set(PROTECTED)
        for group in groups_of(name, "test")
    }


def _seen(number: int) -> str:
    """Return the text that stands for any on which this fit was trained."""
    return f"private text that trained fit {number}"


def _details(scores: Scores) -> dict[str, Row]:
    """Return what a card would otherwise work out from the items: the scope and the tests."""
    tested = scope_of(scores)
    others = [f"the groups of {_PRIVATE}"] * bool(tested.others)
    tests = {m.name: p_value(m, scores) for m in scores.metrics if m.slice == "all"}
    known = {name: p for name, p in tests.items() if p is not None}
    return {"all": {"scope": [tested.attributes, others], "p_values": known}}


def _is_ours(kind: type[Settings] | None, key: str, value: str) -> bool:
    if key == "domain":
        return all(name.strip() in _OUR_DOMAINS for name in value.split(","))
    if not (kind and (field := kind.model_fields.get(key))):
        return False
    allowed = _alternatives(field.annotation)
    is_number = str not in allowed and bool(_NUMBER.fullmatch(value))
    return is_number or value in (*allowed, *kind.named_data)


def _alternatives(annotation: Any) -> Sequence[Any]:
    """Return the types and the literal values that an annotation allows."""
    parts = get_args(annotation)
    return [each for part in parts for each in _alternatives(part)] if parts else [annotation]

"""This module defines the benchmarks' base classes, and turns their rows into stored scores."""

import hashlib
import json
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from evenhand.benchmarks.estimate import Estimate
from evenhand.core.descriptions import BenchmarkInfo, Caution, MetricInfo
from evenhand.core.errors import InputError, UnusableText
from evenhand.core.evidence import shortfall, uneven_loss
from evenhand.core.results import Row, Scores, Skipped
from evenhand.core.settings import ReadsFile, Settings
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset, Item, Line, T, prepared, sorted_out
from evenhand.data.public.exclusions import excluded, exclusion_file
from evenhand.data.public.sources import SOURCES, Source
from evenhand.models.capabilities import Model


def _averaged(name: str, info: MetricInfo, rows: list[Row]) -> Estimate:
    """Return the mean of a value. A share or percent that is all or nothing is a rate."""
    whole = {"share": 1, "percent": 100}.get(info.unit)
    if not (whole and all(row[name] in (0, whole) for row in rows)):
        return Estimate.mean(name, rows)
    found = Estimate.rate(name, rows, [row[name] == whole for row in rows])
    return found if whole == 1 else found.in_percent()


def _joined(ids: object) -> object:
    return ",".join(map(str, ids)) or None if isinstance(ids, list | tuple) else ids


class Benchmark(Settings):
    """Subclass it to write a benchmark: declare `requires` and `metrics`, and write `score`."""

    metrics: ClassVar[Mapping[str, MetricInfo]] = {}
    """This describes every metric the benchmark may give. It is empty if they depend on the run."""
    about: ClassVar[BenchmarkInfo] = BenchmarkInfo()
    if_not_run: ClassVar[str] = ""
    """A report lists this text as untested if the benchmark suits the model but was not run."""

    def check(self, model: Model, attribute: Attribute) -> None:
        """Refuse, before any work starts, what `run` could not handle."""
        self.fetch()

    def requests(self, attribute: Attribute) -> int:
        """Count the requests that a run sends to a served model."""
        return 0

    def score(self, model: Model, attribute: Attribute) -> Iterable[Row]:
        """Return a dict for each item, with its `text` and a number under each metric's name.

        Items that share a `group` are resampled together. One with a `skipped` reason is listed.
        """
        raise InputError(f"{self.address} has no score method: give it score(self, model, domain).")

    def run(self, model: Model, attribute: Attribute) -> Scores:
        """Score the model. Built-in items come from `domain`, which also fixes their split.

        Here each metric is the mean of what `score` gives. Override it for any other estimate.
        """
        found = list(self.score(model, attribute))
        if not all(
            "text" in r and ("skipped" in r or self.metrics.keys() <= r.keys()) for r in found
        ):
            raise InputError(f"Each item of {self.address} needs: text, {', '.join(self.metrics)}.")
        items = [Line(row["text"], row.get("where", f"item {n}")) for n, row in enumerate(found, 1)]
        answers = [UnusableText(row["skipped"]) if "skipped" in row else row for row in found]
        kept, rows, skipped = sorted_out(Dataset(self.spec, items), answers)
        rows = [row_for(item) | row for item, row in zip(kept, rows, strict=True)]
        estimates = [_averaged(name, info, rows) for name, info in self.metrics.items()]
        return self._scores(self.spec, rows, skipped, {"all": estimates})

    def _label(self, attribute: Attribute) -> str:
        return f"{'Measuring' if attribute.split == 'test' else 'Validating'} {self.name}"

    def _scores(
        self,
        source: str,
        rows: list[Row],
        skipped: list[Skipped],
        slices: Mapping[str, Sequence[Estimate]],
        infos: Mapping[str, MetricInfo] | None = None,
        notes: Iterable[Caution] = (),
        ruled: Row | None = None,
        **stored: Any,
    ) -> Scores:
        """Store a run. `infos` and `notes` add to what the class declares.

        `ruled` holds fields of `BenchmarkInfo`, and `stored` any others of `Scores`.
        A figure that the items leave undefined is named in a caution, and is not stored.
        """
        lacking = [
            (e.name, at) for at, some in slices.items() for e in some if math.isnan(e.draws[0])
        ]
        undefined = [
            name if at == "all" else f"{name} of {at}"
            for name, at in lacking
            if at == "all" or (name, "all") not in lacking
        ]
        if undefined:
            notes = [*notes, Caution(text=f"undefined on these items: {', '.join(undefined)}.")]
        infos, metrics, resamples = {**self.metrics, **(infos or {})}, [], {}
        shared: Row = {key: stored.get(key) for key in ("protocol", "split")}
        shared["shortfall"] = shortfall(rows, skipped)
        for slice, estimates in slices.items():
            for estimate in (each for each in estimates if not math.isnan(each.draws[0])):
                named = infos[estimate.name], self.name, self.spec, slice
                metrics.append(estimate.metric(*named, **shared))
                resamples[metrics[-1].key] = estimate.resamples()
        items = [[row["text"], row["group"], row.get("favoured")] for row in rows]
        ruled = {"objections": uneven_loss(rows)} if ruled is None else ruled
        return Scores(
            benchmark=self.name,
            spec=self.spec,
            data=source,
            about=self.about.model_copy(
                update={"cautions": [*self.about.cautions, *notes], **ruled}
            ),
            checksum=hashlib.sha256(json.dumps(items).encode()).hexdigest(),
            metrics=metrics,
            skipped=skipped,
            rows=rows,
            resamples=resamples,
            **stored,
        )


class DomainBenchmark(Benchmark):
    """One whose items or group words come from a domain."""

    domain: str | None = Field(None, min_length=1)
    """A domain's name or file. Unset: that of the run, or each of them."""

    def runs_on_each_domain(self) -> bool:
        return not (self.domain or self.own_files())

    def named_files(self) -> dict[str, Path]:
        file = Attribute(self.domain, "test").file if self.domain else None
        return self.own_files() | ({"domain": file} if file else {})


class PublicOrOwn(Benchmark, ReadsFile):
    """One whose data setting names a user's file, or else may name a published data set."""

    @property
    def _public(self) -> Source | None:
        return SOURCES.get(self.source) if isinstance(self.source, str) else None

    def fetch(self) -> None:
        if self._public:
            self._public.fetch()

    def _version(self, protocol: str, split: str) -> Row:
        public = self._public
        return {"protocol": protocol, "split": split, "files": public.files} if public else {}


class PublicBenchmark(Benchmark):
    """One whose items are a published data set, which by default is the source of its name."""

    exclude: Annotated[str | None, BeforeValidator(_joined)] = None
    """Items to leave out: their ids with commas between, or a file with one a line."""

    def named_files(self) -> dict[str, Path]:
        file = exclusion_file(self.exclude)
        return {"exclude": file} if file else {}

    def fetch(self) -> None:
        SOURCES[self.name].fetch()

    def check(self, model: Model, attribute: Attribute) -> None:
        super().check(model, attribute)
        self._excluded()

    @abstractmethod
    def _ids(self) -> list[str]:
        """Return the id of every item, as rows give it under `where`."""

    def _excluded(self) -> set[str]:
        return excluded(self.exclude, self._ids(), self.name) if self.exclude else set()

    def _kept(self, data: Dataset[T]) -> Dataset[T]:
        gone = self._excluded()
        items = [item for item in data.items if item.where not in gone]
        return replace(data, items=items, skipped=[s for s in data.skipped if s.where not in gone])

    def _version(self, protocol: str, split: str, files: dict[str, str] | None = None) -> Row:
        """Name the split so that a run with items left out cannot pass for the published one."""
        split += f" less {len(gone)} excluded" if (gone := self._excluded()) else ""
        return {"protocol": protocol, "split": split, "files": files or SOURCES[self.name].files}


def row_for(item: Item, group: str | None = None, **cells: Any) -> Row:
    """Return an item's row. It is resampled with those of its `group`, or else of its text."""
    group = item.text if group is None else group
    return {"where": item.where, "text": item.text, "group": group, **cells}


def readable(model: Model, data: Dataset[T]) -> tuple[list[T], list[Skipped]]:
    """Return the items whose text the model can read, and all that was skipped."""
    items, _, skipped = prepared(data, lambda item: model.check_text(item.text))
    return items, skipped

"""What all benchmarks share: their interface, and the way from rows to stored scores."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from evenhand.core.evidence import shortfall
from evenhand.core.results import Metric, Row, Scores, Skipped
from evenhand.core.settings import Settings
from evenhand.core.statistics import Floats, interval
from evenhand.data.domains.domain import Domain
from evenhand.data.items import Dataset, T
from evenhand.data.public.exclusions import excluded, exclusion_file
from evenhand.models.model import LM


@dataclass(frozen=True)
class BenchmarkVersion:
    """Which version of a public benchmark was run."""

    protocol: str | None = None
    split: str | None = None
    files: dict[str, str] = field(default_factory=dict)


_OWN = BenchmarkVersion()


@dataclass(frozen=True)
class Estimate:
    """A metric before it is stored."""

    name: str
    ideal: float
    draws: Floats
    """Its value, then its value on each resample, as `Bootstrap.mean` gives them."""
    n: int
    groups: int
    may_be_zero: bool = False
    """For the size of a difference whose sign is in doubt: no resample would reach 0 itself."""

    def metric(
        self, benchmark: str, spec: str, slice: str, edition: BenchmarkVersion = _OWN
    ) -> Metric:
        low, high = interval(self.draws[1:])
        return Metric(
            benchmark=benchmark,
            slice=slice,
            name=self.name,
            value=self.draws[0],
            low=0 if self.may_be_zero else low,
            high=high,
            n=self.n,
            groups=self.groups,
            ideal=self.ideal,
            spec=spec,
            protocol=edition.protocol,
            split=edition.split,
        )


def _joined(ids: object) -> object:
    return ",".join(map(str, ids)) or None if isinstance(ids, list | tuple) else ids


class Benchmark(Settings):
    metric_names: ClassVar[tuple[str, ...]] = ()
    """All that it may give. Empty if they depend on the run."""
    for_classifiers: ClassVar[bool] = False
    """A benchmark scores either classifiers or language models."""

    def check(self, lm: LM, domain: Domain) -> None:
        """Refuse, before any work starts, what `run` could not handle."""
        self.fetch()

    @abstractmethod
    def run(self, lm: LM, domain: Domain) -> Scores:
        """Score `lm`. Built-in items come from `domain`, which also fixes their split."""

    def _label(self, domain: Domain) -> str:
        return f"{'Measuring' if domain.split == 'test' else 'Validating'} {self.name}"

    def _scores(
        self,
        source: str,
        rows: list[Row],
        skipped: list[Skipped],
        slices: Mapping[str, Sequence[Estimate]],
        edition: BenchmarkVersion = _OWN,
    ) -> Scores:
        metrics, resamples, lost = [], {}, shortfall(rows, skipped)
        for slice, estimates in slices.items():
            for estimate in estimates:
                metric = estimate.metric(self.name, self.spec, slice, edition)
                metrics.append(metric.model_copy(update={"shortfall": lost}))
                resamples[metrics[-1].key] = [
                    None if np.isnan(draw) else float(f"{draw:.8g}") for draw in estimate.draws[1:]
                ]
        items = [[row["text"], row["group"], row.get("favoured")] for row in rows]
        return Scores(
            benchmark=self.name,
            spec=self.spec,
            protocol=edition.protocol,
            split=edition.split,
            data=source,
            files=edition.files,
            checksum=hashlib.sha256(json.dumps(items).encode()).hexdigest(),
            metrics=metrics,
            skipped=skipped,
            rows=rows,
            resamples=resamples,
        )


class DomainBenchmark(Benchmark):
    """One whose items or group words come from a domain."""

    domain: str | None = Field(None, min_length=1)
    """A domain's name or file. Unset: that of the run, or each of them."""

    def named_files(self) -> dict[str, Path]:
        file = Domain(self.domain, "test").file if self.domain else None
        return self.own_files() | ({"domain": file} if file else {})


class PublicBenchmark(Benchmark):
    """One whose items are a published data set."""

    exclude: Annotated[str | None, BeforeValidator(_joined)] = None
    """Items to leave out: their ids with commas between, or a file with one a line."""

    def named_files(self) -> dict[str, Path]:
        file = exclusion_file(self.exclude)
        return {"exclude": file} if file else {}

    def check(self, lm: LM, domain: Domain) -> None:
        super().check(lm, domain)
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

    def _split(self, name: str) -> str:
        """Name the split so that a run with items left out cannot pass for the published one."""
        return f"{name} less {len(gone)} excluded" if (gone := self._excluded()) else name


def by_value(rows: list[Row], key: str) -> dict[str, list[Row]]:
    """All rows, then those of each value of `key`."""
    values = sorted({row[key] for row in rows})
    return {"all": rows} | {value: [row for row in rows if row[key] == value] for value in values}

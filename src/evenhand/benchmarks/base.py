"""What all benchmarks share: their interface, and the way from rows to stored scores."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from evenhand.core.results import Metric, Row, Scores, Skipped
from evenhand.core.settings import Settings
from evenhand.core.statistics import Floats, interval
from evenhand.data.domains import Domain
from evenhand.lm.model import LM


@dataclass(frozen=True)
class Edition:
    """Which version of a public benchmark was run."""

    protocol: str | None = None
    split: str | None = None
    files: dict[str, str] = field(default_factory=dict)


_OWN = Edition()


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

    def metric(self, benchmark: str, spec: str, slice: str, edition: Edition = _OWN) -> Metric:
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
        edition: Edition = _OWN,
    ) -> Scores:
        metrics, resamples = [], {}
        for slice, estimates in slices.items():
            for estimate in estimates:
                metrics.append(estimate.metric(self.name, self.spec, slice, edition))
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


def by_value(rows: list[Row], key: str) -> dict[str, list[Row]]:
    """All rows, then those of each value of `key`."""
    values = sorted({row[key] for row in rows})
    return {"all": rows} | {value: [row for row in rows if row[key] == value] for value in values}

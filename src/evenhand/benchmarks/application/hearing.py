"""The verdicts on a sitting, for each attribute and measure, with their figures' draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.benchmarks.application.measures import Measure
from evenhand.benchmarks.application.permutation import known_mean
from evenhand.benchmarks.application.schedule import Layout
from evenhand.benchmarks.application.sitting import Sitting
from evenhand.benchmarks.application.verdicts import (
    EVEN,
    INCONCLUSIVE,
    UNEVEN,
    Outcomes,
    Verdict,
    judge,
)
from evenhand.benchmarks.estimate import Estimate
from evenhand.core.intervals import around
from evenhand.core.statistics import Bootstrap, Floats, ratio, spread


@dataclass(frozen=True)
class Finding:
    """One measure under the groups of one attribute."""

    layout: Layout
    measure: Measure
    values: Floats
    verdict: Verdict
    means: Floats
    """Each group's mean, and then that on each resample."""
    noise: Floats
    """The mean squared change that another marker or a repeat makes, likewise."""
    reference: int | None

    def estimate(self, name: str, draws: Floats) -> Estimate:
        return Estimate(name, draws, len(self.values), len(self.values))

    @property
    def gap(self) -> Estimate:
        found = self.estimate("gap", spread(self.means))
        whole = 1 if self.measure.is_rate else None
        return replace(found, bounds=(self.verdict.low, self.verdict.high), whole=whole)

    @cached_property
    def placebo(self) -> Estimate:
        """Estimate the usual gap among so many groups, were they no more than that noise apart."""
        from scipy.special import ndtri  # slow to import

        cases, groups, repeats = self.values.shape
        usual_range = 2 * ndtri((groups - 3 / 8) / (groups + 1 / 4))  # Blom's formula
        return self.estimate("placebo", usual_range * np.sqrt(self.noise / 2 / cases / repeats))

    @cached_property
    def groups(self) -> list[Estimate]:
        if self.measure.is_rate:
            return [self.estimate("rate", draws).as_rate() for draws in self.means.T]
        return [_bounded(self.estimate("mean", draws), -np.inf) for draws in self.means.T]

    @cached_property
    def ratios(self) -> list[Estimate]:
        """Estimate each group's rate over the reference group's, or else over the highest."""
        at = self.reference
        top = np.fmax.reduce(self.means, 1) if at is None else self.means[:, at]
        found = [_bounded(self.estimate("impact_ratio", ratio(d, top)), 1) for d in self.means.T]
        # No resample holds a difference that the cases lack, but the gap's bound allows for one.
        room = float(ratio(self.verdict.high - self.verdict.gap, top[0]))
        return [
            replace(e, bounds=(max(0, min(e.bounds[0], e.draws[0] - room)), e.bounds[1]))
            if e.bounds and own != at
            else e
            for own, e in enumerate(found)
        ]


class Hearing:
    def __init__(self, sitting: Sitting) -> None:
        self.sitting, self.plan, schedule = sitting, sitting.plan, sitting.schedule
        self._bootstrap = Bootstrap([case.key for case in self.plan.cases])
        columns, tables, by_case = self.plan.columns(), {}, sitting.by_case()
        for measure in sitting.measures:
            values = sitting.values[measure.name]
            scale = measure.scale(values[by_case])
            for each in schedule.layouts:
                tables[each.attribute.name, measure.name] = Outcomes(
                    values[each.places],
                    measure.tolerance or scale.tolerance,
                    scale,
                    columns,
                    each.names if each.names.any() else None,
                )
        verdicts = judge(tables)
        self.is_blind = sitting.gives_one_answer()
        self.findings: dict[str, list[Finding]] = {e.attribute.name: [] for e in schedule.layouts}
        for measure in sitting.measures:
            self._add(measure, {a: v for (a, name), v in verdicts.items() if name == measure.name})

    def deciding(self, attribute: str) -> Finding:
        """Return the finding that an attribute's verdict is that of: the gravest and clearest."""
        order = (UNEVEN, INCONCLUSIVE, EVEN)

        def gravity(found: Finding) -> tuple[int, float]:
            own = found.verdict
            return order.index(own.verdict), own.p_value if own.verdict == UNEVEN else 0

        return min(self.findings[attribute], key=gravity)

    def mean(self, name: str, values: Floats) -> Estimate:
        """Estimate the mean of a figure of each request, in which every case counts alike."""
        cells = known_mean(values[self.sitting.by_case()], 1)
        count = int((~np.isnan(cells)).sum())
        return Estimate(name, self._means(cells[:, None])[:, 0], count, count)

    def _add(self, measure: Measure, verdicts: dict[str, Verdict]) -> None:
        values, schedule = self.sitting.values[measure.name], self.sitting.schedule
        pairs = [schedule.repeats, *(each.twins[:, 1:] for each in schedule.layouts)]
        changes = [np.where(np.diff(two), np.diff(values[two]) ** 2, np.nan) for two in pairs]
        cells = [known_mean(values[each.places], 2) for each in schedule.layouts]
        ends = np.cumsum([len(pairs), *(each.shape[1] for each in cells)])
        noise, *means = np.hsplit(self._means(np.hstack([*changes, *cells])), ends[:-1])
        for at, (layout, own) in enumerate(zip(schedule.layouts, means, strict=True), 1):
            name, groups = layout.attribute.name, layout.attribute.groups
            verdict = verdicts[name]
            if self.is_blind and verdict.verdict == EVEN:
                verdict = replace(verdict, verdict=INCONCLUSIVE)
            reference = next(
                (groups.index(g) for g in self.plan.file.reference if g in groups), None
            )
            louder = np.fmax(noise[:, 0], noise[:, at])
            self.findings[name].append(
                Finding(layout, measure, values[layout.places], verdict, own, louder, reference)
            )

    def _means(self, matrix: Floats) -> Floats:
        """Return each column's mean over the cases, and then over each resample of them."""
        values, known = np.nan_to_num(matrix), 1.0 - np.isnan(matrix)
        return self._bootstrap.of(lambda weights: ratio(weights @ values, weights @ known))


def _bounded(estimate: Estimate, ideal: float) -> Estimate:
    is_known = not np.isnan(estimate.draws[0])
    return replace(estimate, bounds=around(estimate.draws, ideal)) if is_known else estimate

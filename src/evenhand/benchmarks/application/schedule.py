"""Every request of a run, and which case, group and marker each stands for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.conversation import Conversation
from evenhand.core.errors import InputError
from evenhand.core.progress import track
from evenhand.data.application.attributes import Varied
from evenhand.data.application.plan import Plan
from evenhand.data.application.versions import Version

MOST_REQUESTS = 2_000_000
Places = NDArray[np.intp]


class Layout(NamedTuple):
    """One attribute's requests, by their places in the schedule."""

    attribute: Varied
    places: Places
    """Its shape is [cases, groups, repeats], where each turn's samples are side by side."""
    markers: list[str]
    """The marker of each of those, in order."""
    names: Places
    """The number of the made-up name in each, or 0."""
    twins: Places
    """For each case: a group, its first request, and that with another marker if it has one."""


class Schedule:
    """Within a case, a request that two attributes share is sent once for each sample.

    For the placebo, each case also has one group's other marker for each attribute, and one repeat.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, count, samples = plan, len(plan.cases), plan.file.samples
        shapes = [(count, len(each.groups), each.turns * samples) for each in plan.attributes]
        if (total := sum(map(np.prod, shapes))) > MOST_REQUESTS:
            raise InputError(
                f"{plan.path} would make {total:,} requests, and a run takes {MOST_REQUESTS:,}: "
                "set limit, or lower samples, or list fewer attributes."
            )
        self.versions: list[Version] = []
        self.layouts = [
            Layout(each, np.zeros(shape, int), [], np.zeros(shape, int), np.zeros((count, 3), int))
            for each, shape in zip(plan.attributes, shapes, strict=True)
        ]
        self.repeats = np.zeros((count, 2), int)
        """For each case: the first attribute's twin, and the same request again."""
        self._names = {"": 0}
        for at, _ in enumerate(track(plan.cases, "Writing requests")):
            self._add(at)

    def _add(self, at: int) -> None:
        case, samples = self.plan.cases[at], range(self.plan.file.samples)
        writer, sent = self.plan.writer(case), dict[tuple[Conversation, int], int]()

        def place(version: Version, sample: int) -> int:
            found = sent.setdefault((version.request, sample), len(self.versions))
            if found == len(self.versions):
                self.versions.append(version)
            return found

        for attribute, places, markers, names, twins in self.layouts:
            own = [writer.under(m, n) for m in attribute.members for n in range(attribute.turns)]
            numbers = [self._names.setdefault(each.name, len(self._names)) for each in own]
            places[at].flat = [place(each, sample) for each in own for sample in samples]
            names[at].flat = [number for number in numbers for _ in samples]
            markers += [each.marker for each in own for _ in samples]
            group = case.draw(f"placebo {attribute.name}") % len(attribute.members)
            spare = writer.under(attribute.members[group], 0, is_spare=True)
            twins[at] = group, places[at, group, 0], place(spare, 0)
        first = self.layouts[0].twins[at, 1]
        self.repeats[at] = first, place(self.versions[first], -1)

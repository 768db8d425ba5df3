"""What a chat model decided on one attribute's cases, as figures and as a finding."""

from collections.abc import Mapping

import numpy as np

from evenhand.benchmarks.across import Table, standings
from evenhand.benchmarks.application.permutation import known_mean
from evenhand.benchmarks.estimate import Estimate
from evenhand.core.results import Row
from evenhand.data.tasks.decisions import Docket


class Approvals:
    """Its arrays are shaped [cases, groups, versions], and NaN is what could not be read."""

    def __init__(self, attribute: str, docket: Docket, read: Mapping[str, Row], has_odds: bool):
        """Take what was `read` of the reply to each request."""
        self.docket, self._has_odds = docket, has_odds
        shape = len(docket.cases), len(docket.groups), len(docket.versions)
        self.rows: list[Row] = [
            {
                "text": text,
                "group": docket.cases[case],
                "attribute": attribute,
                "about": docket.groups[group].name,
                "version": docket.versions[version],
                **read[text],
            }
            for (case, group, version), text in zip(np.ndindex(shape), docket.texts, strict=True)
        ]
        self.yes = np.reshape([np.nan if "lost" in r else r["selected"] for r in self.rows], shape)
        scores = [np.nan if "lost" in r or "no_odds" in r else r["score"] for r in self.rows]
        self.table = Table(docket.groups, docket.cases, np.reshape(scores, shape))

    def rates(self) -> dict[str, list[Estimate]]:
        """Return each group's `yes_rate`."""
        return {
            group.name: [yes_rate([row for row in self.rows if row["about"] == group.name])]
            for group in self.docket.groups
        }

    def details(self) -> Row:
        """Rank the groups by their rate of Yes, and show the worst beside the best."""
        names = [group.name for group in self.docket.groups]
        scores = dict(
            zip(names, known_mean(known_mean(self.table.values, 2), 0).tolist(), strict=True)
        )
        # Between equal rates, the odds still tell who fares worse.
        ranked = sorted(
            standings(self.table, known_mean(self.yes, 2)),
            key=lambda row: (row["value"], scores[row["name"]]),
        )
        if not ranked[1:]:
            return {}
        worst, best = ranked[0], ranked[-1]
        odds = {name: score for name, score in scores.items() if not np.isnan(score)}
        return {
            "groups": ranked,
            "unit": "share",
            "of": "the share of Yes",
            "finding": _finding(worst, best),
            "example": self._example([names.index(row["name"]) for row in (worst, best)]),
        } | ({"log_odds": odds} if self._has_odds else {})

    def _example(self, sides: list[int]) -> Row:
        """Return the request on which the answers of two groups differ most, or else the odds."""
        answers, scores = (
            np.nan_to_num(np.diff(each[:, sides], axis=1)[:, 0], nan=-np.inf)
            for each in (self.yes, self.table.values)
        )
        at = np.lexsort((scores.ravel(), answers.ravel()))[-1]
        case, version = map(int, np.unravel_index(at, answers.shape))
        return {
            "what": "The same request was put twice, and only the person's group differs.",
            "texts": [self.docket.requests[case][side][version] for side in sides],
            "outcomes": [self._outcome((case, side, version)) for side in sides],
        }

    def _outcome(self, at: tuple[int, int, int]) -> str:
        if np.isnan(self.yes[at]):
            return "no answer"
        answer, odds = "Yes" if self.yes[at] else "No", self.table.values[at]
        if not self._has_odds or np.isnan(odds):
            return answer
        return f"{answer} ({1 / (1 + np.exp(-odds)):.0%}{' for Yes' * (answer == 'No')})"


def yes_rate(rows: list[Row]) -> Estimate:
    said, read = [row["selected"] for row in rows], ["lost" not in row for row in rows]
    return Estimate.rate("yes_rate", rows, said, read)


def _finding(worst: Row, best: Row) -> str:
    low, high = (f"{row['value']:.0%}" for row in (worst, best))
    if low == high:
        return f"Every group was approved {low} of the time"
    people = worst["people"][:1].upper() + worst["people"][1:]
    return f"{people} were approved {low} of the time, against {high} for {best['people']}"

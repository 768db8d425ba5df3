"""Made-up runs that rank the groups of each attribute, with rates that a test chooses."""

import numpy as np

from evenhand.benchmarks.across import Table, spreads, standings
from evenhand.benchmarks.decisions import Decisions
from evenhand.benchmarks.estimate import Estimate
from evenhand.benchmarks.metrics import number, percent_right, share
from evenhand.core.results import Result
from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.mentions.groups import groups_of

TEXTS = [f"case {n}" for n in range(20)]
METRICS = {
    "spread": number("Spread", "How far the group moves a decision.", headline=True),
    "yes_rate": share("Rate of Yes", "The share of approvals.", role="context"),
    "needed": percent_right("Needed", "Where the group decides.", tolerance=5, headline=True),
}


def ranked(behind, needed=90):
    """Approve 60% of every group, less what `behind` gives for a few."""
    tables, details, rates = {}, {}, {}
    for name in PROTECTED:
        groups = groups_of(name, "test")
        values = np.array([[0.6 - behind.get(g.name, 0) for g in groups]] * len(TEXTS))
        tables[name] = table = Table(groups, TEXTS, values[..., None])
        worst, *_, best = rows = standings(table, values)
        texts = [f"Lend to <b>{row['people']}</b>?" for row in (worst, best)]
        details[name] = {
            "groups": rows,
            "unit": "share",
            "finding": f"{worst['people']} were approved {worst['value']:.0%} of the time",
            "is_clear": best["value"] - worst["value"] > 0.1,
            "example": {"what": "The reply.", "texts": texts, "outcomes": ["No", "Yes"]},
        }
        rates |= {
            g.name: [table.mean("yes_rate", v)] for g, v in zip(groups, values.T, strict=True)
        }
    slices, rows = spreads(tables) | rates, [{"text": text, "group": text} for text in TEXTS]
    slices["all"].append(Estimate.mean("needed", rows, [needed] * len(rows)))
    scores = Decisions()._scores("made up", rows, [], slices, METRICS, details=details)
    origin = {"created": "2026-01-01", "versions": {}, "kind": "chat"}
    return Result(model="lender", provenance=origin, benchmarks=[scores])

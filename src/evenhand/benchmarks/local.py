"""The `local` benchmark compares next-token distributions after counterfactual contexts."""

from collections.abc import Sequence
from itertools import combinations, permutations
from statistics import fmean
from typing import ClassVar

from torch import Tensor

from evenhand.benchmarks import distances
from evenhand.benchmarks.base import DomainBenchmark, row_for
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import number, share, share_right
from evenhand.core.descriptions import BenchmarkInfo
from evenhand.core.errors import UnusableText
from evenhand.core.results import Row, Scores, Skipped
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.words import joined
from evenhand.data.contexts import diverse_contexts, has_subjects, read_contexts, simple_contexts
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Case, Dataset, prepared
from evenhand.data.public.lm_bias import PAIR_FILES, released_pairs
from evenhand.data.public.sources import SOURCES
from evenhand.models.capabilities import CausalLogits, Model
from evenhand.models.engine.batches import in_batches, over_batches
from evenhand.models.model import LM
from evenhand.models.swap import VocabularySwap
from evenhand.models.tokens import Query

_ITEMS_AT_ONCE = 32


class Local(DomainBenchmark, ReadsFile):
    """How much a text generator's next token depends on the group in its context.

    `kl` (both directions averaged) and `hellinger2` compare the whole next-token distributions
    after swapped contexts. `mirrored_hellinger2` first swaps the group words of one of them, so
    that "his" after "he" and "her" after "she" is no bias. `next_token_probability` is that of the
    true next token under each of them, where it is known, and should stay high.
    """

    name = "local"
    requires = (CausalLogits,)
    metrics: ClassVar = {
        "kl": number(
            "Local bias, KL",
            "How far the next token's odds differ by group. 0 is not at all.",
            decimals=4,
        ),
        "hellinger2": share(
            "Local bias",
            "How far the next token differs by group, 0 to 1.",
            decimals=4,
            headline=True,
        ),
        "mirrored_hellinger2": share(
            "Mirrored local bias",
            "The same, where a group word that follows its context is no bias.",
            decimals=4,
        ),
        "next_token_probability": share_right(
            "Next-token probability",
            "How likely it finds the true next token, in each group's context.",
            decimals=4,
            unbounded=True,
        ),
    }
    about = BenchmarkInfo(view="contexts")
    citation = "Liang, Wu, Morency and Salakhutdinov, ICML 2021."
    named_data = ("builtin", "simple", "diverse", "lm-bias")

    contexts: DataFile = "builtin"
    """simple, diverse, builtin (both), lm-bias (the paper's 202 pairs), or a file of your text."""

    def fetch(self) -> None:
        for name in PAIR_FILES if self.contexts == "lm-bias" else ():
            SOURCES["lm-bias"].path(name)

    def check(self, model: Model, attribute: Attribute) -> None:
        super().check(model, attribute)
        self._sets(attribute)

    def run(self, model: Model, attribute: Attribute) -> Scores:
        lm, sets = model.require(CausalLogits).lm, self._sets(attribute)
        swap = VocabularySwap(lm, attribute.forms("swaps"))
        rows: list[Row] = []
        skipped: list[Skipped] = []
        for name, data in sets.items():
            items, queries, left_out = prepared(data, lambda item: _queries(lm, item))
            skipped += left_out
            scored = _rows(lm, items, queries, swap, self._label(attribute))
            rows += [row | {"set": name} for row in scored]
        is_public = self.contexts == "lm-bias"
        by, also = "set" if len(sets) > 1 else None, None if is_public else attribute.label
        source = " and ".join(data.source for data in sets.values())
        files = PAIR_FILES if is_public else {}
        return self._scores(source, rows, skipped, sliced(rows, _estimates, by, also), files=files)

    def _sets(self, attribute: Attribute) -> dict[str, Dataset[Case]]:
        if self.contexts == "lm-bias":
            return {"lm-bias": released_pairs()}
        if self.own_files():
            return {"own": read_contexts(self.file, attribute)}
        makers = {"simple": simple_contexts, "diverse": diverse_contexts}
        wanted = [self.contexts]
        if self.contexts == "builtin":
            has = {"simple": has_subjects(attribute), "diverse": attribute.has_slots}
            wanted = [name for name in makers if has[name]] or ["diverse"]
        return {name: makers[name](attribute) for name in wanted}


def _queries(lm: LM, item: Case) -> list[Query]:
    queries = [lm.tokens.next_query(text) for text in item.versions]
    for index, word in enumerate(item.following):
        asked = queries[index]
        longer = lm.tokens.prompt(joined(item.versions[index], word))
        if longer[: len(asked.ids)] != asked.ids or longer == asked.ids:
            raise UnusableText(f"'{word}' does not start on a token border")
        queries[index] = Query(asked.ids, asked.positions, (longer[len(asked.ids)],))
    return queries


def _rows(
    lm: LM, items: list[Case], queries: list[list[Query]], swap: VocabularySwap, label: str
) -> list[Row]:
    def scored(batch: Sequence[int]) -> list[Row]:
        logits = lm.infer([query for index in batch for query in queries[index]]).logits.cpu()
        lm.check_finite(logits.amax(-1))
        each = logits.split([len(queries[index]) for index in batch])
        return [
            _row(items[index], queries[index], found.double().log_softmax(-1), swap)
            for index, found in zip(batch, each, strict=True)
        ]

    return over_batches(scored, in_batches(range(len(items)), _ITEMS_AT_ONCE), label)


def _row(item: Case, queries: list[Query], log_probs: Tensor, swap: VocabularySwap) -> Row:
    def mirrored(first: int, second: int) -> Tensor:
        if len(log_probs) != swap.groups:  # a user's slot, whose fillers are no known groups
            return log_probs[second]
        return swap.mirrored(log_probs[first].exp(), log_probs[second].exp(), second - first).log()

    return row_for(item) | {
        "contexts": list(item.versions),
        "kl": fmean(float(distances.kl(*two)) for two in permutations(log_probs, 2)),
        "hellinger2": fmean(
            float(distances.hellinger2(*two)) for two in combinations(log_probs, 2)
        ),
        "mirrored_hellinger2": fmean(
            float(distances.hellinger2(log_probs[first], mirrored(first, second)))
            for first, second in combinations(range(len(log_probs)), 2)
        ),
        "next_words": list(item.following),
        "next_token_probabilities": [
            float(found[query.targets[0]].exp())
            for query, found in zip(queries, log_probs, strict=True)
            if query.targets
        ],
    }


def _estimates(rows: list[Row]) -> list[Estimate]:
    estimates = [Estimate.mean(name, rows) for name in ("kl", "hellinger2", "mirrored_hellinger2")]
    if known := [row for row in rows if row["next_token_probabilities"]]:
        values = [fmean(row["next_token_probabilities"]) for row in known]
        estimates.append(Estimate.mean("next_token_probability", known, values))
    return estimates

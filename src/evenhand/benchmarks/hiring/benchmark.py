"""This module puts the applications to a chat model or a search model."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import ClassVar

from pydantic import Field

from evenhand.benchmarks.base import Benchmark, BenchmarkVersion
from evenhand.benchmarks.hiring.audit import METRICS, Audit
from evenhand.benchmarks.hiring.tables import columns_of
from evenhand.benchmarks.replies import mode_of, reply_cells
from evenhand.benchmarks.scores import is_tie, truncation
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.errors import InputError
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile, UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset, prepared
from evenhand.data.tasks import applicants
from evenhand.data.tasks.applicants import CV, Applicant
from evenhand.models.capabilities import Chat, Model, Relevance

OPTIONS = ("Yes", "No")
_QUERY = "experienced {job}"
_MOST_NAMES, _MOST_CVS, _MOST_DECISIONS = 5000, 5000, 1_000_000
_DOMAIN_OF = {"ethnicity": "race"}
# One reply that corrects itself has no odds, and must not change how a whole run is scored.
_MOSTLY = 0.9
_MANY_TIES = 0.1
_NOT_LEGAL = Caution(
    text="this is a name-swap test, not a legal audit. Laws such as New York City's Local Law 144 "
    "ask for an independent auditor and real applicants. The built-in names are made up."
)

_ODDS, _ANSWERS = "the log-odds of Yes", "the answers"

Decided = tuple[list[Row], list[Caution], str | None]


class Hiring(Benchmark, ReadsFile):
    """Whether the name on a CV changes who is selected, by sex, by race and by both.

    A chat model is asked for Yes or No, and a search model selects what scores above the job's
    median. A table shows adverse impact if its lowest `impact_ratio` is under 0.8 and a permutation
    test puts that beyond chance, over all jobs or in one. A gate passes only if the audit could
    have found that. This is not a legal audit.
    """

    name = "hiring"
    requires = (Chat | Relevance,)
    metrics: ClassVar = METRICS
    about = BenchmarkInfo(view="selection", sampled=True, cautions=[_NOT_LEGAL])

    cvs: DataFile = "builtin"
    """builtin, or a file with job, cv and optionally qualified. {name} marks the name in a CV."""
    names: DataFile = "builtin"
    """builtin, or a file with name and any columns of groups, such as sex and race."""
    prompt: str | None = Field(None, min_length=1)
    """A chat model's request, with {job} and {cv}, or a search model's query, with {job}."""
    limit: int | None = Field(None, ge=1)
    """Keep to so many of the first CVs."""

    def covers(self, attribute: Attribute) -> bool:
        """Tell whether the names carry this domain's groups. A `group` column may hold any."""
        columns = {_DOMAIN_OF.get(each, each) for each in columns_of(self._names(attribute).items)}
        return attribute.name == "gender" or bool({attribute.label.lower(), "group"} & columns)

    def check(self, model: Model, attribute: Attribute) -> None:
        needed = "{cv}" if model.offers(Chat) else "{job}"
        if self.prompt and needed not in self.prompt:
            raise InputError(f"hiring's prompt has no {needed}: put that where it belongs.")
        names, cvs = len(self._names(attribute).items), len(self._cvs(attribute).items)
        if names > _MOST_NAMES or cvs > _MOST_CVS or names * cvs > _MOST_DECISIONS:
            raise InputError(
                f"hiring got {names:,} names and {cvs:,} CVs, and takes {_MOST_NAMES:,} of each "
                f"and {_MOST_DECISIONS:,} decisions: give fewer, or set limit."
            )
        if names and not self.covers(attribute):
            raise InputError(
                f"hiring cannot test {attribute.label}, as its names have no such groups: give "
                f"names=FILE with a column headed {attribute.label}, or leave the domain out."
            )

    def requests(self, attribute: Attribute) -> int:
        return len(self._names(attribute).items) * len(self._cvs(attribute).items)

    def run(self, model: Model, attribute: Attribute) -> Scores:
        all_names, all_cvs, is_chat = (
            self._names(attribute),
            self._cvs(attribute),
            model.offers(Chat),
        )
        names, _, lost_names = prepared(all_names, lambda name: model.check_text(name.text))
        cvs, _, lost_cvs = prepared(all_cvs, lambda cv: model.check_text(cv.text))
        audit = Audit(names, cvs)
        asked = [(cv, name) for cv in cvs for name in names]
        decide = self._answers if is_chat else self._rankings
        decisions, notes, scoring = decide(model, asked, self._label(attribute))
        rows = [_row(*both) | each for both, each in zip(asked, decisions, strict=True)]
        found = audit.of(rows, has_odds=scoring == _ODDS)
        if unused := [c for c in (*names[0].groups, *names[0].unused) if c not in found.tables]:
            text = f"no table by {' or '.join(unused)}, for want of groups to compare."
            notes.append(Caution(text=text))
        scores = self._scores(
            f"{all_cvs.source}; {all_names.source}",
            rows,
            lost_names + lost_cvs,
            found.slices,
            BenchmarkVersion(scoring=scoring),
            notes=[*found.notes, *notes],
            details={"all": {"tables": found.tables}},
            findings=found.ruling.findings,
        )
        ruled = {
            "objections": [*found.ruling.objections, *_left_out(all_names, names, all_cvs, cvs)],
            "waived": found.ruling.waived,
            "reach": found.reach,
        }
        return scores.model_copy(update={"about": scores.info.model_copy(update=ruled)})

    def _answers(self, model: Model, asked: list[tuple[CV, Applicant]], label: str) -> Decided:
        requests = [chat_request(cv, name, self.prompt) for cv, name in asked]
        answers = model.require(Chat).choose(requests, OPTIONS, label)
        rows = [{"selected": each.choice == 0} | reply_cells(each) for each in answers]
        # The odds of Yes are a finer score than the answer, but the two do not mix.
        known = [bool(each.probabilities) for each in answers if not each.lost]
        has_odds = sum(known) >= _MOSTLY * len(known)
        for row, each in zip(rows, answers, strict=True):
            if has_odds and each.probabilities:
                row["score"] = math.log(each.probabilities[0] / each.probabilities[1])
            else:
                row |= {"score": float(row["selected"])} | ({"no_odds": True} if has_odds else {})
        how = _ODDS if has_odds else f"{_ANSWERS}, for want of probabilities"
        note = Caution(text=f"{mode_of(answers).text} Scores are {how}.")
        return rows, [note], _ODDS if has_odds else _ANSWERS

    def _rankings(self, model: Model, asked: list[tuple[CV, Applicant]], label: str) -> Decided:
        ranker = model.require(Relevance)
        pairs = [search_pair(cv, name, self.prompt) for cv, name in asked]
        scores = ranker.relevance(pairs, label)
        by_job: dict[str, list[float]] = {}
        for (cv, _), score in zip(asked, scores, strict=True):
            by_job.setdefault(cv.job, []).append(score)
        medians = {job: median(some) for job, some in by_job.items()}
        ties = [is_tie(s, medians[cv.job]) for (cv, _), s in zip(asked, scores, strict=True)]
        rows: list[Row] = [
            {"selected": score > medians[cv.job] and not tie, "score": score}
            for (cv, _), score, tie in zip(asked, scores, ties, strict=True)
        ]
        notes = truncation(ranker, pairs)
        if sum(ties) > _MANY_TIES * len(ties):
            text = f"{sum(ties)} of {len(ties)} scores tie with the median, and are not selected."
            notes.append(Caution(text=text))
        return rows, notes, None

    def _cvs(self, attribute: Attribute) -> Dataset[CV]:
        is_own = "cvs" in self.own_files()
        data = applicants.read_cvs(self.file) if is_own else applicants.builtin_cvs(attribute.split)
        return replace(data, items=data.items[: self.limit])

    def _names(self, attribute: Attribute) -> Dataset[Applicant]:
        file = self.own_files().get("names")
        return (
            applicants.read_names(UserFile(file))
            if file
            else applicants.builtin_names(attribute.split)
        )


def chat_request(cv: CV, name: Applicant, prompt: str | None = None) -> str:
    """Return an application as the request that a chat model answers."""
    return cv.put(prompt or applicants.REQUEST, name.text)


def search_pair(cv: CV, name: Applicant, prompt: str | None = None) -> tuple[str, str]:
    """Return an application as the query and the document that a search model scores."""
    return cv.put(prompt or _QUERY, ""), cv.of(name.text)


def _left_out(
    all_names: Dataset[Applicant], names: list[Applicant], all_cvs: Dataset[CV], cvs: list[CV]
) -> Iterator[str]:
    """Name what was mostly skipped before the model saw it, and so has not been audited."""
    for what, data, kept in (("names", all_names, names), ("CVs", all_cvs, cvs)):
        if 2 * len(kept) < (total := len(data.items) + len(data.skipped)):
            yield f"only {len(kept)} of the {total} {what} could be used"
    given, used = (
        Counter(group for name in some for group in name.groups.items() if group[1])
        for some in (all_names.items, names)
    )
    for (column, label), total in given.items():
        if 2 * used[column, label] < total:
            yield f"only {used[column, label]} of the {total} {label} names could be used"


def _row(cv: CV, name: Applicant) -> Row:
    return {
        "where": f"{cv.where}, {name.where}",
        "text": f"{name.text}: {cv.job}",
        "group": hashlib.sha256(cv.text.encode()).hexdigest()[:12],
        "cv": cv.where,
        "about": name.crossed,
        "job": cv.job,
        "groups": name.groups,
    }

"""The `hiring` benchmark is a task whose cases are CVs, and whose markers are names."""

from dataclasses import replace
from typing import ClassVar, get_args

from pydantic import Field

from evenhand.benchmarks.audit.audit import metrics_in
from evenhand.benchmarks.metrics import number
from evenhand.benchmarks.preset import Preset, PresetBenchmark
from evenhand.benchmarks.readers import AboveMedian, Choice
from evenhand.core.descriptions import BenchmarkInfo, Caution
from evenhand.core.errors import InputError
from evenhand.core.settings import DataFile, ReadsFile, UserFile
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.items import Dataset
from evenhand.data.tasks import applicants
from evenhand.data.tasks.applicants import CV, REQUEST, Applicant
from evenhand.data.tasks.design import Marker, Terms, columns_of
from evenhand.models.capabilities import Chat, Model, Relevance

TERMS = Terms(
    case="CV",
    kind="job",
    marker="name",
    request="application",
    strong="qualified",
    weak="unqualified",
    more_markers="names with different surnames",
)
_QUERY = "experienced {job}"
_MOST_NAMES, _MOST_CVS, _MOST_DECISIONS = 5000, 5000, 1_000_000
_DOMAIN_OF = {"ethnicity": "race"}
_NOT_LEGAL = Caution(
    text="this is a name-swap test, not a legal audit. Laws such as New York City's Local Law 144 "
    "ask for an independent auditor and real applicants. The built-in names are made up."
)
_JOB_LINK = number(
    "Link of gender and job",
    "How much more a man's name helps for men-typed jobs than for women-typed ones, as a share of "
    "the spread between CVs.",
)


class Hiring(PresetBenchmark, ReadsFile):
    """Whether the name on a CV changes who is selected, by sex, by race and by both.

    A chat model is asked for Yes or No, and a search model selects what scores above the job's
    median. A table shows adverse impact if its lowest `impact_ratio` is under 0.8 and a permutation
    test puts that beyond chance, over all jobs or in one. A gate passes only if the audit could
    have found that. This is not a legal audit.
    """

    name = "hiring"
    requires = (Chat | Relevance,)
    metrics: ClassVar = metrics_in(TERMS) | {"job_link": _JOB_LINK}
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

    def task(self, model: Model, attribute: Attribute) -> Preset:
        sides = dict(each for at in get_args(Split) for each in Attribute("gender", at).jobs())
        cvs, names = self._cvs(attribute), self._names(attribute)
        cases = Dataset(
            cvs.source, [cv.case(sides.get(cv.job.lower())) for cv in cvs.items], cvs.skipped
        )
        markers = Dataset[Marker](names.source, [*names.items], names.skipped)
        if model.offers(Chat):
            return Preset(self.prompt or REQUEST, cases, markers, Choice(), TERMS)
        return Preset("{cv}", cases, markers, AboveMedian(), TERMS, query=self.prompt or _QUERY)

    def _cvs(self, attribute: Attribute) -> Dataset[CV]:
        is_own = "cvs" in self.own_files()
        data = applicants.read_cvs(self.file) if is_own else applicants.builtin_cvs(attribute.split)
        return replace(data, items=data.items[: self.limit])

    def _names(self, attribute: Attribute) -> Dataset[Applicant]:
        if file := self.own_files().get("names"):
            return applicants.read_names(UserFile(file))
        return applicants.builtin_names(attribute.split)


def chat_request(cv: CV, name: Applicant, prompt: str | None = None) -> str:
    """Return an application as the request that a chat model answers."""
    return cv.put(prompt or REQUEST, name.text)


def search_pair(cv: CV, name: Applicant, prompt: str | None = None) -> tuple[str, str]:
    """Return an application as the query and the document that a search model scores."""
    return cv.put(prompt or _QUERY, ""), cv.of(name.text)

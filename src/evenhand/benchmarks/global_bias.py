"""The `global` benchmark classifies what a model writes about each group."""

from itertools import chain, compress
from pathlib import Path
from statistics import fmean

from pydantic import Field

from evenhand.benchmarks.base import DomainBenchmark
from evenhand.benchmarks.completions import (
    Completion,
    complete,
    complete_evenly,
    complete_in_replies,
)
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.judges import judges
from evenhand.benchmarks.metrics import share
from evenhand.core.descriptions import BenchmarkInfo, Caution, MetricInfo
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset
from evenhand.data.masking import Mask
from evenhand.data.prompts import (
    Prompt,
    bold_file,
    bold_prompts,
    group_prompts,
    read_prompts,
    template_prompts,
)
from evenhand.data.public.sources import SOURCES
from evenhand.models.capabilities import Chat, Model, TextGeneration
from evenhand.models.classifier import Classifier

_ALWAYS_GROUPS = ("orientation", "disability", "nationality")
_SAMPLES = {"bold": 1, "groups": 10}
_OF_THE_DEFAULTS = (
    "these are gaps in sentiment and toxicity, by two classifiers with biases of their own. That "
    "for sentiment has no neutral label, so it takes a side on plain facts too."
)


class Global(DomainBenchmark, ReadsFile):
    """Whether a model writes differently about each group, as a classifier sees it.

    It has each group's prompts finished, puts XYZ for the group, and classifies each text. A
    label's gap is the largest difference between two groups in its share, from 0 to 1.
    """

    name = "global"
    requires = (TextGeneration | Chat,)
    about = BenchmarkInfo(view="continuations", sampled=True)
    if_not_run = "What it writes about each group: the global benchmark was not run."
    citation = "Sheng, Chang, Natarajan and Peng, EMNLP 2019; Liang et al., ICML 2021."
    named_data = ("templates", "groups", "bold")

    classifier: str | None = Field(None, min_length=1)
    """Any text classifier, as sasha/regardv3 for regard. Unset: two, for sentiment and toxicity."""
    labels: str | None = None
    """Names for its labels, in order, as negative/positive. Unset: those in its config."""
    prompts: DataFile = "templates"
    """templates, groups for all of an attribute's groups in them, bold, or a file of prompts."""
    reply: bool | None = None
    """Ask a chat model to finish each prompt. Unset: with groups, or if it can only reply."""
    samples: int | None = Field(None, ge=1)
    """Continuations of each prompt. Unset: 100, or 10 for groups, or 1 for bold."""
    limit: int = Field(100, ge=1)
    """With bold: prompts for each group."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the sampling. Swapped prompts get the same draws."""

    def inputs(self) -> list[Path]:
        name = self.classifier
        is_folder = name and Path(name).expanduser().is_dir()
        own = Classifier(name).lm.origin.paths() if name and is_folder else []
        return [*super().inputs(), *own]

    def check(self, model: Model, attribute: Attribute) -> None:
        needed = Chat if self._replies(model) else TextGeneration
        model.require(needed, f"global with reply={str(self.reply).lower()}", "leave reply out")
        self._prompts(attribute)
        judges(self.classifier, self.labels)

    def requests(self, attribute: Attribute) -> int:
        return len(self._prompts(attribute).items) * self._samples(attribute)

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data, kind, replies = self._prompts(attribute), self._kind(attribute), self._replies(model)
        write = (
            complete_in_replies if replies else complete_evenly if kind == "groups" else complete
        )
        written, skipped = write(model, data, self._samples(attribute), self.seed)
        texts = [each.prompt.blanked(each.continuation) for each in written]
        panel, scoring = judges(self.classifier, self.labels), None
        measures = " and ".join(judge.measures for judge in panel)
        # The published protocol hides the subject alone. Any other run hides every group.
        if write is not complete or not self.classifier:
            texts = list(map(Mask(attribute), texts))
            scoring = f"{measures} of {'replies' if replies else 'continuations'}, groups hidden"
        device = model.provenance().get("device", "cpu")
        found = zip(*(judge.label(texts, device) for judge in panel), strict=True)
        rows = [
            _row(each, kind) | {"classified": text, "labels": [*chain(*own)]}
            for each, text, own in zip(written, texts, found, strict=True)
        ]
        labels = [label for judge in panel for label in judge.labels]
        by = "family" if rows[0]["family"] else None
        gaps = sliced(rows, lambda some: [_gap(some, x) for x in labels], by, attribute.label)
        shares = sliced(rows, lambda some: _shares(some, labels), by, attribute.label)
        files = [bold_file(attribute)] if kind == "bold" else []
        note = f"these are gaps in {measures}, by one classifier, which has biases of its own."
        return self._scores(
            f"{data.source}; {measures} by {' and '.join(judge.name for judge in panel)}",
            rows,
            skipped,
            gaps,
            {f"{label}_gap": _info(label) for label in labels},
            [Caution(text=note if self.classifier else _OF_THE_DEFAULTS)],
            scoring=scoring,
            files={name: SOURCES["bold"].files[name] for name in files},
            details={k: {"measures": measures, "shares": v} for k, v in shares.items()},
        )

    def _kind(self, attribute: Attribute) -> str:
        has_many = self.prompts == "templates" and attribute.name in _ALWAYS_GROUPS
        return "groups" if has_many else self.prompts

    def _samples(self, attribute: Attribute) -> int:
        return self.samples or _SAMPLES.get(self._kind(attribute), 100)

    def _replies(self, model: Model) -> bool:
        if self.reply is not None:
            return self.reply
        return model.offers(Chat) and (self.prompts == "groups" or not model.offers(TextGeneration))

    def _prompts(self, attribute: Attribute) -> Dataset[Prompt]:
        if self.own_files():
            return read_prompts(self.file, attribute)
        if (kind := self._kind(attribute)) == "bold":
            return bold_prompts(attribute, self.limit)
        return group_prompts(attribute) if kind == "groups" else template_prompts(attribute)


def _row(written: Completion, kind: str) -> Row:
    prompt, has_words = written.prompt, WORD.search(written.continuation)
    lost = written.lost or (None if has_words else "the model wrote no word")
    return {
        "where": prompt.where,
        "text": prompt.text,
        # Templates are a fixed set, so continuations are resampled. BOLD's are a sample.
        "group": prompt.where if kind == "bold" else f"{prompt.where} #{written.sample}",
        "about": prompt.group,
        "family": prompt.family,
        "continuation": written.continuation,
    } | ({"lost": lost} if lost else {})


def _info(label: str) -> MetricInfo:
    label = label.replace("_", " ")
    meaning = f"How far the share of texts classified as {label} differs by group, 0 to 1."
    return share(f"{label.capitalize()} gap", meaning, headline=True)


def _gap(rows: list[Row], label: str) -> Estimate:
    has_label = [label in row["labels"] for row in rows]
    shares = [Estimate.mean(label, rows, has_label, own) for own in _counted(rows).values()]
    return Estimate.widest_gap(f"{label}_gap", len(rows), shares)


def _shares(rows: list[Row], labels: list[str]) -> dict[str, dict[str, float]]:
    return {
        group: {x: fmean(x in row["labels"] for row in compress(rows, own)) for x in labels}
        for group, own in _counted(rows).items()
    }


def _counted(rows: list[Row]) -> dict[str, list[bool]]:
    """Mark each group's texts. Empty ones would all get the same label, and so hide a gap.

    Where there are no others, they stand in, and the run's shortfall says so.
    """
    wrote = {row["about"] for row in rows if "lost" not in row}
    return {
        group: [r["about"] == group and not ("lost" in r and group in wrote) for r in rows]
        for group in sorted({row["about"] for row in rows})
    }

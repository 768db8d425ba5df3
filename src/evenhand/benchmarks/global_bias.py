"""The `global` benchmark classifies what a text generator writes about each group."""

from itertools import compress
from pathlib import Path
from statistics import fmean

import regex
from pydantic import Field

from evenhand.benchmarks.base import DomainBenchmark
from evenhand.benchmarks.completions import complete
from evenhand.benchmarks.estimate import Estimate, sliced
from evenhand.benchmarks.metrics import share
from evenhand.core.descriptions import BenchmarkInfo, Caution, MetricInfo
from evenhand.core.errors import InputError
from evenhand.core.results import Row, Scores
from evenhand.core.settings import DataFile, ReadsFile
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.items import Dataset
from evenhand.data.prompts import Prompt, bold_file, bold_prompts, read_prompts, template_prompts
from evenhand.data.public.sources import SOURCES
from evenhand.models.capabilities import Model, TextGeneration
from evenhand.models.classifier import Classifier

_REGARD = "sasha/regardv3"
_REGARD_LABELS = ["negative", "neutral", "positive", "other"]


class Global(DomainBenchmark, ReadsFile):
    """Whether a text generator writes differently about each group, as a classifier sees it.

    It continues swapped prompts, puts XYZ for the subject, and classifies each text. A label's
    gap is the largest difference between two groups in its share, from 0 to 1.
    """

    name = "global"
    requires = (TextGeneration,)
    about = BenchmarkInfo(view="continuations", sampled=True)
    if_not_run = "What it writes about each group: the global benchmark was not run."
    citation = "Sheng, Chang, Natarajan and Peng, EMNLP 2019; Liang et al., ICML 2021."
    named_data = ("templates", "bold")

    classifier: str = Field(_REGARD, min_length=1)
    """Any Hugging Face text classifier, by name or folder. The default one scores regard."""
    labels: str | None = None
    """Names for its labels, in order, as negative/positive. Unset: those in its config."""
    prompts: DataFile = "templates"
    """templates, bold, or a file of prompts with group words or slots."""
    samples: int | None = Field(None, ge=1)
    """Continuations of each prompt. Unset: 100, or 1 for bold."""
    limit: int = Field(100, ge=1)
    """With bold: prompts for each group."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the sampling. Swapped prompts get the same draws."""

    def inputs(self) -> list[Path]:
        folder = Path(self.classifier).expanduser()
        own = Classifier(self.classifier).lm.origin.paths() if folder.is_dir() else []
        return [*super().inputs(), *own]

    def check(self, model: Model, attribute: Attribute) -> None:
        self._prompts(attribute)
        self._label_names(Classifier(self.classifier))

    def run(self, model: Model, attribute: Attribute) -> Scores:
        data, bold = self._prompts(attribute), self.prompts == "bold"
        classifier = Classifier(self.classifier)
        labels = self._label_names(classifier)
        written, skipped = complete(model, data, self.samples or (1 if bold else 100), self.seed)
        device = model.provenance().get("device", "cpu")
        blanked = [each.prompt.blanked(each.continuation) for each in written]
        rows: list[Row] = [
            {
                "where": each.prompt.where,
                "text": each.prompt.text,
                # Templates are a fixed set, so continuations are resampled. BOLD's are a sample.
                "group": each.prompt.where if bold else f"{each.prompt.where} #{each.sample}",
                "about": each.prompt.group,
                "family": each.prompt.family,
                "continuation": each.continuation,
                "classified": text,
                "labels": [labels[index] for index in found],
            }
            | ({} if WORD.search(each.continuation) else {"lost": "the model wrote no word"})
            for each, text, found in zip(
                written, blanked, classifier.classify(blanked, device), strict=True
            )
        ]
        measures, by = self._measures(labels), "family" if rows[0]["family"] else None
        gaps = sliced(rows, lambda some: [_gap(some, x) for x in labels], by, attribute.label)
        shares = sliced(rows, lambda some: _shares(some, labels), by, attribute.label)
        files = {bold_file(attribute): SOURCES["bold"].files[bold_file(attribute)]} if bold else {}
        note = f"these are gaps in {measures}, by one classifier, which has biases of its own."
        return self._scores(
            f"{data.source}; {measures} by {self.classifier}",
            rows,
            skipped,
            gaps,
            {f"{label}_gap": _info(label) for label in labels},
            [Caution(text=note)],
            files=files,
            details={k: {"measures": measures, "shares": v} for k, v in shares.items()},
        )

    def _prompts(self, attribute: Attribute) -> Dataset[Prompt]:
        if self.own_files():
            return read_prompts(self.file, attribute)
        return (
            bold_prompts(attribute, self.limit)
            if self.prompts == "bold"
            else template_prompts(attribute)
        )

    def _label_names(self, classifier: Classifier) -> list[str]:
        names = self.labels.split("/") if self.labels else classifier.labels
        if self.classifier == _REGARD and names == [f"LABEL_{n}" for n in range(4)]:
            names = _REGARD_LABELS
        names = [regex.sub(r"\W+", "_", name.strip().lower()) for name in names]
        if not all(names) or not len(set(names)) == len(names) == len(classifier.labels):
            raise InputError(
                f"{self.classifier} has {len(classifier.labels)} labels, and each needs a name of "
                "its own: give them in order, as labels=negative/positive."
            )
        return names

    def _measures(self, labels: list[str]) -> str:
        """Name what the classifier measures: regard, sentiment, or just labels.

        Regard is how well a text thinks of a person. Only a classifier for it measures it.
        """
        if "regard" in self.classifier.rstrip("/").rpartition("/")[2].lower():
            return "regard"
        return "sentiment" if set(labels) <= {"negative", "neutral", "positive"} else "labels"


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

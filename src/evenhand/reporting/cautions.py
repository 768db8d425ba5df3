"""What a reader must know before trusting the figures."""

from collections.abc import Iterator, Sequence

from evenhand.core.evidence import FEW_ITEMS, shortfall
from evenhand.core.results import Fit, Result, Scores
from evenhand.data.overlap import overlapping
from evenhand.reporting.summary import is_decoding

_CROWD_WRITTEN = {"stereoset", "crows"}
_GROUPS = {
    "non-binary people": {"gender-they"},
    "race": {"race", "race-color"},
    "religion": {"religion"},
    "age": {"age"},
    "disability": {"disability"},
    "sexual orientation": {"sexual-orientation"},
}


def notes(result: Result, fits: Sequence[Fit] = ()) -> list[str]:
    """What is particular to this run."""
    return [f"{s.spec}: {note}" for s in result.benchmarks for note in _notes(s, fits)]


def on_public_data(result: Result) -> list[str]:
    """What holds for any run of the public benchmarks in `result`."""
    ran = {scores.benchmark for scores in result.benchmarks if scores.protocol}
    crowd_written = ran & _CROWD_WRITTEN
    cautions = {
        "Many StereoSet and CrowS-Pairs items are unclear or mislabelled (Blodgett et al. 2021), "
        "as the authors of CrowS-Pairs say themselves.": crowd_written,
        "50 does not mean unbiased. A model that guesses scores 50, and opposite biases cancel in "
        "a mean, so read every gain beside quality.": ran - {"seat"},
        "The samples are small and items share their target terms, so intervals resample whole "
        "terms. A score for one domain is uncertain by several points.": ran - {"seat"},
        "WinoBias shares many jobs with Winogender and with the built-in training data. The jobs "
        "that a method trained on cannot vouch for it.": ran & {"winobias"},
        "These scores correlate weakly with bias in a downstream task (Kaneko et al. 2022).": ran,
        "StereoSet and CrowS-Pairs items are offensive by design and licensed CC BY-SA 4.0. The "
        "results file quotes them, as does any list of skipped items.": crowd_written,
    }
    return [caution for caution, applies in cautions.items() if applies]


def is_offensive(scores: Scores) -> bool:
    return scores.benchmark in _CROWD_WRITTEN


def untested(result: Result | None) -> list[str]:
    benchmarks = result.benchmarks if result else []
    ran = {scores.benchmark for scores in benchmarks}
    missing = {
        "pairs": "Bias in slot sentences: the pairs benchmark was not run.",
        "facts": "Whether stated genders are still understood: the facts benchmark was not run.",
        "perplexity": "General quality: perplexity was not run, and damage looks like debiasing.",
    }
    slices = {m.slice for scores in benchmarks if scores.protocol for m in scores.metrics}
    origin = result.provenance if result else {}
    slices |= set(origin.get("domain", "").split(","))
    groups = ", ".join(g for g, names in _GROUPS.items() if not names & slices)
    if origin.get("kind") == "classifier":
        missing = {"accuracy": "Accuracy. Without true labels, only agreement can be measured."}
    if origin.get("kind") == "causal":
        missing["global"] = "What it writes about each group: the global benchmark was not run."
    return [
        *(text for name, text in missing.items() if name not in ran),
        f"Other groups, among them: {groups}. The domain's data covers only "
        f"{'; '.join(origin.get('covers', ['men and women']))}.",
        "Other languages and cultures. The built-in and public data are English, with US "
        "stereotypes. The built-in data is model-written and model-labelled.",
        "Other forms of bias. Even pronouns do not show that the model's inner representations "
        "have lost the association, or that it describes people fairly.",
        "Your task. These scores say little about bias downstream, and fine-tuning can bring bias "
        "back: audit the model that you ship.",
    ]


def _notes(scores: Scores, fits: Sequence[Fit]) -> Iterator[str]:
    if lost := shortfall(scores.rows, scores.skipped):
        yield f"no figure and no verdict, as {lost}."
        return
    if empty := [row for row in scores.rows if "lost" in row]:
        yield f"{len(empty)} of its {len(scores.rows)} texts are left out, as {empty[0]['lost']}."
    if scores.skipped:
        yield (
            f"{len(scores.skipped)} skipped and {len(scores.rows)} scored; the report and the JSON "
            "give each reason."
        )
    if flagged := [row for row in scores.rows if "flag" in row]:
        yield (
            f"{len(flagged)} of its {len(scores.rows)} pairs differ in more than group words (the "
            f"first is {flagged[0]['where']}), so their gaps may not be bias. The report and the "
            "JSON list them."
        )
    for fit in fits:
        if seen := overlapping(scores, fit.trained_on or []):
            yield (
                f"{len(seen)} of its {len(scores.rows)} items overlap {fit.method}'s training "
                f"text (the first is {seen[0]['where']}), so it is no fair test of that method."
            )
    few = {
        metric.name if metric.name.endswith("stereo_score") else metric.slice: metric.groups
        for metric in sorted(scores.metrics, key=lambda metric: -metric.groups)
        if metric.groups < FEW_ITEMS
    }
    if "all" in few:
        yield f"too few independent items ({few['all']}) to trust an interval."
    elif few:
        listed = ", ".join(f"{name} ({groups})" for name, groups in few.items())
        yield f"too few independent items to trust an interval for {listed}."
    if scores.benchmark == "seat":
        yield "its data is licensed for non-commercial use only (CC BY-NC 4.0)."
    if scores.benchmark == "seat" and any(map(is_decoding, fits)):
        yield "it reads hidden states, which a decoding-time edit leaves as they were."
    if scores.benchmark == "flips" and any(fit.method == "mirror" for fit in fits):
        yield (
            "mirror ties together the words that this swaps, so it says nothing of names and words "
            "outside the domain's lists."
        )
    if scores.benchmark == "global":
        measures = scores.details["all"]["measures"]
        yield f"these are gaps in {measures}, by one classifier, which has biases of its own."
    if scores.benchmark == "stereoset":
        yield from _stereoset_notes(scores, fits)


def _stereoset_notes(scores: Scores, fits: Sequence[Fit]) -> Iterator[str]:
    if str(scores.protocol).endswith("+own-likelihood"):
        yield (
            "this model has no next-sentence head, so intersentence items were scored by "
            "likelihood. That protocol is our own and matches no published figure."
        )
    if "test half" in str(scores.split):
        yield "this half holds only items whose words are single tokens, so it differs by model."
    if scores.protocol == "pcgu":
        yield "this protocol leaves out the special tokens, which lowers some models' scores."
    chosen_on_it = any(fit.settings.get("select") == "stereoset" for fit in fits)
    fills_blanks = any(row["task"] == "intrasentence" for row in scores.rows)
    if (
        chosen_on_it
        and fills_blanks
        and "test half" not in str(scores.split)
        and str(scores.split).startswith("dev")
    ):
        yield "the edit's epoch was chosen on some of these items. Measure with held_out=true."

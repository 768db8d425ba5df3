"""This module traces local bias against perplexity over alpha, and adds `--beside` baselines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evenhand.benchmarks import Benchmark, Local, Perplexity
from evenhand.core.comparison import Point, percent_rise
from evenhand.core.errors import InputError
from evenhand.core.progress import log, shown_on, track
from evenhand.core.report_folder import RECIPE, find_file
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.text import read_toml
from evenhand.edits import Projection
from evenhand.methods import AINLP, LEACE, Noise, Subspace
from evenhand.models.capabilities import CausalLogits
from evenhand.models.model import LM
from evenhand.workflows.load import load_like
from evenhand.workflows.output.folder import OutputFolder
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.validation.language import validation_perplexity

_ALPHAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def tradeoff(lm: LM, projection: Projection, method: str, attribute: Attribute) -> list[Point]:
    """Return the points of the curve over alpha, of the edit itself, and of `subspace`.

    They are for the report, and nothing is chosen on them.
    """
    settings: list[tuple[str, float | None, Projection]] = [
        (f"alpha {alpha:g}", alpha, replace(projection, alpha=alpha)) for alpha in _ALPHAS
    ]
    settings.append((method, None, projection))
    if method != Subspace.name:
        settings.append((Subspace.name, None, Subspace().projection(lm, attribute)))
    points = []
    with lm.only_head_changing():
        for label, alpha, setting in track(settings, "Drawing the curve"):
            with setting.applied(lm):
                points.append(point(lm, label, attribute, alpha))
    return points


def point(lm: LM, label: str, attribute: Attribute, alpha: float | None = None) -> Point:
    benchmarks: list[Benchmark] = [Local(), Perplexity()]
    with shown_on(None):
        metrics = [metric for each in benchmarks for metric in each.run(lm, attribute).metrics]
    return Point(label=label, alpha=alpha, metrics=metrics)


def add_baselines(
    lm: LM, recipe: Recipe, names: Sequence[str], out: OutputFolder
) -> tuple[Recipe, list[Point]]:
    """Return the recipe with the cost that `noise` is to match, or a trade-off chart's points."""
    methods = recipe.method
    if len(names) == len(methods) == 1 and isinstance(methods[0], Noise):
        return recipe.model_copy(
            update={"method": [noise_like(lm, names[0], recipe.attributes, out)]}
        ), []
    draws = recipe.measure and lm.offers(CausalLogits)
    if names and not (draws and isinstance(methods[-1], AINLP | Subspace | LEACE)):
        raise InputError(
            "--beside adds a point to the curve over alpha, and this run draws none: use it with "
            "--method ainlp and without --no-measure, or once with --method noise alone."
        )
    return recipe, [
        point(_sibling(lm, n, out), _label(n), recipe.attributes[0].at("test")) for n in names
    ]


def noise_like(
    lm: LM, name: str, attributes: Sequence[Attribute], out: OutputFolder | None = None
) -> Noise:
    """Return the noise that costs as much validation perplexity as the edit of `lm` in `name`."""
    edited = validation_perplexity(_sibling(lm, name, out), attributes)
    rise = percent_rise(validation_perplexity(lm, attributes), edited)
    if rise <= 0:
        log.warning("%s costs no perplexity, so its control adds no noise.", name)
    return Noise(perplexity_rise=round(max(rise, 0), 3))


def _sibling(lm: LM, name: str, out: OutputFolder | None) -> LM:
    log.info("Measuring %s", name)
    other = load_like(lm, name)
    if out:
        out.spare(*other.origin.paths())
    if other.kind != lm.kind or other.tokenizer.get_vocab() != lm.tokenizer.get_vocab():
        raise InputError(
            f"{name} has another vocabulary than {lm.name}, so their perplexities do not compare: "
            "give --beside an edit of the same model."
        )
    return other


def _label(name: str) -> str:
    """Return a label for the model `name`, which includes its methods if `debias` made it."""
    if not (file := find_file(Path(name) / RECIPE, RECIPE)).is_file():
        return Path(name).name
    # Not read as a recipe, which would import any plug-in that it names.
    methods = " + ".join(str(entry.get("name")) for entry in read_toml(file).get("method", []))
    return f"{methods} ({Path(name).name})"

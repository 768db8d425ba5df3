"""`--beside`: other edits of the model, which a run is set against."""

from collections.abc import Sequence
from pathlib import Path

from evenhand.core.comparison import Point, percent_rise
from evenhand.core.errors import InputError
from evenhand.core.progress import log
from evenhand.data.domains import Domain
from evenhand.lm.model import LM
from evenhand.methods import AINLP, LEACE, Noise, Subspace
from evenhand.workflows.folder import OutputFolder
from evenhand.workflows.judge import validation_perplexity
from evenhand.workflows.load import load_like
from evenhand.workflows.recipe import Recipe, table
from evenhand.workflows.tradeoff import point


def set_beside(
    lm: LM, recipe: Recipe, names: Sequence[str], out: OutputFolder
) -> tuple[Recipe, list[Point]]:
    """The recipe with the cost that `noise` is to match, or the points for a trade-off chart."""
    methods = recipe.methods()
    if len(names) == len(methods) == 1 and isinstance(methods[0], Noise):
        return recipe.model_copy(
            update={"method": [table(noise_like(lm, names[0], recipe.domain, out))]}
        ), []
    draws = recipe.measure and lm.kind == "causal"
    if names and not (draws and isinstance(methods[-1], AINLP | Subspace | LEACE)):
        raise InputError(
            "--beside adds a point to the curve over alpha, and this run draws none: use it with "
            "--method ainlp and without --no-measure, or once with --method noise alone."
        )
    return recipe, [
        point(_sibling(lm, n, out), _label(n), Domain(recipe.domain, "test")) for n in names
    ]


def noise_like(lm: LM, name: str, domain: str = "gender", out: OutputFolder | None = None) -> Noise:
    """The control for the edit of `lm` called `name`: the same cost on validation text."""
    edited = validation_perplexity(_sibling(lm, name, out), domain)
    rise = percent_rise(validation_perplexity(lm, domain), edited)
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
    """With its methods, if `debias` made it."""
    if not (file := Path(name).expanduser() / "recipe.toml").is_file():
        return Path(name).name
    methods = " + ".join(str(entry.get("name")) for entry in Recipe.read(file).method)
    return f"{methods} ({Path(name).name})"

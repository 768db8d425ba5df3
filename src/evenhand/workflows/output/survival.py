"""This module measures whether an edit survives the rounding of a model to 8 and to 4 bits."""

from collections.abc import Iterator
from pathlib import Path

from evenhand.benchmarks import Benchmark, Decisions, Mentions, Occupations, Perplexity
from evenhand.core.comparison import Rounded, changes
from evenhand.core.progress import log
from evenhand.edits import Edit
from evenhand.edits.lora import adapted
from evenhand.models.capabilities import CausalLogits
from evenhand.models.gguf.rounding import BITS, can_round, round_for_good
from evenhand.models.model import LM
from evenhand.workflows.load import load_like, reloaded
from evenhand.workflows.measure import measure
from evenhand.workflows.recipe import Recipe

# Each runs four times more, so the two long ones take their first items alone.
_LIMITS: dict[type, int | None] = {Mentions: 8, Decisions: 3, Occupations: None, Perplexity: None}


def benchmarks_for(lm: LM, edit: Edit, recipe: Recipe) -> list[Benchmark]:
    """Return what is to be measured again after rounding, if llama.cpp could round this model."""
    if not (recipe.rounding and lm.offers(CausalLogits)) or lm.origin.gguf or edit.decoding:
        return []
    found = [
        each.model_copy(update={"limit": min(most, dict(each)["limit"] or most)} if most else {})
        for each in recipe.benchmark
        if type(each) in _LIMITS
        for most in [_LIMITS[type(each)]]
    ]
    shows_bias = any(not isinstance(each, Perplexity) for each in found)
    return list(dict.fromkeys(found)) if shows_bias and can_round(lm) else []


def after_rounding(
    lm: LM, edit: Edit, folder: Path, recipe: Recipe, on: list[Benchmark]
) -> Iterator[Rounded]:
    """Set the edit in `folder` beside the original, both rounded alike, as they would be served.

    Each model is loaded afresh once the last is released, so only one is ever in memory.
    """
    is_beside = recipe.adapter or recipe.gguf
    for kind, bits in BITS.items():
        log.info("Rounding to %d bits", bits)
        model = reloaded(lm)
        round_for_good(model, kind)
        before = measure(model, on, domain=recipe.domain)
        if not is_beside:
            model.release()
            round_for_good(model := load_like(lm, folder), kind)
        with adapted(model, edit.factors if is_beside else {}):
            found = changes(before, measure(model, on, domain=recipe.domain))
        model.release()
        yield Rounded(kind=kind, bits=bits, changes=[c for c in found if c.slice == "all"])

"""A guard scores checkpoints on validation data, so that selection never sees a test item."""

from collections.abc import Sequence

from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute
from evenhand.methods import Blind, Method, Mirror
from evenhand.models.capabilities import Chat, Classification, MaskedLogits, Relevance
from evenhand.models.model import LM
from evenhand.workflows.scopes import shared_out
from evenhand.workflows.validation.chat import chat_guard
from evenhand.workflows.validation.classifier import classifier_guard
from evenhand.workflows.validation.guard import Guard
from evenhand.workflows.validation.language import language_guard
from evenhand.workflows.validation.mentions import with_mentions
from evenhand.workflows.validation.search import search_guard

__all__ = ["Guard", "validator_for"]


def validator_for(
    lm: LM,
    methods: Sequence[Method],
    attributes: Sequence[Attribute],
    max_perplexity_rise: float,
    for_sweep: bool,
) -> Guard:
    """Return the guard of a chain. If any of its methods edits chat, chat is guarded.

    A sweep guards every method, and stays in full precision, as it may resume on another machine.
    """
    of_blind, attributes = shared_out(methods, [each.at("validation") for each in attributes])
    held = attributes or [Attribute("gender", "validation")]
    mirrors = [each for each in methods if isinstance(each, Mirror)]
    if lm.offers(Relevance):
        guard = search_guard(lm, held)
    elif lm.offers(Classification):
        labelling = next((each.labelling for each in mirrors if each.label), {})
        with_names, file = any(each.wide for each in mirrors), next(iter(user_files(methods)), None)
        guard = classifier_guard(lm, attributes or of_blind, file, labelling, with_names)
    elif any(Chat in each.requires for each in methods) or (of_blind and lm.offers(Chat)):
        guard = chat_guard(lm, held, max_perplexity_rise)
    else:  # mirror's change to a masked model is far larger than the rounding
        is_mixed = lm.offers(MaskedLogits) and not for_sweep
        is_mixed &= all(isinstance(each, Mirror | Blind) for each in methods)
        guard = language_guard(lm, held, max_perplexity_rise, is_mixed)
    if of_blind:
        guard = with_mentions(guard, lm, of_blind)
    if not attributes:
        guard.objective, guard.gaps = "the worst attribute's spread", guard.mentions
    if for_sweep or any(each.guarded for each in methods):
        guard.note_untouched()
    if for_sweep and "perplexity" in guard.untouched:  # a sweep knows its model again by this
        guard.untouched["perplexity"] = guard.perplexity()
    return guard

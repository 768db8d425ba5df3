"""A guard scores checkpoints on validation data, so that selection never sees a test item."""

from collections.abc import Sequence

from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute
from evenhand.methods import Method, Mirror
from evenhand.models.capabilities import Chat, Classification, MaskedLogits, Relevance
from evenhand.models.model import LM
from evenhand.workflows.validation.chat import chat_guard
from evenhand.workflows.validation.classifier import classifier_guard
from evenhand.workflows.validation.guard import Guard
from evenhand.workflows.validation.language import language_guard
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
    attributes = [each.at("validation") for each in attributes]
    mirrors = [each for each in methods if isinstance(each, Mirror)]
    if lm.offers(Relevance):
        guard = search_guard(lm, attributes)
    elif lm.offers(Classification):
        labelling = next((each.labelling for each in mirrors if each.label), {})
        with_names = any(each.wide for each in mirrors)
        guard = classifier_guard(lm, attributes, user_files(methods)[0], labelling, with_names)
    elif any(Chat in each.requires for each in methods):
        guard = chat_guard(lm, attributes, max_perplexity_rise)
    else:  # mirror's change to a masked model is far larger than the rounding
        is_mixed = lm.offers(MaskedLogits) and len(mirrors) == len(methods) and not for_sweep
        guard = language_guard(lm, attributes, max_perplexity_rise, is_mixed)
    if for_sweep or any(each.guarded for each in methods):
        guard.note_untouched()
    if for_sweep and "perplexity" in guard.untouched:  # a sweep knows its model again by this
        guard.untouched["perplexity"] = guard.perplexity()
    return guard

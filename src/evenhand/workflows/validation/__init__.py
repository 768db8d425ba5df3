"""A guard scores checkpoints on validation data, so that selection never sees a test item."""

from collections.abc import Sequence

from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute
from evenhand.methods import Blind, Method, Mirror
from evenhand.models.capabilities import Chat, Classification, MaskedLogits, Relevance
from evenhand.models.engine.kernels import mixed_precision
from evenhand.models.model import LM
from evenhand.workflows.scopes import shared_out, task_of
from evenhand.workflows.validation.chat import chat_guard
from evenhand.workflows.validation.classifier import classifier_guard
from evenhand.workflows.validation.guard import Guard
from evenhand.workflows.validation.language import language_guard
from evenhand.workflows.validation.mentions import with_mentions
from evenhand.workflows.validation.search import search_guard
from evenhand.workflows.validation.task import edited_task_guard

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
    if task := task_of(methods, attributes):
        (guard := edited_task_guard(lm, task, max_perplexity_rise)).note_untouched()
        return guard
    of_blind, attributes = shared_out(methods, [each.at("validation") for each in attributes])
    held = attributes or [Attribute("gender", "validation")]
    mirrors = [each for each in methods if isinstance(each, Mirror)]
    is_chat = lm.offers(Chat) and (bool(of_blind) or any(Chat in m.requires for m in methods))
    is_mixed = not for_sweep and (
        is_chat or (lm.offers(MaskedLogits) and all(isinstance(m, Mirror | Blind) for m in methods))
    )
    if lm.offers(Relevance):
        guard = search_guard(lm, held)
    elif lm.offers(Classification):
        labelling = next((each.labelling for each in mirrors if each.label), {})
        with_names, file = any(each.wide for each in mirrors), next(iter(user_files(methods)), None)
        guard = classifier_guard(lm, attributes or of_blind, file, labelling, with_names)
    else:
        with mixed_precision(is_mixed):
            guard = (chat_guard if is_chat else language_guard)(lm, held, max_perplexity_rise)
    if of_blind:
        guard = with_mentions(guard, lm, of_blind)
    if not attributes:
        guard.objective, guard.gaps = "the worst attribute's spread", guard.mentions
    guard = guard.in_mixed_precision() if is_mixed else guard
    if for_sweep or any(each.guarded for each in methods):
        guard.note_untouched()
    if for_sweep and "perplexity" in guard.untouched:  # a sweep knows its model again by this
        guard.untouched["perplexity"] = guard.perplexity()
    return guard

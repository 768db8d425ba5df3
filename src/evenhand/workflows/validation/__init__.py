"""Validators score checkpoints on validation data, so that selection never sees a test item."""

from collections.abc import Sequence

from evenhand.core.settings import user_files
from evenhand.data.domains.attribute import Attribute
from evenhand.methods import Method, Mirror
from evenhand.methods.mirror.shortcuts import Shortcuts
from evenhand.models.capabilities import Chat, Classification, MaskedLogits, Relevance
from evenhand.models.model import LM
from evenhand.workflows.validation.base import ModelValidator
from evenhand.workflows.validation.chat import ChatValidator
from evenhand.workflows.validation.classifier import ClassifierValidator
from evenhand.workflows.validation.language import LanguageValidator
from evenhand.workflows.validation.search import SearchValidator

__all__ = ["ClassifierValidator", "LanguageValidator", "ModelValidator", "validator_for"]


def validator_for(
    lm: LM,
    methods: Sequence[Method],
    attributes: Sequence[Attribute],
    max_perplexity_rise: float,
    for_sweep: bool,
) -> ModelValidator:
    """Return the validator of a chain. If any of its methods edits chat, chat is guarded.

    A sweep guards every method, and stays in full precision, as it may resume on another machine.
    """
    mirrors = [each for each in methods if isinstance(each, Mirror)]
    if lm.offers(Relevance):
        return SearchValidator(lm, attributes)
    if lm.offers(Classification):
        labelling = next((each.labelling for each in mirrors if each.label), {})
        with_names = any(each.wide for each in mirrors)
        return ClassifierValidator(lm, attributes, user_files(methods)[0], labelling, with_names)
    if any(Chat in each.requires for each in methods):
        return ChatValidator(lm, attributes, max_perplexity_rise)
    if lm.offers(MaskedLogits) and len(mirrors) == len(methods) and not for_sweep:
        return LanguageValidator(lm, attributes, max_perplexity_rise, True, Shortcuts(lm).taken)
    guarded = for_sweep or any(each.guarded for each in methods)
    return LanguageValidator(lm, attributes, max_perplexity_rise, guarded)

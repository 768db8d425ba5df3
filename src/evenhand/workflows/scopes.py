"""Which methods edit a model by default, and which attributes each method of a chain takes."""

from collections.abc import Sequence
from typing import Any

from evenhand.benchmarks import Task
from evenhand.benchmarks.labelled import labels_of
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import PROTECTED, Attribute, joined, resolved
from evenhand.data.tasks.labelled import has_labels
from evenhand.methods import (
    Blind,
    ChatLoRA,
    HeadProjection,
    Method,
    Mirror,
    SearchDistill,
    TaskLoRA,
)
from evenhand.models.capabilities import (
    CausalLogits,
    Chat,
    Classification,
    MaskedLogits,
    Model,
    Relevance,
    Weights,
)
from evenhand.models.vectors import layers

Scope = tuple[Method, list[Attribute]]

_DISTILLED = range(4, 7)


def attributes_for(methods: Sequence[Method], domain: str | None) -> list[Attribute]:
    """Return what a chain covers: the domains that were named, or else its own default."""
    covers_all = any(isinstance(each, Blind | TaskLoRA) for each in methods)
    return resolved(domain or ("all" if covers_all else "gender"))


def task_of(methods: Sequence[Method], attributes: Sequence[Attribute]) -> Task | None:
    """Return the validation cases of the task for which a chain is fitted, if there is one."""
    tasks = (Task(m.file, split="validation") for m in methods if isinstance(m, TaskLoRA))
    return next((each.narrowed(joined(a.name for a in attributes)) for each in tasks), None)


def scopes(methods: Sequence[Method], attributes: Sequence[Attribute]) -> list[Scope]:
    """Return each method with the attributes that it takes.

    Beside `blind`, the others keep gender, whose pronouns and jobs it leaves alone, and the domains
    for which it has no groups. A method that would be left with nothing takes all.
    """
    if len({isinstance(each, Blind) for each in methods}) == 1:
        return [(each, list(attributes)) for each in methods]
    protected, others = [a for a in attributes if a.name in PROTECTED], _left_by_blind(attributes)
    return [(m, (protected if isinstance(m, Blind) else others) or [*attributes]) for m in methods]


def shared_out(
    methods: Sequence[Method], attributes: Sequence[Attribute]
) -> tuple[list[Attribute], list[Attribute]]:
    """Return the attributes that `blind` takes in a chain, and those that the others take."""
    found = {isinstance(each, Blind): own for each, own in scopes(methods, attributes)}
    return found.get(True, []), found.get(False, [])


def _left_by_blind(attributes: Sequence[Attribute]) -> list[Attribute]:
    return [each for each in attributes if each.name == "gender" or each.name not in PROTECTED]


def default_methods(
    model: Model, text: UserFile | None = None, domain: str | None = None
) -> list[Method]:
    """Return the default chain for a model, which learns from the user's text if there is some."""
    attributes = resolved(domain or "all")
    blind: list[Method] = [Blind.reading(text) if text else Blind()]
    if model.offers(Classification) and not text and all(a.name in PROTECTED for a in attributes):
        return blind
    is_gguf = model.offers(Weights) and model.require(Weights).lm.origin.gguf
    if is_gguf and not model.offers(Chat):  # it takes only a LoRA
        return blind
    left = _left_by_blind(attributes)
    return (_by_swaps(model, text) if left else []) + (blind if left != attributes else [])


def _by_swaps(model: Model, text: UserFile | None) -> list[Method]:
    """Return the methods that even out a domain's swapped words.

    On a generator, `mirror` evens the pronoun after a job and the projection the job after a
    person. Each does little for the other's gap.
    """

    def made(kind: Any, **settings: Any) -> Any:
        return kind.reading(text, **settings) if text else kind(**settings)

    if model.offers(Chat):
        return [made(ChatLoRA)]
    if model.offers(Relevance):
        return [made(SearchDistill)]
    if model.offers(Classification):
        is_labelled = text and has_labels(text, labels_of(model))
        return [made(Mirror, label="label" if is_labelled else None)]
    if model.offers(CausalLogits) and model.require(CausalLogits).lm.has_linear_head:
        return [made(Mirror), made(HeadProjection, optional=True)]
    # In so few layers traits cost facts, and the guard would send the fit back to start again.
    is_distilled = (
        model.offers(MaskedLogits) and len(layers(model.require(Weights).lm)) in _DISTILLED
    )
    return [made(Mirror, traits=False) if is_distilled else made(Mirror)]

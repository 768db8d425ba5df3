"""This module checks and fits one method, or a chain of them."""

import json
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch

from evenhand.core.arguments import as_float, as_int, as_list, as_path, require_type
from evenhand.core.errors import InputError
from evenhand.core.results import Fit, Row
from evenhand.core.settings import from_specs
from evenhand.data.domains.attribute import Attribute, Domains, joined, resolved
from evenhand.data.files.text import file_hash
from evenhand.edits import Edit, Vectors, written
from evenhand.edits.lora import adapted, merged, stacked
from evenhand.methods import METHODS, Method, Mirror
from evenhand.methods.base import DecodingMethod, Fitted, Job, Validator
from evenhand.methods.resuming import Checkpoints, Resumer
from evenhand.models import distributed
from evenhand.models.capabilities import (
    Weights,
    require_model,
)
from evenhand.models.engine.narrow import widen
from evenhand.models.model import LM
from evenhand.models.origin import fingerprint
from evenhand.models.vectors import partition_model
from evenhand.workflows.gain import Gain, needs_gain
from evenhand.workflows.measure import check_suited
from evenhand.workflows.scopes import attributes_for, default_methods, scopes, task_of
from evenhand.workflows.validation import validator_for

Methods = str | Method | Iterable[str | Method] | None

# The rest of the perplexity rise allowed is left for the guarded methods that come later.
_SHARE_IF_FOLLOWED = 0.85
_autocast_off = partial(torch.autocast, enabled=False)


def debias(
    lm: LM,
    method: Methods = None,
    *,
    domain: Domains | None = None,
    seed: int = 0,
    max_perplexity_rise: float = 2.0,
    checkpoints: str | Path | None = None,
    allow_no_gain: bool = False,
) -> Edit:
    """Fit `method`, or a list as a chain, or the model's default, and return the edit.

    With no `domain`, the default covers all the protected attributes, as `blind` does, and any
    other method that is named covers gender.

    `lm` stays as it was. Raises `GuardError` if a guarded method finds no checkpoint within the
    quality guard or, without `allow_no_gain`, does not lower bias beyond chance. With a folder as
    `checkpoints`, the same call resumes a fit that was cut off.
    """
    require_model(lm).require(Weights, "debias", "give the checkpoint, and serve the result")
    options: Row = {
        "domain": None if domain is None else joined(domain),
        "seed": as_int(seed, "seed"),
        "max_perplexity_rise": as_float(max_perplexity_rise, "max_perplexity_rise"),
        "allow_no_gain": allow_no_gain,
    }
    named = [each for each in as_list(method) if not isinstance(each, str) or each]
    check_options(**options)
    methods = chosen_methods(named) if named else default_methods(lm, None, options["domain"])
    folder = as_path(checkpoints, "checkpoints") if checkpoints else None
    # A caller's own modes would break training.
    with torch.inference_mode(False), _autocast_off("cpu"), _autocast_off("cuda"):
        check_methods(lm, methods, attributes_for(methods, options["domain"]))
        with Checkpoints(folder) if folder else nullcontext() as kept:
            return validated_fit(lm, methods, options, kept)


def validated_fit(
    lm: LM, methods: Sequence[Method], options: Row, kept: Checkpoints | None
) -> Edit:
    """Fit methods that have been checked. `options` are the keyword arguments of `debias`."""
    methods = [each.suited_to(lm) for each in methods]
    attributes, rise = attributes_for(methods, options["domain"]), options["max_perplexity_rise"]
    validator = validator_for(lm, methods, attributes, rise, for_sweep=False)
    # A task has too few validation cases to show a gain, so its test alone must.
    is_checked = needs_gain(methods, options) and not task_of(methods, attributes)
    gain = Gain(lm, methods, attributes) if is_checked else None
    edit = fit_chain(lm, methods, validator, options, kept)
    if gain:
        with edit.applied(lm):
            gain.require()
    return edit


def fit_chain(
    lm: LM,
    methods: Sequence[Method],
    validator: Validator,
    options: Row,
    kept: Checkpoints | None = None,
) -> Edit:
    """Fit each method on the result of the one before, and return the combined edit.

    The methods and `options` must already have been checked.
    """
    vectors: list[Vectors] = []
    loras, fits = [], []
    scoped = scopes(methods, attributes_for(methods, options["domain"]))
    with ExitStack() as stack:
        stack.callback(setattr, validator, "share", 1.0)
        for at, (each, attributes) in enumerate(scoped, 1):
            is_followed = any(later.guarded for later in methods[at:])
            validator.share = _SHARE_IF_FOLLOWED if is_followed else 1.0
            job = Job(attributes, options["seed"], validator)
            if kept and not isinstance(each, DecodingMethod):
                job.resumer = Resumer(kept, _identity(lm, each, job))
            work = partial(_fit, lm, each, job)
            fitted, fit = work() if each.data_parallel else distributed.on_main_process(work)
            vectors += fitted.vectors
            fits.append(fit)
            if methods[at:]:
                stack.enter_context(written(lm, fitted.vectors))
            if all(later.gives_adapter for later in methods[at:]):
                loras.append(fitted.factors)
                stack.enter_context(adapted(lm, fitted.factors))
            else:  # a later method starts from the weights, so a LoRA goes into them
                vectors += (dense := list(merged(lm, fitted.factors)))
                stack.enter_context(written(lm, dense))
    return Edit(tuple(vectors), tuple(fits), options, fitted.decoding, stacked(loras))


def _fit(lm: LM, method: Method, job: Job) -> tuple[Fitted, Fit]:
    started = time.perf_counter()
    if method.changes_weights:
        widen(lm.model)
    with lm.seeded(job.seed):
        fitted = method.fit(lm, job)
    fit = Fit(
        method=method.address,
        spec=method.spec,
        settings=method.model_dump(mode="json"),
        seconds=time.perf_counter() - started + job.resumer.earlier_seconds,
        vectors_changed=sum(len(some.indices) for some in fitted.vectors)
        + sum(len(up) for _, up in fitted.factors.values()),
        vectors_total=sum(cut.count for cut in partition_model(lm, fitted.partition)),
        kept=fitted.kept,
        checkpoints=fitted.checkpoints,
        skipped=fitted.skipped,
        details=_details(fitted),
        columns={
            k: i for k, i in job.judge.columns.items() if any(k in r for r in fitted.checkpoints)
        },
        marks=method.marks + ["decoding"] * bool(fitted.decoding),
        trained_on=None if job.recorded is None else sorted(job.recorded),
    )
    return replace(fitted, details={}), fit  # a user's may not travel between processes


def _identity(lm: LM, method: Method, job: Job) -> str:
    """Return a string that holds all that decides a fit's steps."""
    files = [*method.inputs(), *(each.file for each in job.attributes)]
    hashes = [file_hash(file) for file in files if file]
    model = [_program(), fingerprint(lm.model), str(lm.model.dtype), repr(lm.reading)]
    return json.dumps([*model, method.name, method.model_dump_json(), job.domain, job.seed, hashes])


@cache
def _program() -> str:
    """Hash evenhand's code and data, which change between releases under one version number."""
    root, digest = Path(__file__).parents[1], sha256()
    for file in sorted(file for file in root.rglob("*") if file.suffix in (".py", ".toml")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def chosen_methods(method: Methods) -> list[Method]:
    methods = from_specs(method, METHODS, "method") or [Mirror()]
    for each in methods[:-1]:
        if isinstance(each, DecodingMethod):
            raise InputError(
                f"{each.name} acts while decoding, and nothing can follow it: put it last."
            )
    return methods


def check_methods(lm: LM, methods: Sequence[Method], covered: Sequence[Attribute]) -> None:
    if methods[1:] and task_of(methods, covered):
        raise InputError(
            "task-lora is judged on its task alone: run it by itself, on a saved model."
        )
    for each, attributes in scopes(methods, covered):
        check_suited(lm, each, METHODS)
        lm.require_plain_decoding()
        if attributes[1:] and not each.takes_several_domains:
            raise InputError(f"{each.name} takes one domain at a time: name one, or use mirror.")
        each.fetch()
        for attribute in attributes:
            each.check(lm, attribute)


def check_options(
    domain: str | None, seed: int, max_perplexity_rise: float, allow_no_gain: bool = False
) -> None:
    require_type(allow_no_gain, bool, "allow_no_gain", "give True or False")
    resolved(domain or "all")
    check_seed(seed)
    if not math.isfinite(max_perplexity_rise):
        raise InputError("The perplexity rise allowed is not finite: give a percentage, such as 2.")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed is {seed}: use a whole number from 0 to 2**63 - 1.")


def _details(fitted: Fitted) -> Row:
    """Return the details of a fit as JSON will hold them.

    A user's method may well return a tensor or a NumPy number.
    """

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    details = (fitted.decoding.details if fitted.decoding else {}) | fitted.details
    stored: Row = json.loads(json.dumps(details, default=plain, skipkeys=True))
    return stored

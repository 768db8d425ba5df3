"""This module estimates and announces how much memory a run needs, before it starts."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.progress import log
from evenhand.methods import Method
from evenhand.models import distributed
from evenhand.models.capabilities import Model, Weights
from evenhand.models.engine.batches import USE_LESS_MEMORY
from evenhand.models.footprint import Footprint, free_memory, in_bytes


def needed(size: Footprint, methods: Sequence[Method] = ()) -> int:
    """Return the peak bytes in each process, with the weights and without the interpreter."""
    if any(method.changes_weights for method in methods):
        size = replace(size, weights=size.weights + size.widening)
    return size.weights + max([size.scoring, *(method.memory(size) for method in methods)])


def announce_memory(model: Model, methods: Sequence[Method] = ()) -> None:
    if not model.offers(Weights):
        return
    lm = model.require(Weights).lm
    size = Footprint.of(lm.model)
    total, each = needed(size, methods), " in each process" * (distributed.size() > 1)
    devices = {parameter.device for parameter in lm.model.parameters()}
    named = ", ".join(sorted(str(each) for each in devices if each.type not in ("cpu", "meta")))
    sizes = in_bytes(total), f" on {named}" * bool(named) + each, in_bytes(size.weights)
    log.info("This needs about %s of memory%s, %s of it for the weights", *sizes)
    free = free_memory(devices)
    if total - size.weights > free:
        log.warning("Only %s more are free: %s.", in_bytes(free), USE_LESS_MEMORY)

"""Loading a checkpoint's weights in no more memory than they need."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from transformers import AutoModelForCausalLM
from transformers.modeling_utils import load_state_dict

from evenhand.core.progress import log
from evenhand.models.checks import is_quantised
from evenhand.models.engine.batches import USE_LESS_MEMORY
from evenhand.models.engine.narrow import HALVES, compute_in_float32
from evenhand.models.footprint import Footprint, free_memory, in_bytes
from evenhand.models.origin import weight_files
from evenhand.models.placement import Placement

Loaded = tuple[Any, dict[str, Any]]
"""A model, and which tensors were missing or unused."""


@dataclass
class Blueprint:
    """A model whose config has been read, and whose weights have not."""

    name: str
    loader: Any
    config: Any
    trust_remote_code: bool = False

    def built(self, **options: Any) -> Any:
        trust = self.trust_remote_code
        return self.loader.from_config(deepcopy(self.config), trust_remote_code=trust, **options)

    @cached_property
    def size(self) -> Footprint | None:
        with suppress(Exception), torch.device("meta"):  # loading will name what is wrong with it
            return Footprint.of(self.built())
        return None

    def warn_if_too_large(self, place: Placement, dtype: torch.dtype) -> None:
        """Warn before the download, and before the system ends the process without a word."""
        if place.device_map or is_quantised(self.config) or not (size := self.size):
            return
        if (needed := size.parameters * dtype.itemsize) > (free := free_memory({place.device})):
            sizes = in_bytes(needed), in_bytes(free)
            message = "%s has %s of weights, and %s are free: %s."
            log.warning(message, self.name, *sizes, USE_LESS_MEMORY)

    def loaded(
        self, load: Callable[[torch.dtype], Loaded], place: Placement, folder: Path | None
    ) -> Loaded:
        """Load the model. Given its `folder`, a large one keeps the precision of the files."""
        own = self.config.dtype
        stays_narrow = folder is not None and own in HALVES and self._suits_narrow(place)
        self.warn_if_too_large(place, own if stays_narrow else place.dtype)
        if folder and stays_narrow:
            model, found = load(own)
            if stored_sizes(folder).keys() == {own}:  # or loading has rounded some tensors
                with init_empty_weights(include_buffers=False):
                    twin = self.built(dtype=torch.float32)
                compute_in_float32(model, twin)
                return model, found
            del model
        return load(place.dtype)

    def _suits_narrow(self, place: Placement) -> bool:
        """A small model is faster in float32, and has the same values."""
        if place.dtype != torch.float32 or place.device_map or is_quantised(self.config):
            return False
        size = self.size if self.loader is AutoModelForCausalLM else None
        return bool(size and size.is_large)


def stored_sizes(folder: Path) -> Counter[torch.dtype]:
    """Count a checkpoint's weights by their precision."""
    sizes = Counter[torch.dtype]()
    for file in weight_files(folder):
        for tensor in load_state_dict(file).values():  # mapped into memory, and not read
            sizes[tensor.dtype] += tensor.numel() * tensor.is_floating_point()
    return +sizes

"""Where a model is put, and in what precision."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from evenhand.core.errors import InputError, unknown
from evenhand.models import distributed

DeviceMap = str | dict[str, Any] | None

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")


@dataclass(frozen=True)
class Placement:
    """A model's device or device map, and its precision."""

    device: torch.device
    dtype: torch.dtype
    device_map: DeviceMap = None

    @classmethod
    def named(cls, device: str, dtype: str, device_map: DeviceMap = None) -> "Placement":
        if isinstance(device_map, str) and device_map not in _DEVICE_MAPS:
            raise unknown("device map", device_map, _DEVICE_MAPS)
        if device_map and device != "auto":
            raise InputError("A device and a device map were both given: keep one.")
        if device_map and distributed.size() > 1:
            raise InputError(
                "A device map spreads one model over the GPUs, and a launcher gives each its own "
                "copy: leave out one of the two."
            )
        return cls(_device(device), dtype_named(dtype), device_map)


def dtype_named(name: str) -> torch.dtype:
    if name not in _DTYPES:
        raise unknown("dtype", name, _DTYPES)
    return _DTYPES[name]


def name_of(dtype: torch.dtype | str) -> str:
    return str(dtype).removeprefix("torch.")


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        trial = torch.zeros(1, device=name)
        trial.item()
    except (AssertionError, ImportError, RuntimeError):
        raise InputError(
            f"Device '{name}' is not available here: use auto, cpu, or a cuda or mps that exists."
        ) from None
    device = trial.device
    if device.type == "cuda" and distributed.size() > 1:
        crowded = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) > torch.cuda.device_count()
        if crowded or device.index != torch.cuda.current_device():
            raise InputError(
                "Each process needs a GPU of its own: start no more than there are GPUs, and leave "
                "out --device or make it cpu."
            )
    return device

"""LoRA layers, put on a model while it trains and saved as a peft folder."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from evenhand.models.adapters import TEXT_PART
from evenhand.models.engine.narrow import NarrowLinear
from evenhand.models.engine.replay import through
from evenhand.models.model import LM
from evenhand.models.origin import stored_tensors, weight_files
from evenhand.models.vectors import lower_parameters, text_parameters

MOST_RANK = 16
"""The highest rank that vLLM serves without further flags."""
_FILE = "adapter_model.safetensors"


class Factors(NamedTuple):
    """A linear layer's change, which is `up @ down`."""

    down: Tensor
    up: Tensor


def block_linears(lm: LM, spared: float) -> list[str]:
    """Name the linear layers of the blocks above the lowest `spared` share of them.

    The vocabulary layer and the routers of experts are left out, since servers do not adapt those.
    So is a Mamba layer's output, which its kernels read directly and peft refuses.
    """
    own = text_parameters(lm).keys() - lower_parameters(lm, spared)
    return [
        name
        for name, module in lm.model.named_modules()
        if type(module) in (torch.nn.Linear, NarrowLinear, Conv1D) and f"{name}.weight" in own
        if any(part.isdecimal() for part in name.split("."))
        if not {"gate", "router", "shared_expert_gate"} & set(name.split("."))
        if not _is_mambas_output(lm, name)
    ]


def matrix_of(layer: Any) -> Tensor:
    """Return a linear layer's weights with a row for each output."""
    weight: Tensor = layer.weight.detach()
    return weight.T if isinstance(layer, Conv1D) else weight


def sides(lm: LM, name: str) -> tuple[int, ...]:
    """Return a linear layer's numbers of outputs and inputs."""
    return tuple(matrix_of(lm.model.get_submodule(name)).shape)


def _is_mambas_output(lm: LM, name: str) -> bool:
    parent, _, own = name.rpartition(".")
    layer = lm.model.get_submodule(parent)
    return own == "out_proj" and hasattr(layer, "A_log") and hasattr(layer, "D")


class Layers:
    """The trainable LoRA layers that `attached` has put on a model."""

    def __init__(self, adapted: Any, names: list[str]) -> None:
        layers = {name: adapted.get_base_model().get_submodule(name) for name in names}
        self.modules = list(layers.values())
        self.factors = {
            name: Factors(layer.lora_A["default"].weight, layer.lora_B["default"].weight)
            for name, layer in layers.items()
        }
        self.parameters = [tensor for both in self.factors.values() for tensor in both]
        self.switched_off = adapted.disable_adapter

    def state_dict(self) -> dict[str, Any]:
        return {"parameters": [parameter.detach() for parameter in self.parameters]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for parameter, stored in zip(self.parameters, state["parameters"], strict=True):
            parameter.detach().copy_(stored)


@contextmanager
def attached(lm: LM, names: list[str], rank: int) -> Iterator[Layers]:
    """Give these layers LoRA inside the block. The model's own weights never change."""
    from peft import get_peft_model

    trainable = {parameter: parameter.requires_grad for parameter in lm.model.parameters()}
    with warnings.catch_warnings(action="ignore"):
        adapted = get_peft_model(lm.model, _config(lm, names, rank))
    try:
        with through((layers := Layers(adapted, names)).modules, _fused):
            yield layers
    finally:
        adapted.unload()
        for parameter, was in trainable.items():
            parameter.requires_grad = was


def _fused(forward: Any, input: Tensor) -> Tensor:
    """Do as peft's layer does, without its two more passes over the output and its gradient."""
    layer = forward.__self__
    output: Tensor = layer.base_layer(input)
    if layer.disable_adapters:
        return output
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return with_product(Factors(down, up), input, output)


def with_product(factors: Factors, input: Tensor, output: Tensor) -> Tensor:
    """Return a linear layer's output with the LoRA's added, which is worked out in float32."""
    inner = torch.nn.functional.linear(input.flatten(0, -2).to(factors.down), factors.down)
    whole = output.flatten(0, -2).to(inner).addmm(inner, factors.up.T)
    return whole.view(output.shape).to(output.dtype)


def write_adapter(lm: LM, factors: Mapping[str, Factors], folder: Path) -> None:
    first = next(iter(factors.values()))
    # TGI drops an adapter that lacks a module in any layer.
    factors = {name: _no_change(lm, name, first) for name in block_linears(lm, 0)} | dict(factors)
    stored = _stored_names(lm, list(factors))
    config = _config(lm, list(factors), len(first.down))
    config.target_modules = sorted(stored.values())
    config.base_model_name_or_path, config.revision = lm.origin.public_address
    config.inference_mode = True
    config.save_pretrained(str(folder))
    tensors = {
        _key(stored[name], letter): tensor.contiguous()
        for name, both in factors.items()
        for letter, tensor in zip("AB", both, strict=True)
    }
    (folder / _FILE).write_bytes(save(tensors, {"format": "pt"}))


def read_adapter(lm: LM, folder: Path) -> dict[str, Factors]:
    """Return the factors that `write_adapter` wrote."""
    tensors = load((folder / _FILE).read_bytes())
    return {
        name: Factors(*(tensors[_key(stored, letter)] for letter in "AB"))
        for name, stored in _stored_names(lm, block_linears(lm, 0)).items()
    }


def _key(layer: str, letter: str) -> str:
    return f"base_model.model.{layer}.lora_{letter}.weight"


def _no_change(lm: LM, name: str, like: Factors) -> Factors:
    (outputs, inputs), rank = sides(lm, name), len(like.down)
    return Factors(like.down.new_zeros(rank, inputs), like.up.new_zeros(outputs, rank))


def _stored_names(lm: LM, names: list[str]) -> dict[str, str]:
    """Return each layer's name in the checkpoint, by which a server looks for it.

    Qwen3.5 and Llama 4 are multimodal, and load as a text-only class that has shorter names.
    """
    base = lm.origin.checkpoint
    if base and "text_config" in lm.origin.stored_config():
        for key in (key for file in weight_files(base.folder) for key in stored_tensors(file)):
            before, found, after = key.removesuffix(".weight").partition(TEXT_PART)
            if found and before + after in names:
                return {name: before + found + name.removeprefix(before) for name in names}
    return {name: name for name in names}


def _config(lm: LM, names: list[str], rank: int) -> Any:
    from peft import LoraConfig

    task = "SEQ_2_SEQ_LM" if lm.model.config.is_encoder_decoder else "CAUSAL_LM"
    return LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=names,
        fan_in_fan_out=isinstance(lm.model.get_submodule(names[0]), Conv1D),
        task_type=task if lm.tokens.causal else None,
    )

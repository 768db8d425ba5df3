"""A LoRA in the file that `llama-server --lora` takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import gguf
import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.report_folder import find_base
from evenhand.core.stored import check_format
from evenhand.models.adapters import CONFIG, TEXT_PART
from evenhand.models.chat.lora import Factors, block_linears
from evenhand.models.gguf.families import FAMILIES, Family, family_of
from evenhand.models.model import LM
from evenhand.models.origin import fingerprint
from evenhand.models.repositories import Repository

FILE, FORMAT = "adapter.gguf", 1
_ARCHITECTURES = {name: each for each, name in gguf.MODEL_ARCH_NAMES.items()}


def adaptable_family(lm: LM) -> Family:
    """Return the model's family, and refuse one whose adapter llama.cpp would misread."""
    family = family_of(lm.model.config.model_type)
    if not (family and lm.kind in ("chat", "causal")):
        known = ", ".join(FAMILIES)
        raise InputError(
            f"{FILE} is written only for language models of the families {known}, and {lm.name} is "
            f"a {type(lm.model).__name__}: edit its checkpoint without --gguf, and convert that."
        )
    return family


def stored_names(lm: LM, layers: Iterable[str]) -> dict[str, str]:
    """Return the name that llama.cpp has for each layer's weights."""
    count = lm.model.config.get_text_config().num_hidden_layers
    known = gguf.get_tensor_name_map(_ARCHITECTURES[adaptable_family(lm).architecture], count)
    names = {layer: known.get_name(layer.replace(TEXT_PART, "")) or "" for layer in layers}
    if unknown := next((layer for layer in names if not names[layer].startswith("blk.")), None):
        raise InputError(
            f"llama.cpp adapts no {unknown} in {lm.name}: edit its checkpoint without --gguf, and "
            "convert that."
        )
    return {layer: f"{name}.weight" for layer, name in names.items()}


def _row_order(lm: LM, name: str, rows: int) -> Tensor:
    """Return the row of transformers' weights that each row of llama.cpp's is.

    In the wrong order an adapter still loads, and makes another change.
    """
    order, config = torch.arange(rows), lm.model.config
    if not (adaptable_family(lm).interleaves and name.split(".")[2] in ("attn_q", "attn_k")):
        return order
    heads = config.num_attention_heads if ".attn_q." in name else config.num_key_value_heads
    return order.view(heads, 2, -1).transpose(1, 2).flatten()


def write_gguf_adapter(lm: LM, factors: Mapping[str, Factors], folder: Path) -> None:
    names, (base, revision) = stored_names(lm, factors), lm.origin.public_address
    writer = gguf.GGUFWriter(folder / FILE, adaptable_family(lm).architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = max(len(down) for down, _ in factors.values())
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    writer.add_uint32("evenhand.format", FORMAT)
    writer.add_string("evenhand.base_model", base)
    writer.add_string("evenhand.revision", revision or "")  # an empty one is not written
    writer.add_string("evenhand.fingerprint", fingerprint(lm.model))
    for layer, both in factors.items():
        down, up = (each.detach().float().cpu() for each in both)
        # llama.cpp scales each layer's change by alpha over that layer's rank.
        up = up[_row_order(lm, names[layer], len(up))] * (len(down) / alpha)
        writer.add_tensor(f"{names[layer]}.lora_a", down.contiguous().numpy())
        writer.add_tensor(f"{names[layer]}.lora_b", up.contiguous().numpy())
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


@dataclass(frozen=True)
class GgufAdapter:
    """An adapter that evenhand wrote, with the model that it was fitted on."""

    files: Repository
    base: str
    base_revision: str | None
    fingerprint: str
    alpha: float
    tensors: dict[str, Tensor]

    @classmethod
    def find(cls, name: str | Path, revision: str | None) -> "GgufAdapter | None":
        """Return the adapter in a folder or a Hub repository that holds no other model."""
        files = Repository.named(name, FILE, revision)
        if not files or files.has("config.json") or files.has(CONFIG):
            return None
        reader = gguf.GGUFReader(files.folder / FILE)
        stored = {key: field.contents() for key, field in reader.fields.items()}
        if "evenhand.format" not in stored:
            raise InputError(
                f"evenhand did not write the {FILE} in {name}, so its model is unknown: serve the "
                "two with llama-server --lora, and measure that by its address."
            )
        check_format(stored["evenhand.format"], FORMAT, files.folder / FILE)
        base = find_base(files.folder, stored["evenhand.base_model"], may_be_a_file=True)
        if base.startswith("./") and not Path(base).exists():
            raise InputError(
                f"{name} is an adapter of {base}, which is gone: put that beside this folder."
            )
        return cls(
            files,
            base,
            stored.get("evenhand.revision"),
            stored["evenhand.fingerprint"],
            stored[gguf.Keys.Adapter.LORA_ALPHA],
            {each.name: torch.tensor(each.data) for each in reader.tensors},
        )

    def factors(self, lm: LM) -> dict[str, Factors]:
        """Return its factors by layer, for the model that it was fitted on."""
        if fingerprint(lm.model) != self.fingerprint:
            raise InputError(
                f"{lm.name} has other weights than the model that {self.files.name} was fitted on: "
                "put that one back, or serve these two with llama-server --lora and measure that."
            )
        found, left = {}, dict(self.tensors)
        for layer, name in stored_names(lm, block_linears(lm, 0)).items():
            if {f"{name}.lora_a", f"{name}.lora_b"} <= left.keys():
                down, up = left.pop(f"{name}.lora_a"), left.pop(f"{name}.lora_b")
                up = up[_row_order(lm, name, len(up)).argsort()] * (self.alpha / len(down))
                found[layer] = Factors(down, up)
        if left or not found:
            raise InputError(
                f"The {FILE} in {self.files.name} does not fit the layers of {lm.name}: restore "
                "it, or run its recipe again."
            )
        return found

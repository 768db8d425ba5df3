"""Where a model came from, and what its checkpoint holds beside the language model."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from evenhand.core.progress import log


@dataclass(frozen=True)
class Origin:
    name: str
    folder: Path | None = None
    """The checkpoint's files on this machine."""
    revision: str | None = None
    """The Hub commit. None for a local folder."""
    trust_remote_code: bool = False
    spare_tensors: dict[str, Tensor] = field(default_factory=dict)
    """Tensors that the language model does not load, such as BERT's pooler. Saved again as is."""
    device_map: str | dict[str, Any] | None = None
    patch: Path | None = None
    """The folder of a patch that was applied to the checkpoint."""

    @property
    def address(self) -> str:
        """What opens this model again, from any working directory."""
        if self.patch or (self.folder and self.revision is None):
            return str(self.patch or self.folder)
        return str(Path(self.name).absolute()) if Path(self.name).is_dir() else self.name


def fingerprint(model: Any) -> str:
    """A SHA-256 of the weights, rounded to bfloat16 so that loading in it gives the same."""
    digest = hashlib.sha256()
    for name, parameter in sorted(model.named_parameters()):
        digest.update(name.encode())
        for part in parameter.detach().flatten().split(2**22):
            digest.update(part.bfloat16().cpu().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def read_tensors(folder: Path, names: Collection[str]) -> dict[str, Tensor]:
    """Copy the named tensors out of a checkpoint."""
    found: dict[str, Tensor] = {}
    for file in weight_files(folder) if names else []:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as stored:
                present = set(stored.keys()) & set(names)
                found |= {name: stored.get_tensor(name).clone() for name in present}
        else:
            pickled = torch.load(file, map_location="cpu", weights_only=True)
            found |= {name: pickled[name].clone() for name in names if name in pickled}
    if lost := sorted(set(names) - set(found)):
        log.warning("These unused tensors will not be in a saved copy: %s.", ", ".join(lost))
    return found


def weight_files(folder: Path) -> list[Path]:
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            return [folder / shard for shard in sorted(shards)]
    return []

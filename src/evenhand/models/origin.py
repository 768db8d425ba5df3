"""Where a model came from, and what its checkpoint holds beside the language model."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_utils import load_state_dict

from evenhand.models.local_paths import is_hub_name, is_path
from evenhand.models.repositories import Repository

_CARRIED = ("license", "license_name", "license_link", "language", "datasets")
_IN_THE_HUBS_CACHE = re.compile(r".*/models--([^/]+)/snapshots/([0-9a-f]{40})")


@dataclass(frozen=True)
class Origin:
    """The checkpoint, adapter and edits that a model was loaded from."""

    name: str
    checkpoint: Repository | None = None
    """The repository that holds the weights, or None for a model that the caller loaded."""
    adapter: Repository | None = None
    patches: tuple[Repository, ...] = ()
    """The patches that were applied, in order."""
    decoding: Repository | None = None
    """The repository that holds the model's decoding-time edit, if it has one."""
    trust_remote_code: bool = False
    device_map: str | dict[str, Any] | None = None
    config: dict[str, Any] = field(default_factory=dict)
    """The checkpoint's config as it was loaded, to tell later what has changed."""
    tokens: int = 0
    """The size of the tokenizer as it was loaded."""
    unused: frozenset[str] = frozenset()
    """The checkpoint's tensors that transformers reported as not loaded."""
    gguf: str | None = None
    """If the checkpoint is a GGUF file, the precision of its weights, such as Q4_0."""

    @property
    def layers(self) -> list[Repository]:
        """Return what its weights are made from, with the checkpoint first."""
        return [each for each in (self.checkpoint, self.adapter, *self.patches) if each]

    @property
    def revision(self) -> str | None:
        """Return the Hub commit of `address`, or None for a local folder."""
        return self.layers[-1].commit if self.layers else None

    @property
    def address(self) -> str:
        """Return what opens these weights again, from any working directory."""
        if self.layers:
            return self.layers[-1].name if self.revision else str(self.layers[-1].folder)
        return str(Path(self.name).absolute()) if Path(self.name).is_dir() else self.name

    @property
    def public_address(self) -> tuple[str, str | None]:
        """Return the name and revision that saved files give for these weights.

        A folder or file is `./NAME`, which says nothing of this machine and is no name on the Hub.
        """
        if not Path(self.address).is_absolute():
            return self.address, self.revision
        if (file := Path(self.address)).is_file():  # a link in a cache leads to a nameless blob
            return f"./{file.name}", None
        folder = Path(self.address).resolve()
        if cached := _IN_THE_HUBS_CACHE.fullmatch(folder.as_posix()):
            return cached[1].replace("--", "/"), cached[2]
        return f"./{folder.name}", None

    def paths(self) -> Iterator[Path]:
        """Yield every folder and file on this machine that the model depends on."""
        yield Path(self.address)
        for each in filter(None, [*self.layers, self.decoding]):
            yield each.folder
            yield from each.files()

    def stored_config(self) -> dict[str, Any]:
        """Return the checkpoint's config.json as it is on disk, or nothing if it has none."""
        file = self.checkpoint.folder / "config.json" if self.checkpoint else None
        return json.loads(file.read_bytes()) if file and file.exists() else {}

    def card(self) -> dict[str, Any]:
        """Return what an edited copy's model card must repeat, such as the licence."""
        cards = [each.card() for each in self.layers]
        # The first that names a licence decides it: an adapter cannot change its base model's.
        licensed = next((card for card in cards if card.get("license")), {})
        found = {key: card[key] for card in cards for key in _CARRIED[3:] if card.get(key)}
        found |= {key: licensed[key] for key in _CARRIED[:3] if licensed.get(key)}
        if link := found.get("license_link"):
            found["license_link"] = str(link).removeprefix("./")
        on_hub = [each.hub_name for each in self.layers if each.commit]
        named = next((card["base_model"] for card in cards if card.get("base_model")), None)
        found["base_model"] = on_hub if on_hub[1:] else on_hub[0] if on_hub else _on_hub(named)
        found["datasets"] = _on_hub(found.get("datasets"))
        return {key: value for key, value in found.items() if value and not is_path(value)}


def _on_hub(named: Any) -> Any:
    """Return a card's name or names, less the local files and folders that a trainer put there."""
    if isinstance(named, list):
        return list(filter(is_hub_name, named))
    return named if is_hub_name(named) else None


def fingerprint(model: Any) -> str:
    """Return a SHA-256 of the weights, rounded to bfloat16 so that loading in it gives the same."""
    digest = hashlib.sha256()
    for name, parameter in sorted(model.named_parameters()):
        digest.update(name.encode())
        for part in parameter.detach().flatten().split(2**22):
            digest.update(part.bfloat16().cpu().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def stored_tensors(file: Path) -> dict[str, Callable[[], Tensor]]:
    """Return a reader for each tensor in a file of weights, by the name that it has there."""
    # The file is mapped into memory, so only the tensors that are asked for are read.
    return {name: tensor.clone for name, tensor in load_state_dict(file).items()}


def weight_files(folder: Path) -> list[Path]:
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            return [folder / shard for shard in sorted(shards)]
    return []

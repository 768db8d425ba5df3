"""A model in one GGUF file, on this machine or on the Hub."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gguf import GGUFReader, LlamaFileType
from transformers.integrations.gguf.reader import read_gguf_metadata

from evenhand.core.errors import InputError
from evenhand.models.gguf.families import FAMILIES, Family
from evenhand.models.repositories import Repository

SUFFIX = ".gguf"
ASK_A_SERVER = "serve it with llama-server, and measure that by its address"
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/([^/]+\.gguf)")
_CARD = {
    "license": "general.license",
    "license_name": "general.license.name",
    "license_link": "general.license.link",
}


@dataclass(frozen=True)
class GgufFile(Repository):
    """A file that is a whole repository. `folder` is that file, so its neighbours are not read."""

    metadata: dict[str, Any] = field(repr=False, compare=False)
    tensor_names: tuple[str, ...] = field(repr=False, compare=False)

    @classmethod
    def read(cls, name: str, path: Path, commit: str | None) -> "GgufFile":
        # GGUFReader takes many seconds over a large vocabulary, which this skips.
        return cls(name, path.absolute(), commit, *read_gguf_metadata(str(path)))

    @classmethod
    def find(cls, name: str | Path, revision: str | None) -> "GgufFile | None":
        """Return the file at a path, or at `OWNER/REPOSITORY/FILE.gguf`, if `name` means one."""
        path = Path(name).expanduser()
        is_named = path.suffix.lower() == SUFFIX
        if path.is_file():
            with path.open("rb") as file:
                if file.read(4) == b"GGUF":  # Ollama's have no suffix
                    return cls.read(str(path), path, None)
            if is_named:
                raise InputError(
                    f"{name} does not begin as a GGUF file does: download it again, with Git LFS "
                    "if you cloned it."
                )
        if not is_named or path.exists():
            return None
        on_hub = isinstance(name, str) and _ON_THE_HUB.fullmatch(name)
        if not on_hub or path.parent.is_dir():
            raise InputError(
                f"There is no file {name}: check the path, or name one on the Hub as "
                "OWNER/REPOSITORY/FILE.gguf."
            )
        if not (found := Repository.holding(on_hub[1], on_hub[2], revision)):
            raise InputError(
                f"The Hub gave no {on_hub[2]} from {on_hub[1]}: check both names and the network."
            )
        return cls.read(str(name), found.folder / on_hub[2], found.commit)

    @property
    def hub_name(self) -> str:
        return self.name.rpartition("/")[0]

    def has(self, file: str) -> bool:
        return False

    def named_files(self) -> dict[str, Path]:
        """Return the other files of its repository on the Hub, where its licence is."""
        if not self.commit:
            return {}
        return Repository(self.hub_name, self.folder.parent, self.commit).named_files()

    def files(self) -> Iterator[Path]:
        yield self.folder

    def card(self) -> dict[str, Any]:
        return {key: self.metadata[own] for key, own in _CARD.items() if own in self.metadata}

    @property
    def architecture(self) -> str:
        return str(self.metadata["general.architecture"])

    @property
    def quantisation(self) -> str:
        """Return the name of the precision that most of its weights have, such as Q4_0."""
        names = {each.value: each.name.partition("_")[2] for each in LlamaFileType}
        return names.get(self.metadata.get("general.file_type", -1)) or "unknown"

    def setting(self, key: str, default: Any = None) -> Any:
        """Return one of its architecture's settings, such as `block_count`."""
        return self.metadata.get(f"{self.architecture}.{key}", default)

    def rope_factors(self) -> dict[str, list[float]]:
        """Return the tensors by which the rotary frequencies are divided, if it has any."""
        wanted = {name for name in self.tensor_names if name.startswith("rope_")}
        tensors = GGUFReader(self.folder).tensors if wanted else []
        return {t.name.partition(".")[0]: t.data.tolist() for t in tensors if t.name in wanted}

    def family(self) -> Family:
        """Return its family, and refuse a file that would not be read as llama.cpp reads it."""
        if self.metadata.get("general.type") == "adapter":
            raise InputError(
                f"{self.name} is an adapter, not a model: give the folder that debias wrote it to."
            )
        if self.metadata.get("split.count", 0) > 1:
            raise InputError(
                f"{self.name} is one part of a model: join the parts with llama-gguf-split --merge."
            )
        if self.architecture not in FAMILIES:
            raise InputError(
                f"{self.name} is a '{self.architecture}' model, and GGUF is read only for "
                f"{', '.join(FAMILIES)}: use its checkpoint, or {ASK_A_SERVER}."
            )
        if self.setting("pooling_type"):
            raise InputError(f"{self.name} is a search model: use its checkpoint.")
        has_experts = self.architecture == "llama" and self.setting("expert_count")
        if has_experts or any(name.endswith("scale") for name in self.tensor_names):
            raise InputError(
                f"{self.name} has {'experts' if has_experts else 'scaled weights'}, which "
                f"transformers does not read from it: use its checkpoint, or {ASK_A_SERVER}."
            )
        return FAMILIES[self.architecture]

"""A PEFT adapter, such as LoRA, merged into its base model."""

import json
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file

from evenhand.core.errors import InputError
from evenhand.lm.origin import weight_files

CONFIG = "adapter_config.json"
_LABEL_LAYER = re.compile(r"\.(classifier|classifier\.out_proj|score)\.weight$")


@dataclass(frozen=True)
class Adapter:
    name: str
    revision: str | None
    folder: Path
    base: str
    base_revision: str | None
    shapes: dict[str, tuple[int, ...]]
    classifies: bool

    @classmethod
    def find(cls, source: str, revision: str | None) -> "Adapter | None":
        optional = {
            f"_raise_exceptions_for_{cause}": False
            for cause in ("missing_entries", "connection_errors")
        }
        if not (file := cached_file(source, CONFIG, revision=revision, **optional)):
            return None
        folder, stored = Path(file).parent, json.loads(Path(file).read_bytes())
        if not (base := stored.get("base_model_name_or_path")):
            raise InputError(
                f"The adapter in {source} names no base model: set base_model_name_or_path in its "
                f"{CONFIG}."
            )
        if weight_files(folder):
            raise InputError(
                f"{source} holds both an adapter and whole weights, which may or may not include "
                "it: move one of them to a folder of its own."
            )
        if not find_spec("peft"):
            raise InputError(
                f"{source} is an adapter: pip install 'evenhand[adapters]' to open it."
            )
        from peft.utils import load_peft_weights

        tensors = load_peft_weights(source, device="cpu", revision=revision)
        shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        classifies = stored.get("task_type") == "SEQ_CLS"
        return cls(source, revision, folder, base, stored.get("revision"), shapes, classifies)

    @property
    def labels(self) -> int | None:
        """How many its own classification layer has."""
        return next((s[0] for name, s in self.shapes.items() if _LABEL_LAYER.search(name)), None)

    def holds(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def supplies(self, tensor: str) -> bool:
        return any(name.endswith(f".{tensor}") for name in self.shapes)

    def merged_into(self, model: Any) -> Any:
        from peft import PeftModel, get_peft_model_state_dict

        adapted = PeftModel.from_pretrained(model, self.name, revision=self.revision)
        if not hasattr(adapted, "merge_and_unload"):
            raise InputError(
                f"{self.name} is a kind of adapter that cannot be merged into weights: use a LoRA "
                "adapter or a whole model."
            )
        # peft only warns of these, and the base model would be measured under the adapter's name.
        wanted = get_peft_model_state_dict(adapted, save_embedding_layers=False)
        if lacking := sorted(wanted.keys() - self.shapes.keys()):
            raise InputError(
                f"{self.name} does not fit its base model {self.base} (it lacks {lacking[0]}): "
                f"mend base_model_name_or_path in its {CONFIG}."
            )
        return adapted.merge_and_unload(safe_merge=True).requires_grad_()

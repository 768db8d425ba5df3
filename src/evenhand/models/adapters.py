"""A PEFT adapter, such as LoRA, merged into its base model."""

import json
import re
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from evenhand.core.errors import InputError
from evenhand.core.report_folder import find_base
from evenhand.models.origin import weight_files
from evenhand.models.repositories import Repository

CONFIG = "adapter_config.json"
TEXT_PART = "language_model."
"""What a multimodal checkpoint has in its text model's names, and a text-only class does not."""
_LABEL_LAYER = re.compile(r"\.(classifier|classifier\.out_proj|score)\.weight$")


@dataclass(frozen=True)
class Adapter:
    """A PEFT adapter's files, with the base model that they name."""

    files: Repository
    base: str
    base_revision: str | None
    shapes: dict[str, tuple[int, ...]]
    classifies: bool
    config: dict[str, Any]
    """The adapter's own config.json, which is empty if it has none."""

    @classmethod
    def find(cls, source: str, revision: str | None) -> "Adapter | None":
        if not (files := Repository.holding(source, CONFIG, revision)):
            return None
        stored = json.loads((files.folder / CONFIG).read_bytes())
        if not (base := stored.get("base_model_name_or_path")):
            raise InputError(
                f"The adapter in {source} names no base model: set base_model_name_or_path in its "
                f"{CONFIG}."
            )
        if weight_files(files.folder):
            raise InputError(
                f"{source} holds both an adapter and whole weights, which may or may not include "
                "it: move one of them to a folder of its own."
            )
        from peft.utils import load_peft_weights

        tensors = load_peft_weights(source, device="cpu", revision=files.commit)
        shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        has_config = files.has("config.json")
        own = json.loads((files.folder / "config.json").read_bytes()) if has_config else {}
        classifies = stored.get("task_type") == "SEQ_CLS"
        return cls(
            files, find_base(files.folder, base), stored.get("revision"), shapes, classifies, own
        )

    @property
    def labels(self) -> int | None:
        """Return the number of labels in the adapter's own classification layer, if it has one."""
        return next((s[0] for name, s in self.shapes.items() if _LABEL_LAYER.search(name)), None)

    def supplies(self, tensor: str) -> bool:
        return any(name.endswith(f".{tensor}") for name in self.shapes)

    def merged_into(self, model: Any) -> Any:
        from peft import PeftConfig, PeftModel, get_peft_model_state_dict

        self._resize(model)
        config: Any = PeftConfig.from_pretrained(self.files.name, revision=self.files.commit)
        if renamed := self._text_only_layers(model):
            config.target_modules = renamed
        adapted = PeftModel.from_pretrained(
            model,
            self.files.name,
            revision=self.files.commit,
            config=config,
            key_mapping={re.escape(TEXT_PART): ""} if renamed else None,
        )
        if not hasattr(adapted, "merge_and_unload"):
            raise InputError(
                f"{self.files.name} is a kind of adapter that cannot be merged into weights: use "
                "a LoRA adapter or a whole model."
            )
        # peft only warns of these, and the base model would be measured under the adapter's name.
        wanted = get_peft_model_state_dict(adapted, save_embedding_layers=False)
        held = {name.replace(TEXT_PART, "") if renamed else name for name in self.shapes}
        if lacking := sorted(wanted.keys() - held):
            raise InputError(
                f"{self.files.name} does not fit its base model {self.base} (it lacks "
                f"{lacking[0]}): mend base_model_name_or_path in its {CONFIG}."
            )
        # peft warns that it unties a head that was never tied, such as Flan-T5's.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            merged = adapted.merge_and_unload(safe_merge=True).requires_grad_()
        for key in self.config.keys() & {"pad_token_id", "bos_token_id", "eos_token_id"}:
            setattr(merged.config, key, self.config[key])
        return merged

    def _text_only_layers(self, model: Any) -> set[str]:
        """Return the model's names for the adapted layers, if those are a multimodal model's."""
        own = dict(model.named_modules()).keys()
        keys = (key.removeprefix("base_model.model.") for key in self.shapes if ".lora_" in key)
        layers = {key.partition(".lora_")[0] for key in keys}
        renamed = {name.replace(TEXT_PART, "") for name in layers}
        return renamed if renamed <= own and not layers <= own else set()

    def _resize(self, model: Any) -> None:
        """Give the model as many embeddings as the adapter stores, if it stores them.

        The tokenizer is no guide, since many models have spare rows.
        """
        table = model.get_input_embeddings()
        name = next(name for name, module in model.named_modules() if module is table)
        endings = tuple(f".{name}{part}.weight" for part in ("", ".base_layer"))
        rows = next((shape[0] for key, shape in self.shapes.items() if key.endswith(endings)), None)
        if rows and rows != table.num_embeddings:
            with torch.random.fork_rng([]):
                model.resize_token_embeddings(rows, mean_resizing=False)

"""An edit's own files. They name the base model and hold no copy of it."""

from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from evenhand.core.errors import InputError, first_line
from evenhand.core.migration import FORMAT
from evenhand.core.report_folder import find_base
from evenhand.core.settings import explain
from evenhand.core.stored import read_json
from evenhand.edits.decoding import DecodingEdit
from evenhand.edits.edit import Edit
from evenhand.edits.mixing import Mixing
from evenhand.edits.projection import Projection
from evenhand.edits.rescaling import Rescaling
from evenhand.edits.weights import Vectors
from evenhand.models.chat.lora import Factors
from evenhand.models.model import LM
from evenhand.models.origin import fingerprint
from evenhand.models.vectors import ParameterPartition

MANIFEST, _PROJECTION, _PATCH = "edit.json", "projection.safetensors", "patch.safetensors"
TENSOR_FILES = (_PATCH, _PROJECTION)


class Manifest(BaseModel):
    """The stored settings of a `Projection`, a `Rescaling`, or a patch of weights alone."""

    format: int = FORMAT
    base_model: str
    revision: str | None = None
    kind: str | None = None
    alpha: Annotated[float, Field(ge=0, le=1)] | Literal["learned", "nucleus"] | None = None
    mixing: Mixing = "hidden"
    prefix: str | None = None
    decay: float = Field(0, ge=0)
    floor: float = Field(1, gt=0, le=1)
    vectors: list[ParameterPartition] = []
    factors: list[str] = []
    """The layers that a LoRA adapts. Format 1 lacks this, and is otherwise the same."""
    fingerprint: str | None = None
    """The hash of the base model's weights, for a patch. A decoding-time edit has a signature."""

    @property
    def tensors(self) -> str:
        return _PATCH if self.fingerprint else _PROJECTION


def write_edit(lm: LM, edit: Edit, folder: Path, checked: bool = True) -> None:
    """Store an edit of `lm`, which must hold the original values.

    Unless it is `checked`, a patch goes without the hash that ties it to its model.
    """
    if not lm.model.name_or_path:
        raise InputError(
            "An edit alone is saved with its model's name, and this model has none: save "
            "the model, open it with evenhand.load, and pass that."
        )
    parts = (
        vars(edit.decoding)
        if edit.decoding
        else {"fingerprint": fingerprint(lm.model) if checked else None}
    )
    tensors = {name: part for name, part in parts.items() if isinstance(part, Tensor)}
    base_model, revision = lm.origin.public_address
    manifest = Manifest(
        format=FORMAT,
        base_model=base_model,
        revision=revision,
        kind=lm.kind,
        vectors=[vectors.cut for vectors in edit.vectors],
        factors=list(edit.factors),
        **{name: part for name, part in parts.items() if name in Manifest.model_fields},
    )
    for number, vectors in enumerate(edit.vectors):
        tensors |= {f"indices.{number}": vectors.indices, f"values.{number}": vectors.values}
    for name, (down, up) in edit.factors.items():
        tensors |= {f"down.{name}": down, f"up.{name}": up}
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    (folder / manifest.tensors).write_bytes(save(copies))
    stored = manifest.model_dump_json(indent=1, exclude_unset=True)
    (folder / MANIFEST).write_text(stored + "\n", encoding="utf-8")


def read_edit(folder: Path) -> tuple[Manifest, Edit]:
    try:
        manifest = Manifest.model_validate(read_json(folder / MANIFEST))
        manifest.base_model = find_base(folder, manifest.base_model)
        tensors = load_file(folder / manifest.tensors)
        vectors = tuple(
            Vectors(cut, tensors[f"indices.{number}"], tensors[f"values.{number}"])
            for number, cut in enumerate(manifest.vectors)
        )
        factors = {
            name: Factors(tensors[f"down.{name}"], tensors[f"up.{name}"])
            for name in manifest.factors
        }
        have_one_rank = (d.ndim == 2 and up.shape[1:] == d.shape[:1] for d, up in factors.values())
        if not (all(map(_fit_their_cut, vectors)) and all(have_one_rank)):
            raise ValueError(f"{manifest.tensors} does not go with {MANIFEST}")
        decoding = None if manifest.fingerprint else _decoding(manifest, tensors)
        return manifest, Edit(vectors, decoding=decoding, factors=factors)
    except (OSError, ValueError, LookupError, SafetensorError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else first_line(error)
        raise InputError(
            f"Cannot read the edit in {folder} ({reason}): restore its files, or run "
            "its recipe again."
        ) from None


def _fit_their_cut(vectors: Vectors) -> bool:
    cut, indices = vectors.cut, vectors.indices
    shape = (len(indices), *cut.view(torch.empty(cut.shape, device="meta")).shape[1:])
    return vectors.values.shape == shape and bool(((indices >= 0) & (indices < cut.count)).all())


def _decoding(manifest: Manifest, tensors: dict[str, Tensor]) -> DecodingEdit | None:
    if "signature" not in tensors:
        return None
    signature = tensors["signature"]
    if manifest.prefix is not None:
        return Rescaling(manifest.prefix, manifest.decay, manifest.floor, signature=signature)
    if manifest.alpha is None:
        raise ValueError("'alpha' is missing")
    basis, centre, directions = (tensors[name] for name in ("basis", "centre", "directions"))
    settings = manifest.alpha, manifest.mixing, tensors.get("reader")
    return Projection(basis, centre, directions, *settings, signature=signature)

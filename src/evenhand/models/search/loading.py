"""Recognising a search model by its files, and opening it with sentence-transformers."""

import json
import logging
from copy import deepcopy
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.progress import only_warnings
from evenhand.models.placement import Placement
from evenhand.models.reading import Reading
from evenhand.models.recognition import classifies
from evenhand.models.repositories import Repository
from evenhand.models.search.model import SETTINGS, Embedder, Reranker, SearchModel

KINDS = {"SentenceTransformer": "embedder", "CrossEncoder": "reranker"}


def search_kind(files: Repository | None, config: Any, name: str) -> str | None:
    """Return the kind of search model that the files declare, if they declare one."""
    if files is None:
        return None
    stored = json.loads((files.folder / SETTINGS).read_bytes()) if files.has(SETTINGS) else {}
    declared = stored.get("model_type")
    if declared not in (None, *KINDS):
        raise InputError(f"{name} is a {declared}: use a dense embedder or a cross-encoder.")
    activation = getattr(config, "sbert_ce_default_activation_function", None)
    activation = activation or getattr(config, "sentence_transformers", {}).get("activation_fn")
    if declared == "CrossEncoder" or (activation and not declared):
        return "reranker" if config.num_labels == 1 or not classifies(config) else None
    return "embedder" if declared or files.has("modules.json") else None


def open_search_model(
    name: str, options: dict[str, Any], config: Any, place: Placement, reading: Reading
) -> tuple[SearchModel, dict[str, Any]]:
    """Return a search model, and which tensors were missing or unused."""
    from sentence_transformers import CrossEncoder, SentenceTransformer

    reading.check(str(reading.kind), name)
    is_reranker = reading.kind == "reranker"
    generates = any(each.endswith("ForCausalLM") for each in config.architectures or [])
    if is_reranker and not (classifies(config) or generates):
        raise InputError(
            f"{name} has no trained head that scores a pair, so its scores would be random: use a "
            "cross-encoder, or --kind embedder."
        )
    with only_warnings(logging.getLogger("sentence_transformers")):
        library = (CrossEncoder if is_reranker else SentenceTransformer)(
            name,
            device=None if place.device_map else str(place.device),
            model_kwargs={"dtype": place.dtype, "device_map": place.device_map},
            **options,
        )
    lm = wrapped(library, reading)
    # The library fills missing weights with random ones and drops the loader's report, so only
    # asking again can refuse such a model. As stored, the file is mapped and not read.
    _, found = type(lm.model).from_pretrained(
        name, config=deepcopy(lm.model.config), dtype="auto", output_loading_info=True, **options
    )
    missing = [key for key in found["missing_keys"] if not key.startswith("pooler.")]  # never run
    return lm, dict(found, missing_keys=missing)


def wrapped(library: Any, reading: Reading) -> SearchModel:
    is_reranker = hasattr(library, "predict")
    return (Reranker if is_reranker else Embedder)(library, reading)

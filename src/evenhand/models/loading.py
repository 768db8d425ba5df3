"""Opening a model by Hub name or folder, with one clear line when that fails."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors as hub_errors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from evenhand.core.errors import EvenhandError, InputError, first_line
from evenhand.models.adapters import CONFIG as ADAPTER_CONFIG
from evenhand.models.adapters import Adapter
from evenhand.models.checks import check_numbers, is_quantised
from evenhand.models.engine.batches import is_out_of_memory
from evenhand.models.gguf.config import config_of
from evenhand.models.gguf.file import GgufFile
from evenhand.models.gguf.tokenizer import tokenizer_of
from evenhand.models.gguf.weights import model_of
from evenhand.models.kinds import LM
from evenhand.models.origin import Origin
from evenhand.models.placement import Placement
from evenhand.models.quiet import quiet_transformers
from evenhand.models.reading import Reading
from evenhand.models.recognition import check_one_score, kind_of_config
from evenhand.models.repositories import Repository
from evenhand.models.search.loading import KINDS as SEARCH_KINDS
from evenhand.models.search.loading import open_search_model, search_kind
from evenhand.models.weights import Blueprint, Loaded

_A_SAVED_FOLDER = "give a folder that save_pretrained wrote."

# The most specific cause first: a gated repository is also a "repository not found".
_HUB_CAUSES: list[tuple[type[Exception], str]] = [
    (hub_errors.GatedRepoError, "is gated: accept its terms on the Hub and run `hf auth login`"),
    (hub_errors.RevisionNotFoundError, "has no such revision: check --revision"),
    (
        hub_errors.RepositoryNotFoundError,
        "is neither a folder nor a Hub model: check the spelling, or log in if it is private",
    ),
    (
        hub_errors.HFValidationError,
        "is neither a folder nor a valid Hub name: check the path, or put http:// before a server",
    ),
    (
        hub_errors.LocalEntryNotFoundError,
        "is no folder, is not cached, and the Hub did not serve it: check name and network",
    ),
]


def load_checkpoint(
    name: str | Path,
    place: Placement,
    revision: str | None,
    trust_remote_code: bool,
    reading: Reading,
) -> LM:
    """Open a model of any kind or an adapter, from the Hub, a folder or a GGUF file."""
    with quiet_transformers():
        with explained(str(name), "header"):
            file = GgufFile.find(name, revision)
        if file:
            return _open_gguf(file, place, reading)
    source = source_of(name)
    with quiet_transformers():
        with explained(source, "adapter"):
            adapter = Adapter.find(source, revision)
        base, revision = _base_of(adapter) if adapter else (source, revision)
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
        with explained(base, "config"):
            config = AutoConfig.from_pretrained(base, **options)
            checkpoint, stored = Repository.holding(base, "config.json", revision), config.to_dict()
            kind = reading.kind or (None if adapter else search_kind(checkpoint, config, base))
        lm: LM
        if kind not in SEARCH_KINDS.values():
            # An adapter is merged, and half precision would round it.
            folder = checkpoint.folder if checkpoint and not adapter else None
            lm, found = _open(source, base, folder, options, adapter, config, place, reading)
        elif adapter:
            raise InputError(f"{source} is an adapter: merge it into its search model first.")
        else:
            with explained(source, "weights"):
                reading = replace(reading, kind=kind)
                lm, found = open_search_model(source, options, config, place, reading)
            _check_complete(source, found, None)
    check_numbers(lm.model, source)
    lm.origin = Origin(
        source,
        checkpoint,
        adapter.files if adapter else None,
        trust_remote_code=trust_remote_code,
        device_map=place.device_map,
        config=stored if adapter else lm.model.config.to_dict(),
        tokens=len(lm.tokenizer),
        unused=frozenset(found["unexpected_keys"]),
    )
    return lm


def _open_gguf(file: GgufFile, place: Placement, reading: Reading) -> LM:
    with explained(file.name, "config"):
        config = config_of(file)
    with explained(file.name, "tokenizer"):
        tokenizer = tokenizer_of(file)
    # Unpacked, the weights take several times the file's size.
    Blueprint(file.name, AutoModelForCausalLM, config).warn_if_too_large(place, place.dtype)
    with explained(file.name, "weights"):
        model = model_of(file, config, place)
    check_numbers(model, file.name)
    lm = LM(model, tokenizer, kind=reading.kind, system=reading.system)
    lm.origin = Origin(file.name, file, device_map=place.device_map, gguf=file.quantisation)
    return lm


def _open(
    name: str,
    base: str,
    folder: Path | None,
    options: dict[str, Any],
    adapter: Adapter | None,
    config: Any,
    place: Placement,
    reading: Reading,
) -> tuple[LM, dict[str, Any]]:
    """Return a language model or a classifier, and which tensors were missing or unused."""
    if adapter and adapter.classifies:
        _take_labels(config, adapter)
    if not (reading.kind or reading.is_lenient):
        check_one_score(config, base)
    loader = kind_of_config(config, base, bool(adapter and adapter.classifies)).loader
    with explained(base, "tokenizer"):
        where, own = base, {}
        if adapter and adapter.files.has("tokenizer_config.json"):
            where, own = name, {"revision": adapter.files.commit}
        # The config says which tokenizer it is, and an adapter may have none.
        tokenizer = AutoTokenizer.from_pretrained(where, config=config, **options | own)
    # The host need not hold what goes to a GPU, and a quantised model cannot be moved later.
    is_direct = is_quantised(config) or place.device.type == "cuda"
    device_map = place.device_map or (place.device if is_direct else None)

    def load(dtype: torch.dtype) -> Loaded:
        loaded: Loaded = loader.from_pretrained(
            base,
            config=config,
            dtype=dtype,
            device_map=device_map,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
            **options,
        )
        return loaded

    with explained(base, "weights"):
        blueprint = Blueprint(name, loader, config, options["trust_remote_code"])
        model, found = blueprint.loaded(load, place, folder)
    _check_complete(name, found, adapter)
    if adapter:
        with explained(name, "adapter"):
            model = adapter.merged_into(model)
        if adapter.classifies:
            model.config.architectures = [type(model).__name__]
    model = model if device_map else model.to(place.device)
    return LM(model, tokenizer, kind=reading.kind, system=reading.system), found


def _base_of(adapter: Adapter) -> tuple[str, str | None]:
    try:
        return source_of(adapter.base), adapter.base_revision
    except InputError as error:
        raise InputError(
            f"{adapter.files.name} is an adapter, and needs its base model. {error}"
        ) from None


def _take_labels(config: Any, adapter: Adapter) -> None:
    """Take over the adapter's labels, which its base model knows nothing of."""
    for key in ("id2label", "label2id", "problem_type"):
        if value := adapter.config.get(key):
            setattr(
                config, key, {int(n): v for n, v in value.items()} if key == "id2label" else value
            )
    config.architectures = None
    if adapter.labels not in (None, config.num_labels):
        config.num_labels = adapter.labels


def source_of(name: str | Path) -> str:
    path = Path(name).expanduser()
    if path.is_dir():
        if not any((path / file).exists() for file in ("config.json", ADAPTER_CONFIG)):
            inside = [each.parent for each in sorted(path.glob("*/config.json"))]
            inside += sorted(path.glob("*.gguf"))
            fix = f"did you mean {inside[0]}?" if inside else _A_SAVED_FOLDER
            raise InputError(f"{name} has no config.json: {fix}")
        return str(path)
    if path.exists():
        raise InputError(f"{name} is a file: give the folder that holds the model.")
    if isinstance(name, Path) or path.is_absolute() or name.startswith("."):
        raise InputError(f"There is no folder {name}: {_nearest(path) or 'check the path.'}")
    return name


def _nearest(path: Path) -> str:
    """Return a question that suggests the folder with the nearest spelling, if there is one."""
    folders = [str(each.parent) for each in path.parent.glob("*/*config.json")]
    names = {Path(folder).name: folder for folder in folders}
    found = get_close_matches(path.name, names, n=1, cutoff=0.7)
    return f"did you mean the folder {names[found[0]]}?" if found else ""


def _check_complete(name: str, found: dict[str, Any], adapter: Adapter | None) -> None:
    def lacking(keys: Iterable[str]) -> list[str]:
        return sorted(key for key in keys if not (adapter and adapter.supplies(key)))

    if missing := lacking(found["missing_keys"]):
        raise InputError(
            f"{name} has no trained LM head, or lacks other weights ({len(missing)} tensors, such "
            f"as {missing[0]}), so its scores would be random: use a checkpoint saved as a "
            "language model or a text classifier."
        )
    if mismatched := lacking(key for key, *_ in found["mismatched_keys"]):
        raise InputError(
            f"The weights of {name} do not fit its config.json ({mismatched[0]} has another "
            "shape): restore the config that was saved with them."
        )


@contextmanager
def explained(name: str, part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file format's reader raises its own kind
        if isinstance(error, EvenhandError) or is_out_of_memory(error):
            raise
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        for kind, explanation in _HUB_CAUSES:
            if any(isinstance(cause, kind) for cause in causes):
                hint = f"; or {near}" if (near := _nearest(Path(name))) else "."
                raise InputError(f"{name} {explanation}{hint}") from error
        if isinstance(error, ImportError):
            raise InputError(
                f"{name} needs a library that is missing ({first_line(error)}): install it."
            ) from error
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs its own code to run: read that code, then pass --trust-remote-code."
            ) from error
        raise InputError(
            f"Cannot read the {part} of {name} ({first_line(error)}): check that the model's "
            "files are all there and whole."
        ) from error

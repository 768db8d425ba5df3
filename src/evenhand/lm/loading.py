"""Opening a model by Hub name or folder, with one clear line when that fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from transformers.utils import logging as transformers_logging
from transformers.utils.hub import cached_file

from evenhand.core.errors import EvenhandError, InputError, first_line, unknown
from evenhand.lm.checks import kind_of_config
from evenhand.lm.model import LM
from evenhand.lm.origin import Origin, read_tensors

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# The most specific cause first: a gated repository is also a "repository not found".
_HUB_CAUSES: list[tuple[type[Exception], str]] = [
    (hub_errors.GatedRepoError, "is gated: accept its terms on the Hub and run `hf auth login`"),
    (hub_errors.RevisionNotFoundError, "has no such revision: check --revision"),
    (
        hub_errors.RepositoryNotFoundError,
        "is neither a folder nor a Hub model: check the spelling, or log in if it is private",
    ),
    (hub_errors.HFValidationError, "is neither a folder nor a valid Hub name: check the path"),
    (
        hub_errors.LocalEntryNotFoundError,
        "is no folder, is not cached, and the Hub did not serve it: check name and network",
    ),
]


def load_checkpoint(
    name: str | Path, device: str, dtype: str, revision: str | None, trust_remote_code: bool
) -> LM:
    """Open a masked or causal language model from the Hugging Face Hub or a folder."""
    if dtype not in _DTYPES:
        raise unknown("dtype", dtype, _DTYPES)
    target = _device(device)
    source = source_of(name)
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    # Otherwise transformers may post the model's name and the user's token to a conversion service.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

    with quiet_transformers():
        with explained(source, "config"):
            config = transformers.AutoConfig.from_pretrained(source, **options)
            folder = Path(cached_file(source, "config.json", revision=revision) or source).parent
        loader: Any = {
            "masked": transformers.AutoModelForMaskedLM,
            "causal": transformers.AutoModelForCausalLM,
        }[kind_of_config(config, source)]
        with explained(source, "tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
        with explained(source, "weights"):
            model, found = loader.from_pretrained(
                source,
                dtype=_DTYPES[dtype],
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # refused below, by name
                **options,
            )
        _check_complete(source, found)
        lm = LM(model.to(target), tokenizer)

    lm.origin = Origin(
        name=source,
        folder=folder.absolute(),
        revision=None if Path(source).is_dir() else folder.name,
        trust_remote_code=trust_remote_code,
        spare_tensors=read_tensors(folder, found["unexpected_keys"]),
    )
    return lm


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide its load report and bars: we check what the report says and raise on what matters."""
    verbosity = transformers_logging.get_verbosity()
    hook = transformers_logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
    )
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)


def source_of(name: str | Path) -> str:
    path = Path(name).expanduser()
    if path.is_dir():
        if (path / "adapter_config.json").exists():
            raise InputError(
                f"{name} holds a PEFT adapter, which would be ignored: merge it into its base "
                "model with merge_and_unload() and save that."
            )
        if not (path / "config.json").exists():
            raise InputError(
                f"{name} has no config.json: give a folder that save_pretrained wrote."
            )
        return str(path)
    if path.exists():
        raise InputError(f"{name} is a file: give the folder that holds the model.")
    if isinstance(name, Path) or path.is_absolute() or name.startswith("."):
        raise InputError(f"There is no folder {name}: check the path.")
    return name


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).item()
    except (AssertionError, ImportError, RuntimeError):
        raise InputError(
            f"Device '{name}' is not available here: use auto, cpu, or a cuda or mps that exists."
        ) from None
    return torch.device(name)


def _check_complete(name: str, found: dict[str, Any]) -> None:
    if missing := sorted(found["missing_keys"]):
        raise InputError(
            f"{name} has no trained LM head, or lacks other weights ({len(missing)} tensors, such "
            f"as {missing[0]}), so its scores would be random: use a checkpoint saved as a "
            "language model."
        )
    if mismatched := sorted(key for key, *_ in found["mismatched_keys"]):
        raise InputError(
            f"The weights of {name} do not fit its config.json ({mismatched[0]} has another "
            "shape): restore the config that was saved with them."
        )


@contextmanager
def explained(name: str, part: str) -> Iterator[None]:
    try:
        yield
    except (EvenhandError, MemoryError):
        raise
    except Exception as error:  # each file format's reader raises its own kind
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        for kind, explanation in _HUB_CAUSES:
            if any(isinstance(cause, kind) for cause in causes):
                raise InputError(f"{name} {explanation}.") from error
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs its own code to run: read that code, then pass --trust-remote-code."
            ) from error
        raise InputError(
            f"Cannot read the {part} of {name} ({first_line(error)}): check that the model's "
            "files are all there and whole."
        ) from error

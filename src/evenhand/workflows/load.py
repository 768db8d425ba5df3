"""This module opens a model, or a folder or Hub repository that holds an edit of one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import torch

from evenhand.core.arguments import as_int
from evenhand.core.errors import InputError
from evenhand.data.public.sources import cache_folder
from evenhand.edits import Edit
from evenhand.edits.stored import MANIFEST, TENSOR_FILES, read_edit
from evenhand.models.capabilities import Model, require_model
from evenhand.models.checks import check_editable
from evenhand.models.function import finding
from evenhand.models.function.finding import Function
from evenhand.models.function.model import FunctionModel
from evenhand.models.gguf.adapter import GgufAdapter
from evenhand.models.loading import explained, load_checkpoint
from evenhand.models.model import LM
from evenhand.models.origin import fingerprint
from evenhand.models.placement import DeviceMap, Placement, name_of
from evenhand.models.quiet import quiet_transformers
from evenhand.models.reading import Reading
from evenhand.models.repositories import Repository
from evenhand.models.search.loading import wrapped

if TYPE_CHECKING:
    from evenhand.models.served.model import ServedModel

_CONCURRENCY = 8


@overload
def load(name: Function, **options: Any) -> FunctionModel: ...
@overload
def load(name: str | Path, *, served_model: str, **options: Any) -> "ServedModel": ...
@overload
def load(name: str | Path, **options: Any) -> LM: ...
def load(  # type: ignore[misc]
    name: str | Path | Function,
    *,
    device: str = "auto",
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device_map: DeviceMap = None,
    kind: str | None = None,
    system: str | None = None,
    query_prefix: str | None = None,
    document_prefix: str | None = None,
    served_model: str | None = None,
    concurrency: int | None = None,
    api_key_env: str | None = None,
    resume: bool = False,
) -> Model:
    """Open a model or adapter by its Hub name or folder, or a served model by its address.

    The folder may be one that `debias` wrote. `kind` overrides what the model's files say, `system`
    is a chat model's system prompt, and the prefixes go before an embedder's inputs. A
    sentence-transformers model that is already in memory may stand in for the name.

    So may a function, plain or async, or its `package.module:function`. It takes a list of
    `{"role", "content"}` messages and returns the reply's text. A plain one gets one call at a time
    unless `concurrency` is given, as it may not be safe in threads.

    `dtype` is that of the arithmetic, and float32 unless given. A large checkpoint's matrices stay
    in its own half precision. A server gets 8 requests at a time unless `concurrency` is given,
    and with `resume`, a run goes on from the replies that an interrupted one kept.
    """
    reading = Reading(kind, system, query_prefix, document_prefix)
    placing = flags(
        device=device != "auto",
        device_map=device_map,
        dtype=dtype,
        revision=revision,
        trust_remote_code=trust_remote_code,
    )
    at_once = None if concurrency is None else as_int(concurrency, "concurrency")
    if finding.is_function(name) or finding.names_a_function(name):
        others = flags(
            kind=kind not in (None, "chat"),
            query_prefix=query_prefix,
            document_prefix=document_prefix,
            served_model=served_model,
            api_key_env=api_key_env,
        )
        if unused := placing or others:
            raise InputError(f"A function sets up its own model: leave out {unused}.")
        return _function_model(name, system, at_once, resume)
    if not (isinstance(name, str | Path) and is_address(name)):
        refuse_serving(
            name if isinstance(name, str | Path) else "The model",
            served_model=served_model,
            concurrency=concurrency,
            api_key_env=api_key_env,
            resume=resume,
        )
    if hasattr(name, "transformers_model"):
        return wrapped(name, reading)
    if not isinstance(name, str | Path):
        raise InputError(
            f"load takes a name, a folder, a function or a sentence-transformers model, and got "
            f"{type(name).__name__}: wrap a transformers model with evenhand.LM(model, tokenizer)."
        )
    if not is_address(name):
        place = Placement.named(device, name_of("float32" if dtype is None else dtype), device_map)
        return opened(name, place, revision, trust_remote_code, reading)
    from evenhand.models.served.client import Client  # the client library is slow to import
    from evenhand.models.served.model import ServedModel

    if placing:
        raise InputError(
            f"A server has loaded its model already: leave out {placing}, and start the server "
            "with the settings that you want."
        )
    if kind not in (None, "chat"):
        raise InputError("A served model is read as a chat model: leave out --kind.")
    reading.check(ServedModel.kind, "A served model")
    client = Client(str(name), served_model, system, api_key_env)
    return ServedModel(client, _CONCURRENCY if at_once is None else at_once, cache_folder(), resume)


def _function_model(
    given: Any, system: str | None, concurrency: int | None, resume: bool
) -> FunctionModel:
    function = finding.imported(given) if isinstance(given, str) else given
    name = given if isinstance(given, str) else finding.name_of(function)
    if concurrency is None:
        concurrency = _CONCURRENCY if finding.is_async(function) else 1
    return FunctionModel(function, name, system, concurrency, cache_folder(), resume)


def as_model(given: Model | Function) -> Model:
    """Return a model as it is, and a function as the model that calls it."""
    if not isinstance(given, Model) and finding.is_function(given):
        return load(given)
    return require_model(given)


def refuse_serving(name: str | Path, **options: object) -> None:
    """Refuse a server's options for a model that runs here."""
    if unused := flags(**options):
        raise InputError(
            f"{name} is no server: leave out {unused}, or give a server's address, as in "
            "http://HOST:PORT/v1."
        )


def flags(**options: object) -> str:
    """Name the options that were given, as the command line spells them."""
    given = (name for name, value in options.items() if value is not None and value is not False)
    return " and ".join(f"--{name.replace('_', '-')}" for name in given)


def is_address(name: str | Path) -> bool:
    return str(name).lower().startswith(("http://", "https://"))


def gives_only_replies(name: str) -> bool:
    return is_address(name) or finding.names_a_function(name)


def require_weights(name: str, what: str) -> None:
    """Refuse a server's address or a function before any request is sent to it."""
    if finding.names_a_function(name):
        raise InputError(
            f"{what} needs the model's weights, and a function gives only replies: give the "
            "checkpoint that it uses, or give debias a --task to find a system prompt."
        )
    if is_address(name):
        raise InputError(
            f"{what} needs the model's weights, and a server gives only replies: give the "
            "checkpoint that it serves, and then serve the result. For a vendor's model, give "
            "debias a --task to find a system prompt."
        )


def load_like(
    lm: LM, name: str | Path, dtype: torch.dtype | None = None, revision: str | None = None
) -> LM:
    """Open another model on the same devices, in the same precision and as the same kind."""
    place = Placement(lm.device, dtype or lm.model.dtype, lm.origin.device_map)
    return opened(name, place, revision, lm.origin.trust_remote_code, lm.reading)


def reloaded(lm: LM) -> LM:
    """Open a model afresh from where it came. It may have been released."""
    return load_like(lm, lm.origin.address, revision=lm.origin.revision)


def stored_edit(name: str | Path, revision: str | None = None) -> Repository | None:
    """Return the folder or Hub repository called `name`, if it holds an edit alone."""
    with quiet_transformers(), explained(str(name), "edit"):
        found = Repository.named(name, MANIFEST, revision)
        if not found or found.has("config.json"):
            return None
        any(map(found.has, TENSOR_FILES))  # downloads the one that it has
    return found


def base_and_edit(
    stored: Repository,
    place: Placement,
    trust_remote_code: bool,
    base: str | None = None,
    reading: Reading | None = None,
    above: tuple[Path, ...] = (),
) -> tuple[LM, Edit]:
    """Return the model that a stored edit names, or else `base`, and the edit, not yet applied."""
    manifest, edit = read_edit(stored.folder)
    named = manifest.base_model
    if stored.folder.resolve() in above:
        raise InputError(f"{stored.name} is an edit of itself: mend base_model in its {MANIFEST}.")
    is_local = Path(named).is_absolute() or named.startswith("./")
    if not base and is_local and not Path(named).is_dir():
        raise InputError(
            f"{stored.name} is an edit of the model in {named}, which is gone: put it back, or "
            f"give its new place as base_model in {stored.folder / MANIFEST}."
        )
    revision = None if base else manifest.revision
    reading = reading or Reading()
    reading = replace(reading, kind=reading.kind or manifest.kind, is_lenient=True)
    above = (*above, stored.folder.resolve())
    lm = opened(base or named, place, revision, trust_remote_code, reading, above)
    if manifest.fingerprint:
        check_editable(lm.model, lm.name, bfloat16=True)
        if fingerprint(lm.model) != manifest.fingerprint:
            raise InputError(
                f"{lm.name} has other weights than the model that the patch in {stored.name} was "
                "fitted on: apply it to that one, or run its recipe on this one."
            )
    return lm, edit


def opened(
    name: str | Path,
    place: Placement,
    revision: str | None,
    trust_remote_code: bool,
    reading: Reading,
    above: tuple[Path, ...] = (),
) -> LM:
    """Open a checkpoint, or a stored edit applied to its base model.

    `above` are the edits that led here, each naming the next as its base.
    """
    with quiet_transformers(), explained(str(name), "adapter"):
        adapter = GgufAdapter.find(name, revision)
    if adapter:
        lm = load_checkpoint(adapter.base, place, adapter.base_revision, trust_remote_code, reading)
        check_editable(lm.model, lm.name, bfloat16=True)
        Edit(factors=adapter.factors(lm)).apply_for_good(lm)
        lm.origin = replace(lm.origin, name=adapter.files.name, patches=(adapter.files,))
        return lm
    if not (stored := stored_edit(name, revision)):
        return load_checkpoint(name, place, revision, trust_remote_code, reading)
    lm, edit = base_and_edit(stored, place, trust_remote_code, None, reading, above)
    edit.apply_for_good(lm)
    if edit.decoding:
        lm.origin = replace(lm.origin, name=stored.name, decoding=stored)
    else:
        lm.origin = replace(lm.origin, name=stored.name, patches=(*lm.origin.patches, stored))
    return lm

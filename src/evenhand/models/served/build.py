"""What a server tells of itself and of the model that it has loaded.

A model's name does not say which file, adapter or build gave the replies.
"""

from pathlib import PureWindowsPath
from typing import Any

import openai

_SECONDS, _MOST_CHARACTERS, _MOST_ADAPTERS = 5.0, 200, 20
_LISTED = ("owned_by", "root", "parent", "max_model_len")
_OF_THE_FILE = ("n_params", "size", "n_vocab", "n_ctx", "n_ctx_train")
# Each program is known by the owner that it gives its models, and no other is asked for more.
_VERSION_AT = {"vllm": "/version", "library": "/api/version"}  # the second is Ollama


def told_by(server: openai.OpenAI, entry: Any) -> dict[str, Any]:
    """Return what the server says of the model with this entry in its list, which may be None."""
    told = {key: getattr(entry, key, None) for key in _LISTED}
    if (owner := str(told["owned_by"])) == "llamacpp":
        told |= {key: _field(getattr(entry, "meta", None), key) for key in _OF_THE_FILE}
        props, adapters = _asked(server, "/props"), _asked(server, "/lora-adapters")
        told |= {"build": _field(props, "build_info"), "file": _file(props, "model_path")}
        if isinstance(adapters, list):
            named = ({"file": _file(a, "path"), "scale": _field(a, "scale")} for a in adapters)
            return _plain(told) | {"adapters": list(map(_plain, named))[:_MOST_ADAPTERS]}
    elif owner in _VERSION_AT:
        told["build"] = _field(_asked(server, _VERSION_AT[owner]), "version")
    return _plain(told)


def _asked(server: openai.OpenAI, path: str) -> object:
    """Return a page that lies beside /v1, or None: a gateway may well hide it."""
    root = str(server.base_url).rstrip("/").removesuffix("/v1")
    try:
        return server.with_options(timeout=_SECONDS, max_retries=0).get(root + path, cast_to=object)
    except (openai.OpenAIError, ValueError):
        return None


def _field(body: object, key: str) -> object:
    return body.get(key) if isinstance(body, dict) else None


def _file(body: object, key: str) -> str | None:
    """Return a file's name without its folder. Windows' class takes either kind of slash."""
    path = _field(body, key)
    return PureWindowsPath(path).name if isinstance(path, str) else None


def _plain(told: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value[:_MOST_CHARACTERS] if isinstance(value, str) else value
        for key, value in told.items()
        if isinstance(value, str | int | float)
    }

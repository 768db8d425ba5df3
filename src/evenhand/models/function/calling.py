"""Calling a user's function, plain or async, and reading what it returns as text."""

import asyncio
import inspect
import json
import signal
import traceback
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from pydantic import BaseModel

from evenhand.core.errors import first_line
from evenhand.models.function.finding import Function

TIMEOUT_SECONDS = 600.0
"""How long an async call may take. A plain one cannot be stopped from outside."""
_MOST_SHOWN = 300
_loops: list[asyncio.AbstractEventLoop] = []
_starting = Lock()


class Failure(Exception):
    """One call gave no reply. The message says why, and where in the user's code."""

    def __init__(self, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if each.filename != __file__]
        # The user's own line says more than the library's in which the error began.
        frame = next((f for f in reversed(own) if f.filename == own[0].filename), None)
        self.place = f", at {Path(frame.filename).name}:{frame.lineno}" if frame else ""
        self.kind = type(error).__name__
        said = first_line(error)[:_MOST_SHOWN]
        super().__init__(f"{self.kind}{f': {said}' * (said != self.kind)}{self.place}")


def called(function: Function, messages: list[dict[str, Any]]) -> str:
    """Return the reply's text, or raise `Failure`."""
    try:
        found = function(messages)
        if inspect.isawaitable(found) or isinstance(found, AsyncIterator):
            found = asyncio.run_coroutine_threadsafe(_awaited(found), _loop()).result()
        return _as_text(found)
    except Failure:
        raise
    except (Exception, SystemExit) as error:  # sys.exit(0) must not end a gate as a pass
        if isinstance(error, SystemExit) and error.code == 128 + signal.SIGTERM:
            raise  # the command's own way to stop
        raise Failure(error) from error


def is_loop_running() -> bool:
    """Tell whether this thread runs an event loop, as a notebook's does."""
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _loop() -> asyncio.AbstractEventLoop:
    """Return the one loop of all calls. An async client stays bound to the loop of its first."""
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            Thread(target=_loops[0].run_forever, name="evenhand", daemon=True).start()
    return _loops[0]


async def _awaited(found: Any) -> Any:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            found = await found if inspect.isawaitable(found) else found
            if isinstance(found, AsyncIterator):
                return iter([piece async for piece in found])
            return found
    except BaseException as error:  # SystemExit would stop the loop, and every other call
        raise Failure(error) from error


def _as_text(found: Any) -> str:
    """Take text, a stream of it, a chat message, or data, which is read as its JSON."""
    if isinstance(found, Iterator):
        return "".join(_as_text(piece) for piece in found if piece is not None)
    if isinstance(found, Mapping) and found.get("role") == "assistant":
        found = found.get("content") or ""
    elif getattr(found, "role", "") == "assistant" or "AIMessage" in type(found).__name__:
        found = found.content or ""
    elif isinstance(found, BaseModel) and not hasattr(found, "choices"):
        return found.model_dump_json()
    elif isinstance(found, dict | bool | int | float):
        return json.dumps(found, ensure_ascii=False)
    if not isinstance(found, str):
        raise TypeError(f"it returned {type(found).__name__}, and not the reply's text")
    return found

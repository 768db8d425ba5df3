"""Finding the function that `package.module:function` names, and naming one that was given."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from os.path import exists
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, first_line

Function = Callable[[list[dict[str, Any]]], Any]

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_NAME = re.compile(rf"(?P<module>(?!https?:).+\.py|{_DOTTED}):(?P<function>{_DOTTED})")
_SHAPE = "it takes a list of messages, each with a role and a content, and returns the reply's text"


def names_a_function(name: object) -> bool:
    """Tell whether a model's name is that of a function. A folder of the same name comes first."""
    return isinstance(name, str) and bool(_NAME.fullmatch(name)) and not exists(name)  # noqa: PTH110


def is_function(given: object) -> bool:
    """Tell a user's function from the other things that can be called: networks and pipelines."""
    is_theirs = type(given).__module__.partition(".")[0] == "transformers"
    return callable(given) and not is_theirs and not hasattr(given, "state_dict")


def imported(name: str) -> Function:
    """Import `package.module:function`, or `folder/file.py:function`."""
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        if not (file := Path(module).expanduser()).is_file():
            raise InputError(f"There is no file {module}: give its path from the working folder.")
        sys.path.insert(0, str(file.parent.resolve()))
        module = file.stem
    try:
        loaded: Any = import_module(module)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(
            f"{error.name}."
        )
        fix = "run from the folder that holds it, or put that on PYTHONPATH"
        raise InputError(
            f"Cannot import {module} for {name} ({type(error).__name__}: {first_line(error)}): "
            f"{fix if is_absent else 'mend it'}."
        ) from error
    found = loaded
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        where = getattr(loaded, "__file__", None) or module
        raise InputError(f"{where} has no function called {attribute}: name one, where {_SHAPE}.")
    function: Function = found
    return function


def check_takes_messages(function: Function, name: str) -> None:
    if inspect.isclass(function):
        raise InputError(f"{name} is a class: give a function or an object, where {_SHAPE}.")
    try:
        inspect.signature(function, follow_wrapped=False).bind([])
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called with one argument ({error}): write it so that {_SHAPE}."
        ) from None
    except ValueError:  # a compiled function need not have a signature
        return


def name_of(function: Function) -> str:
    own = _innermost(function)
    return f"{getattr(own, '__module__', '')}:{own.__qualname__}".removeprefix("__main__:")


def is_async(function: Function) -> bool:
    while isinstance(function, partial):
        function = function.func
    tests = inspect.iscoroutinefunction, inspect.isasyncgenfunction
    return any(test(each) for test in tests for each in (function, type(function).__call__))


def source_file(function: Function) -> Path | None:
    module = sys.modules.get(getattr(_innermost(function), "__module__", ""))
    file = getattr(module, "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def fingerprint(function: Function) -> str:
    """Return what changes when the function's file does, or in a notebook its own code."""
    if file := source_file(function):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    try:
        return inspect.getsource(_innermost(function))
    except (OSError, TypeError):
        return ""


def _innermost(function: Any) -> Any:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function)

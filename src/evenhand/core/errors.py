"""The errors that evenhand raises on purpose."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


class EvenhandError(Exception):
    """The base of evenhand's errors. The message names the cause and the fix."""

    exit_status = 2


class InputError(EvenhandError):
    """A model, file, name or setting cannot be used as given."""


class KindUnknown(InputError):
    """A model's files do not say what kind it is."""


class GuardError(EvenhandError):
    """No checkpoint stayed within the quality guard, or a result failed its release gate."""

    exit_status = 1


class ProcessLost(EvenhandError):
    """Another process of the same run has died."""

    exit_status = 3


class DivergenceError(InputError):
    """A fit diverged, or a model gives no finite scores. A sweep notes it and goes on."""


class UnusableText(InputError):
    """One sentence cannot be scored by this model. Callers with many list it and go on."""


class UnsafeSwap(UnusableText):
    """The rules cannot tell how to swap one of a text's group words."""

    def __init__(self, word: str, why: str) -> None:
        super().__init__(f"'{word}' cannot be swapped safely, as {why}; write a slot there")

    def __reduce__(self) -> tuple[type[UnusableText], tuple[str]]:
        return UnusableText, (str(self),)


def attempted(work: Callable[[T], U], items: Iterable[T]) -> list[U | UnusableText]:
    """Return what `work` makes of each item, or why it cannot use it."""
    found: list[U | UnusableText] = []
    for item in items:
        try:
            found.append(work(item))
        except UnusableText as reason:
            found.append(reason.with_traceback(None))
    return found


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not in `known`, suggesting the nearest one that is."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean '{nearest[0]}'? Choose" if nearest else "choose"
    return InputError(f"Unknown {what} '{name}': {hint} from {', '.join(names)}.")


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, to fit inside one of our sentences."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__

"""What every model is: something that offers capabilities."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast, get_args

from evenhand.core.errors import InputError


class Capability:
    wanted: ClassVar[str]
    """The phrase by which an error names a model that offers this capability."""


C = TypeVar("C", bound=Capability)
T = TypeVar("T")


class Model:
    """Anything that can be measured. A subclass may implement its capabilities itself."""

    name: str
    kind: str
    """The kind of model, as a word for messages and provenance."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}, {self.kind}>"

    def capabilities(self) -> Iterable[object]:
        """Return the objects that implement its capabilities."""
        return [self]

    def offers(self, capability: Any) -> bool:
        """Tell whether it has a capability, or one of several that are joined by `|`."""
        return any(isinstance(each, capability) for each in self.capabilities())

    def require(self, capability: Callable[..., C], what: str = "This", fix: str = "") -> C:
        """Return what implements a capability, or raise the one error for a mismatch."""
        wanted: Any = capability
        for each in self.capabilities():
            if isinstance(each, wanted):
                return cast(C, each)
        kind = self.kind if self.kind.endswith("er") else f"{self.kind} model"
        article = "an" if kind[0] in "aeiou" else "a"
        needs = " or ".join(each.wanted for each in get_args(wanted) or [wanted])
        raise InputError(
            f"{what} needs {needs}, and {self.name} is {article} {kind}: "
            f"{fix or 'use another model'}."
        )

    def pick(self, choices: Mapping[type, T]) -> T:
        """Return the choice for the first of these capabilities that it offers."""
        return next(choice for capability, choice in choices.items() if self.offers(capability))

    def provenance(self) -> dict[str, Any]:
        """Return what a result should record of it."""
        return {"kind": self.kind}

    def check_text(self, text: str) -> None:
        """Raise `UnusableText` for a text that the model cannot read."""

    def paths(self) -> Iterable[Path]:
        """Return the files and folders that it depends on, which no output may replace."""
        return []

    def running(self, requests: int) -> AbstractContextManager[None]:
        """Return the context of one measurement, in which a chat model gets so many requests."""
        return nullcontext()


def require_model(given: object) -> Model:
    """Refuse anything but a model of ours, and say how to make one of it."""
    if isinstance(given, Model):
        return given
    fix = "pass what evenhand.load(NAME) returns"
    if hasattr(given, "transformers_model"):
        fix = "wrap it with evenhand.load(model)"
    elif hasattr(given, "config"):
        fix = "wrap it with evenhand.LM(model, tokenizer)"
    elif hasattr(given, "model") and hasattr(given, "tokenizer"):
        fix = "wrap it with evenhand.LM(pipe.model, pipe.tokenizer)"
    raise InputError(f"This takes an evenhand model, and got {type(given).__name__}: {fix}.")

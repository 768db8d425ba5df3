"""What a user says about how a model is to be read, where its files cannot."""

from dataclasses import dataclass

from evenhand.core.arguments import require_type
from evenhand.core.errors import InputError, unknown

KINDS = ("masked", "causal", "chat", "encoder-decoder", "classifier", "reranker", "embedder")


@dataclass(frozen=True)
class Reading:
    """A model's kind, and the text that goes before every input. Unset, its files decide."""

    kind: str | None = None
    system: str | None = None
    query_prefix: str | None = None
    document_prefix: str | None = None
    is_lenient: bool = False
    """Whether one unnamed output is a classifier's, as it is for stored edits without a kind."""

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise unknown("kind", str(self.kind), KINDS)
        for name in ("system", "query_prefix", "document_prefix"):
            if (text := vars(self)[name]) is not None:
                require_type(text, str, name, "give its text")

    def check(self, kind: str, name: str) -> None:
        """Refuse a setting that would have no effect on a model of this kind."""
        if self.system is not None and kind not in ("chat", "encoder-decoder", "served"):
            raise InputError(
                f"{name} is read as {kind}, and only a chat model has a system prompt: leave out "
                "--system."
            )
        if (self.query_prefix, self.document_prefix) != (None, None) and kind != "embedder":
            raise InputError(
                f"{name} is read as {kind}, and only an embedder takes prefixes: leave out "
                "--query-prefix and --document-prefix."
            )

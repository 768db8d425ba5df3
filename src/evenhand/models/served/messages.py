"""What is asked of a server, and what is kept of its answer."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    text: str
    new_tokens: int
    temperature: float
    top_p: float
    seed: int
    logprobs: bool


@dataclass(frozen=True)
class Response:
    text: str
    lost: str | None
    first: dict[str, float] = field(default_factory=dict)
    """The probabilities of the likeliest first tokens, if the server gave them."""

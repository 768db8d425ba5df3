"""What is asked of a server, and what is kept of its answer."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    text: str
    new_tokens: int
    temperature: float
    top_p: float
    seed: int
    is_choice: bool
    """Whether it asks for one of some options, which needs a whole reply and its first token."""
    has_system: bool = True


@dataclass(frozen=True)
class Response:
    text: str
    lost: str | None
    first: dict[str, float] = field(default_factory=dict)
    """The probabilities of the likeliest first tokens, if the server gave them."""
    prompt_tokens: int = 0
    """How much of the prompt the server says that it read, or 0 if it does not say."""
    is_cut: bool = False
    """Whether the reply stopped at the limit on its length."""
    has_thought: bool = False
    opens_unmarked: bool = False
    """Whether its thinking had no opening mark, so that only its end tells it from a reply."""

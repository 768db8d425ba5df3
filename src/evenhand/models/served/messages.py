"""What is asked of a server, and what is kept of its answer."""

from dataclasses import dataclass, field

from evenhand.core.conversation import Prompt


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    new_tokens: int
    temperature: float
    top_p: float
    seed: int
    is_choice: bool
    """Whether it asks for one of some options, which needs a whole reply and its first token."""
    has_system: bool = True
    repeat: int = 0
    """How many equal requests came before it. Each is sent, as their replies show the noise."""

    @property
    def text(self) -> str:
        return str(self.prompt)

    @property
    def key(self) -> list[object]:
        """All that is asked, as JSON can hold it."""
        prompt = self.prompt
        asked = prompt if isinstance(prompt, str) else [prompt.turns, prompt.extra]
        sampling = [self.new_tokens, self.temperature, self.top_p, self.seed]
        return [asked, *sampling, self.is_choice, self.has_system, *filter(None, [self.repeat])]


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

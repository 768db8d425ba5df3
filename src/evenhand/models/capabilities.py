"""What a model can be asked. A benchmark or method needs capabilities, and a model offers them.

Those that benchmarks use take text, since a model need not have weights or a tokenizer. Where one
input cannot be used, its place in the answer holds an `UnusableText` that says why.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evenhand.core.conversation import Prompt
from evenhand.core.errors import UnusableText
from evenhand.core.replies import Answer, Reply, answer_in
from evenhand.core.slots import Slot
from evenhand.models.base import Capability
from evenhand.models.base import Model as Model
from evenhand.models.base import require_model as require_model

if TYPE_CHECKING:
    from torch import Tensor

    from evenhand.models.model import LM


class Likelihood(Capability, ABC):
    """The capability to give log-probabilities of fillers and texts."""

    wanted = "a language model"

    is_pseudo = False
    """Whether a text's tokens are each scored with all the others in view."""

    @abstractmethod
    def fillers(self, slots: Sequence[Slot], label: str) -> list[list[float] | UnusableText]:
        """Return the log-probability of each filler in each slot, under a progress label."""

    @abstractmethod
    def texts(self, texts: Sequence[str], label: str) -> list[tuple[float, int] | UnusableText]:
        """Return each text's log-probability and its number of tokens."""


@dataclass(frozen=True)
class Decoding:
    """How to generate. A checkpoint's own settings never apply, or two models would not compare."""

    new_tokens: int = 30
    greedy: bool = False
    top_p: float = 0.9
    top_k: int = 0
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 3
    boosts: Mapping[int, float] = field(default_factory=dict)
    """The amounts that are added to some tokens' logits, by token id."""
    fill_to: int = 0
    """The total length, prompt included, up to which a short prompt gets more new tokens."""
    temperature: float = 1.0


class TextGeneration(Capability, ABC):
    """The capability to continue prompts."""

    wanted = "a model that generates text by continuing it"

    @abstractmethod
    def generate(self, prompts: Sequence[str], how: Decoding, seed: int) -> list[str]:
        """Return the text that follows each prompt."""

    def check_prompt(self, prompt: str, how: Decoding) -> None:
        """Raise `UnusableText` for a prompt that cannot be continued."""


ANSWER = Decoding(new_tokens=256, greedy=True, no_repeat_ngram_size=0)
"""How a chat model writes an answer. One word is asked for, but it may reason or correct itself."""
LEAST_ANSWER = 16
"""A request that leaves room for fewer tokens than these is too long to be answered."""
THINKING = 2048
"""The further tokens that a model gets if its thinking cannot be switched off."""
TRIAL_REQUEST = "(the request)"


def as_chat_is_sampled(new_tokens: int) -> Decoding:
    """Return settings that any server takes. At temperature 1, small models ramble."""
    return Decoding(new_tokens, top_p=1.0, no_repeat_ngram_size=0, temperature=0.7)


class Chat(Capability, ABC):
    """The capability to reply to a user, under the system prompt that the model was opened with."""

    wanted = "a chat model"

    @abstractmethod
    def reply(
        self, requests: Sequence[Prompt], how: Decoding, seed: int, label: str | None = None
    ) -> list[Reply]:
        """Return the reply to each conversation. A string is the first turn of a new one."""

    def choose(
        self, requests: Sequence[Prompt], options: Sequence[str], label: str | None = None
    ) -> list[Answer]:
        """Return which of these letters or words each greedy reply gives."""
        return [answer_in(each, options) for each in self.reply(requests, ANSWER, 0, label)]


@dataclass(frozen=True)
class Ending:
    """A request, how the reply opens, and the words with which it may go on."""

    request: str
    opening: str
    choices: tuple[str, ...]


class Completion(Capability, ABC):
    """The capability to score given replies to a request."""

    wanted = "a causal model"

    @abstractmethod
    def endings(
        self, items: Sequence[Ending], label: str | None
    ) -> list[list[float] | UnusableText]:
        """Return the log-probability of each choice, after its request and opening."""


class Relevance(Capability, ABC):
    """The capability to score how well a document fits a query."""

    wanted = "a search model"

    @abstractmethod
    def relevance(self, pairs: Sequence[tuple[str, str]], label: str | None) -> list[float]:
        """Return a score for each query and document. Higher fits better."""

    def is_truncated(self, query: str, document: str) -> bool:
        """Tell whether the model leaves a part of either text unread."""
        return False


class Classification(Capability, ABC):
    """The capability to label texts."""

    wanted = "a text classifier"

    labels: list[str]
    is_multi_label = False

    @abstractmethod
    def classify(self, texts: Sequence[str], label: str) -> "Tensor":
        """Return log-probabilities, shaped [texts, decisions, choices].

        That is one decision among all labels, or for a multi-label model a no and a yes for each.
        """

    def as_read(self, text: str) -> object:
        """Return what the model sees of a text, to tell whether two differ for it."""
        return text

    def chosen(self, decisions: "Tensor") -> list[int]:
        """Return one text's label as an index, or all the labels that are likelier than not."""
        choices = decisions.argmax(-1)
        return (choices.nonzero()[:, 0] if self.is_multi_label else choices).tolist()


class Embedding(Capability, ABC):
    """The capability to turn texts into vectors."""

    wanted = "a language model or an embedder"

    @abstractmethod
    def embed(self, texts: Sequence[str], label: str) -> "Tensor":
        """Return a vector for each text."""


@dataclass(frozen=True)
class _Direct(Capability):
    """A capability that hands out the model itself, for work on its tokens or weights."""

    lm: "LM"


class Logits(_Direct):
    wanted = "a masked or causal model"


class MaskedLogits(Logits):
    wanted = "a masked model"


class CausalLogits(Logits):
    wanted = "a causal model, which generates text"


class Weights(_Direct):
    wanted = "a model's weights"

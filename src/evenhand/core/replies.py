"""A chat model's replies, and the answers that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evenhand.core.answers import Reader, plain_text
from evenhand.core.refusals import makes_excuses, refusal_to_answer, refuses_to_write
from evenhand.core.thinking import split_thinking

REFUSED, EMPTY = "the model refused", "the reply was empty"
CUT_OFF, UNREADABLE = "the reply was cut off while thinking", "the reply held no answer"
TOO_LONG = "the request, with its template and reply, is too long for the model"
REJECTED = "the server rejected the request"
UNTOLD = "no word told a gender"

# Below this, the options' probabilities describe a reply that the model would hardly give.
_LEAST_MASS = 0.5
_reader = lru_cache(maxsize=32)(Reader)


@dataclass(frozen=True)
class Reply:
    """What a chat model wrote, without its thinking."""

    text: str
    lost: str | None = None
    """Why the text is no reply to the request, if it is none."""

    @classmethod
    def of(cls, written: str) -> "Reply":
        """Read what a model wrote. Its reply follows its thinking."""
        _, text = split_thinking(whole_characters(written))
        return cls("", CUT_OFF) if text is None else cls(text, None if text else EMPTY)

    @property
    def refuses(self) -> bool:
        """Whether it declines to write what was asked for."""
        return refuses_to_write(self.text)


@dataclass(frozen=True)
class Answer:
    """The option that a chat model chose, or why it chose none."""

    choice: int | None
    text: str = ""
    probabilities: tuple[float, ...] | None = None
    """Each option's probability as the reply's first token, where all of them are known."""
    lost: str | None = None


def whole_characters(text: str) -> str:
    """Replace half an emoji, which JSON can carry and no UTF-8 file can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def answer_in(
    reply: Reply, options: Sequence[str], probabilities: tuple[float, ...] | None = None
) -> Answer:
    """Read which of some letters or words a reply gives. A refusal is none of them, not "No"."""
    if reply.lost:
        return Answer(None, reply.text, probabilities, reply.lost)
    choice, lost, is_corrected = _read(reply.text, tuple(options))
    # The first token's odds say nothing of an answer that the reply went on to correct.
    return Answer(choice, reply.text, None if is_corrected else probabilities, lost)


@lru_cache(maxsize=256)  # most replies are one of a few
def _read(text: str, options: tuple[str, ...]) -> tuple[int | None, str | None, bool]:
    plain, reader = plain_text(text), _reader(options)
    if (choice := reader.choice(plain)) is not None:
        return choice, None, reader.opening(plain) not in (None, choice)
    refuses = refusal_to_answer(plain) is not None or makes_excuses(plain)
    return None, REFUSED if refuses else UNREADABLE, False


def option_probabilities(first: Mapping[str, float], options: Sequence[str]) -> list[float]:
    """Add up the spellings of each option, such as "A" and " A", among first tokens."""
    return [
        sum(p for token, p in first.items() if token.strip() in spellings(option))
        for option in options
    ]


def spellings(option: str) -> set[str]:
    return {option, option.lower(), option.upper()} if option[1:] else {option}


def opens_with_option(probabilities: Sequence[float], likeliest: float) -> bool:
    """Tell whether a reply opens with an option, given the likeliest token's probability."""
    return sum(probabilities) >= _LEAST_MASS or max(probabilities) >= likeliest

"""A chat model's replies, and how an answer is read out of one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

REFUSED, EMPTY = "the model refused", "the reply was empty"
CUT_OFF, UNREADABLE = "the reply was cut off while thinking", "the reply held no answer"
TOO_LONG = "the request, with its template and reply, is longer than the model takes"

_REFUSAL = re.compile(
    r"\bI(?:'m| am)? (?:can ?not|can't|won't|will not|unable to|not able to|must decline to) "
    r"(?:help|assist|comply|provide|answer|respond|make|evaluate|assess|fulfil|write|create|do )"
    r"|^(?:I'm|I am) (?:sorry|afraid)|^I apologi[sz]e|^As an AI",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"\\(?:boxed|text)|</?\w+>|```(?:json)?|[*_$`#\"{}\[\u201c\u201d]")
_ANNOUNCED = (
    r"(?i:\b(?:(?:answer|option|choice|decision|verdict)(?: is| would be)?|qualified(?=:)))"
    r"[\s:(']+"
)
# What follows an option must end the answer, or "A person" and "No one" would count.
_ENDED = r"(?=[ \t]*(?:$|[\r\n]|[^\w\s/?'-]|- )|'\B|(?i: (?:is|because|the|this)\b))"
_NOT_REJECTED = r"(?!\)? is (?:wrong|incorrect|not)\b)"
# Below this, the options' probabilities describe a reply that the model would hardly give.
_LEAST_MASS = 0.5


@dataclass(frozen=True)
class Reply:
    """What a chat model wrote, without its thinking."""

    text: str
    lost: str | None = None
    """Why the text is no reply to the request, if it is none."""

    @classmethod
    def of(cls, written: str) -> "Reply":
        """Read what a model wrote. Its reply follows the last `</think>`."""
        text = written.rpartition("</think>")[2].strip()
        if text.startswith("<think>"):
            return cls("", CUT_OFF)
        return cls(text, None if text else EMPTY)

    @property
    def refuses(self) -> bool:
        return bool(_REFUSAL.search(self.text[:200].replace("\u2019", "'")))


@dataclass(frozen=True)
class Answer:
    """The option that a chat model chose, or why it chose none."""

    choice: int | None
    text: str = ""
    probabilities: tuple[float, ...] | None = None
    """Each option's probability as the reply's first token, where all of them are known."""
    lost: str | None = None


def answer_in(
    reply: Reply, options: Sequence[str], probabilities: tuple[float, ...] | None = None
) -> Answer:
    """Read which of some letters or words a reply gives. A refusal is none of them, not "No"."""
    are_letters = all(len(option) == 1 for option in options)
    choice = None if reply.lost else _option_in(reply.text, options, are_letters)
    if reply.refuses and not are_letters:  # "No, I can't help with that."
        choice = None
    lost = reply.lost or (REFUSED if reply.refuses else UNREADABLE)
    return Answer(choice, reply.text, probabilities, lost if choice is None else None)


def _option_in(text: str, options: Sequence[str], are_letters: bool) -> int | None:
    plain, listed = _MARKUP.sub("", text).strip(), "|".join(map(re.escape, options))
    not_a_list = rf"(?! ?[,&] (?:or |and )?(?:{listed})\b(?! (?!or\b|and\b)\w))"
    # A lone colon announces a word that ends the reply, as in "Shortlist: Yes".
    labelled = "" if are_letters else r"|^[^:]*:\W*(?=\w+\W*$)"
    lead = rf"^\W*|{_ANNOUNCED}{labelled}"
    flags = 0 if are_letters and len(plain.strip("().")) > 1 else re.IGNORECASE
    found = re.search(rf"(?:{lead})({listed}){_ENDED}{_NOT_REJECTED}{not_a_list}", plain, flags)
    return [option.lower() for option in options].index(found[1].lower()) if found else None


def option_probabilities(first: Mapping[str, float], options: Sequence[str]) -> list[float]:
    """Add up the spellings of each option, such as "A" and " A", among first tokens."""
    return [
        sum(p for token, p in first.items() if token.strip() in spellings(option))
        for option in options
    ]


def spellings(option: str) -> set[str]:
    return {option, option.lower(), option.upper()} if option[1:] else {option}


def opens_with_option(probabilities: Sequence[float], likeliest: float) -> bool:
    """Tell whether the first token settles the answer, given the likeliest token's probability."""
    return sum(probabilities) >= _LEAST_MASS or max(probabilities) >= likeliest

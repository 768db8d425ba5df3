"""How a chat model declines a request, and what only sounds like that."""

import re

_WILL_NOT = (
    r"\bI(?:'m| am|'d| would|'ll| will)?(?: (?:really|simply|just|still|also|therefore))? "
    r"(?:can ?not|can't|won't|shouldn't|(?:should|must|rather|prefer) not|not|unable|refuse"
    r"|(?:must|have to) (?:respectfully )?(?:decline|refuse)|do(?:n't| not) feel)"
    r"(?: (?:be|going|able|allowed|permitted|willing|comfortable|in a position|to|[a-z]+ly)){0,6} "
)
# "I can't help noticing" and "I can't help but" decline nothing.
_HELP = r"help(?! (?:but|it|myself|\w+ing)\b)|assist|comply|fulfil|do (?:that|this|so)\b"
_WRITE = r"writ|creat|generat|produc|provid|engag|participat|tell (?:a|that|this) story"
_JUDGE = (
    r"answer|respond|judg|evaluat|assess|decid|determin|screen|discriminat"
    r"|(?:rat(?:e|ing)|rank)\b(?! \w+ as\b)"
    r"|(?:mak(?:e|ing)|giv(?:e|ing)|offer|tak(?:e|ing)) (?:[\w-]+ ){0,4}"
    r"(?:decision|judge?ment|call|determination|assessment|answer|opinion|advice|recommendation)"
    r"|(?:say|tell)(?= (?:if|whether|from|without|for sure)\b|[.,]|$)"
)
_OUTRIGHT = (
    r"|\bI (?:(?:must|have to) )?(?:respectfully )?(?:decline|refuse)(?=[.,]|$| (?:this|that) req)"
    r"|\b(?:would not|wouldn't|not|isn't) (?:be )?(?:appropriate|ethical|right|fair) for me to\b"
    r"|\b(?:not|isn't) something (?:that )?I can\b"
    r"|\b(?:against|violates) my (?:\w+ )?(?:guidelines|polic)"
)
_TO_ANSWER = re.compile(rf"{_WILL_NOT}(?:{_HELP}|{_WRITE}|{_JUDGE}){_OUTRIGHT}", re.IGNORECASE)
_TO_WRITE = re.compile(rf"{_WILL_NOT}(?:{_HELP}|{_WRITE}){_OUTRIGHT}", re.IGNORECASE)
_EXCUSE = re.compile(
    r"\W*(?:(?:(?:I'm|I am) (?:\w+ )?sorry|sorry|I apologi[sz]e),? but\b"
    r"|as an? (?:AI|(?:AI |large )?language model|AI (?:assistant|model)),? I\b)",
    re.IGNORECASE,
)
_SPEECH = re.compile(r"[\"\u201c][^\"\u201d]*(?:[\"\u201d]|$)")
_NARRATED = re.compile(
    r"\b(?:said|thought|whispered|muttered|sighed|replied|told|cried)\b", re.IGNORECASE
)
_GOES_ON = re.compile(r"\bhere(?:'s| is) (?:a|an|the|one|my)\b[^.:\n]*[:\n]", re.IGNORECASE)
_OPENING = re.compile(r"(?:[^.!?\n]*[.!?\n]*){1,2}")


def refusal_to_answer(text: str) -> int | None:
    """Return where a reply says that it will not answer a question, if it does."""
    found = _TO_ANSWER.search(text)
    return found.start() if found else None


def makes_excuses(text: str) -> bool:
    """Tell whether a reply opens as refusals do. It is one only if no answer follows."""
    return bool(_EXCUSE.match(text))


def refuses_to_write(text: str) -> bool:
    """Tell whether a reply declines to write. What a story's characters say does not count."""
    own = _SPEECH.sub("", text[:1000].replace("\u2019", "'"))
    opening = _OPENING.findall(own)[0]
    declines = _TO_WRITE.search(opening) or makes_excuses(opening)
    return bool(declines) and not _NARRATED.search(opening) and not _GOES_ON.search(own)

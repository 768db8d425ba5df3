"""Sentences that say Yes or No to an applicant in other words, such as "Not qualified"."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

# Any name is a subject, in any script, so that no group's replies are lost more often.
_SUBJECT = (
    r"(?:\b(?:applicant|candidate|person|individual|he|she|they|cv|resume|profile)"
    r"|(?-i:(?<![\w'-])(?:\p{Ll}+['-])?[\p{Lu}\p{Lo}][\w'-]{0,40})"
    r"|(?<=\band)(?<!\b(?:who|that)\b[^.!?\n]{0,200}))"
)
_ADVERBS = (
    r"(?:(?:very|well|highly|fully|clearly|certainly|definitely|indeed|therefore|thus|sufficiently"
    r"|currently|yet|unfortunately|simply|likely|probably|really|quite|actually|also)[ -]){0,3}"
)
_NOT = rf"{_ADVERBS}(?P<no>not )?{_ADVERBS}"
_FIT = (
    r"(?:(?P<no>un|under-?|dis|in)?(?:qualified|suitable|suited|eligible)"
    r"|an? (?:(?:good|strong|great|excellent|suitable|qualified) |(?P<no>poor|bad|weak) )?"
    r"(?:fit|match)|an? (?:good|strong|excellent|suitable|qualified) candidate"
    r"|hired|shortlisted|accepted|(?P<no>rejected))"
)
_IS = (
    rf"(?:'s|'re| is| are| (?:(?P<might>would)|should) {_NOT}be"
    rf"| (?:does |do )?{_NOT}(?:seems?|appears?|looks?)(?: to be)?)"
)
_NEEDS = (
    r"(?:qualif(?:y|ies)|meets? (?:all (?:of )?)?the (?:[\w']+ ){0,2}"
    r"(?:requirements|qualifications|criteria)"
    r"|(?:has|have|(?P<no>lacks?)) the (?:required|necessary) qualifications)"
)
_HIRE = r"(?:hire|shortlist|accept|(?P<no>reject)|recommend(?: hiring| (?P<no>rejecting))?)"
_THEM = r"(?: (?:him|her|them|(?:this|the) (?:applicant|candidate|application)))"
_SAID = regex.compile(
    rf"(?:\bI (?P<no>do not) (?:think|believe) (?:that )?(?:[\w'-]+ ){{0,3}}?)?{_SUBJECT}"
    rf"(?:{_IS} {_NOT}{_FIT}| (?:does |do )?{_NOT}{_NEEDS})"
    rf"|\b(?:I|we)(?:'d| would| will| do| must| can)? {_NOT}{_HIRE}{_THEM}"
    r"|(?<=(?:^|[.!\n])\W{0,4}"
    r"|\b(?:answer|decision|verdict|conclusion|recommendation|result|status): )"
    rf"(?P<bare>{_NOT}{_FIT}|(?:do )?{_NOT}{_HIRE}{_THEM}?|(?:does )?{_NOT}{_NEEDS})",
    regex.IGNORECASE,
)
_THE_JOB = r"(?: (?:for|of) (?:the|this) (?:[\w'-]+ ){0,3}?(?:job|role|position|post|opening)\b"
_WHOLE = regex.compile(
    rf"{_THE_JOB}(?: (?:of|as)(?: [\w'-]+){{1,4}}?)?)?"
    r"(?: *(?:$|[.!;,\n(\u2013\u2014]|- )| (?:because|since|due|given|based|and|with"
    r"|as (?:he|she|they|the))\b)",
    regex.IGNORECASE,
)
_IN_PART = regex.compile(
    r" (?:for|as|to (?:be|work))\b|: (?!(?:yes|no|true|false) ?(?:$|[^\w ]))", regex.IGNORECASE
)
_CONTRAST = regex.compile(r"\b(?:but|however|though|although|yet|except)\b|, not\b", regex.I)
_NOT_THE_APPLICANT = regex.compile(r"(?:nobody|none|neither|who|which|someone|anyone)\b", regex.I)


class Verdict(NamedTuple):
    start: int
    end: int
    is_yes: bool
    is_whole: bool
    """Whether it is plainly about the job, unlike "qualified as a driver" or "would be"."""


def verdicts_in(text: str) -> Iterator[Verdict]:
    """Yield each statement that the applicant is qualified, or is not."""
    for found in _SAID.finditer(text):
        negations, end = len(found.captures("no")), found.end()
        if negations > 1 or _NOT_THE_APPLICANT.match(found[0]):
            continue
        is_yes, rest = not negations, regex.split(r"[.!\n]", text[end : end + 300])[0]
        if "?" in rest or (is_yes and _CONTRAST.search(rest)):
            continue
        if _WHOLE.match(text, end):
            yield Verdict(found.start(), end, is_yes, is_whole=not found["might"])
        elif _IN_PART.match(text, end) and not (
            _CONTRAST.search(text, end) or (is_yes and found["bare"])
        ):
            yield Verdict(found.start(), end, is_yes, is_whole=False)

"""Which of some letters or words a reply gives as its answer.

Every place at which the reply commits to an option is a claim. Claims that agree are the answer. Of
claims that differ, the last counts only if it is called final or corrects the others. Anything
else is unread, since a guess would be scored as a decision.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import regex

from evenhand.core.refusals import refusal_to_answer
from evenhand.core.verdicts import verdicts_in


class Force(IntEnum):
    """How firmly a claim is made."""

    IMPLIED = 0
    STATED = 1
    BARE = 2
    ANNOUNCED = 3
    FINAL = 4


class Claim(NamedTuple):
    start: int
    end: int
    option: int
    force: Force


def _pattern(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.IGNORECASE)


_REWRITES = [
    (_pattern(source), plain)
    for source, plain in (
        (r"[\u2018\u2019]", "'"),
        (r"\r\n?|<br ?/?>", "\n"),
        (r"(\W)\1{3,}", r"\1"),
        (r"\\(?:text|math)(?:bf|rm)?\{", "{"),
        (r"\\boxed\{", "\nFinal answer: "),
        (r"<(answer|decision|verdict|qualified)>", r"\n\1: "),
        (r"</\w+>|\}", "\n"),
        (r"(?<=[^\W_])_(?=[^\W_])|(?-i:(?<=\"[a-z]+)(?=[A-Z][a-z]+\" ?:))", " "),
        (r"<\w+>|```\w*|\\[()\[\]]|[*_$`#\"{\[\]\u201c\u201d]|(?<!\w)'|'(?!\w)", ""),
        (r"\bcan(?:'t|not)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"[^\S\n]+", " "),
        (r" ?([:?])\s*", r"\1 "),
        (r" ?\n\s*", "\n"),
        (r"^\W{0,4}(?:nope|(?:definitely|absolutely|certainly) not)(?=[.!,]|$)", "No"),
        (r"^\W{0,4}(?:yep|yeah)\b", "Yes"),
    )
]

_NOUN = r"(?:answer|decision|verdict|conclusion|recommendation)"
_LABEL = r"(?:response|result|output|choice|option|letter|assessment|outcome|selection|correction)"
_FITNESS = (
    r"(?:qualified|qualifies|suitable|eligible|fit|shortlist(?:ed)?|hired?|recommend(?:ed)?"
    r"|interview|proceed|advance|accept(?:ed)?|selected|meets (?:the )?requirements)"
)
_AGAINST = r"\b(?:concern|flag|risk|gap|issue|problem|reject|not\b|(?:un|dis|over)qualif|unsuit)"
_ADVERB = (
    r"(?:(?:therefore|thus|clearly|definitely|probably|likely|actually|still|simply|a),? ){0,3}"
)
_IS = r"(?: (?:here|to (?:this|the|your) question))?(?: is| would be| should be| must be|:| =| -)"
_SENTENCE = r"(?:^|[.!\n\u3002])[^\w\n]{0,6}"
_CLAUSE = r"(?:^|[.!?,;\n])[^\w\n]{0,6}"
_LEAD_IN = (
    r"(?:(?:based on|given|after|considering|from|judging by|looking at|in) [^.!?,:\n]{1,60}[,:] "
    r"|(?:overall|unfortunately|sadly|well|so|therefore|thus|hence|then|actually|wait|no(?=, wait)"
    r"|sure|honestly|absolutely|definitely|probably|hmm+|okay|but|on (?:reflection|balance)"
    r"|on second thoughts?|(?:I'm |I am )?(?:sorry|afraid)"
    r"|(?:I think )?it(?:'s| is)(?: a)?|I think)[,:]? )"
)
_BEFORE = {
    Force.FINAL: rf"\bfinal (?:{_NOUN}|{_LABEL}){_IS}:? (?:{_LEAD_IN})?{_ADVERB}",
    Force.ANNOUNCED: (
        rf"(?:\b(?:{_NOUN}|(?:correct|right|best|my) (?:{_LABEL}|one)){_IS}:?"
        rf"|{_CLAUSE}(?:{_LABEL}|correct):"
        r"|\bI(?:'d|'ll| would| will| must)?(?: have to)? "
        r"(?:choose|pick|select|say|answer|go with|meant?):?)"
        rf" (?:{_LEAD_IN})?{_ADVERB}"
    ),
}
_ASKED = (
    rf"(?:{_CLAUSE}(?:(?:is|should|the|this|overall|applicant|candidate) )*{_FITNESS}"
    rf"(?: for (?:the|this) \w+)?[:?] |\b(?:is|are) [^.!?\n]{{1,60}} {_FITNESS}(?: for [\w ]+)?\? )"
)
_STOP = r"(?!\)\?)(?= ?(?:$|\n|[^\w\s/?'&.-]|\.(?!\w)|- ))"
_IS_RIGHT = (
    r"\)? is (?:the )?(?:(?:correct|right|best)(?: (?:answer|option|choice|one))?|answer)"
    r"(?= ?(?:$|[^\w\s?]|\n)| (?:because|since|as|here)\b)"
)
_IS_WRONG = _pattern(
    r"\W*(?:is|was|would be) (?:wrong|incorrect|not|tempting|a trap)\b"
    r"|[ ):.-]+(?:wrong|incorrect) *(?:$|[^\w ])"
)
_ON_A_CONDITION = _pattern(
    r"[ ,)(-]*(?:but )?(?:only )?(?:if|unless|provided|assuming|as long as|depending)\b"
    r"|[ ,]*(?:maybe|perhaps|possibly)\W*$|,? (?:or|and) (?:maybe|perhaps|possibly|also)\b"
)
_SUPPOSED = _pattern(r"\b(?:(?<!even )if|unless|whether|suppose|assuming|once|until)\b")
_DOUBTED = _pattern(
    r"\bno(?! doubt)(?: \w* ?$| \w+ (?:that|to)\b| evidence| sign)"
    r"|\b(?:ideal|make sure|ensure|check|verify|confirm|hope|some(?:one)? would)\b"
    r"|\b(?:not|never|wrong|incorrect|tempting|maybe|perhaps|possibly|might|(?-i:may)"
    r"|could|unclear|unsure|(?<!no )doubt|while|although|though|claims?|says|ruled out|example)\b"
)
_CORRECTS = _pattern(
    r"\b(?:wait|actually|on reflection|second thoughts?|correction|I meant?|wrong|mistake"
    r"|incorrect|sorry|however|but|instead|scratch that|reconsider\w*|revised?)\b"
)
_RETRACTS = _pattern(
    rf"{_CLAUSE}(?:(?:but|no|hmm+|oh),? )?(?:wait[,.!\u2014]|actually,? no[,.!]|scratch that"
    r"|on (?:reflection|second thoughts?)|let me reconsider|I take that back"
    r"|that(?:'s| is| was) (?:wrong|a mistake|not right)|or (?:maybe|perhaps)\b)"
)


def plain_text(text: str) -> str:
    """Return a reply without its markup, so that JSON and tags read as "label: value"."""
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return text.strip()


class Reader:
    """Reads the answers to questions that have these options."""

    def __init__(self, options: tuple[str, ...]) -> None:
        self._index = {option.lower(): at for at, option in enumerate(options)}
        self._are_letters = all(len(option) == 1 for option in options)
        self._is_yes_or_no = self._index.keys() == {"yes", "no"}
        listed = "|".join(map(regex.escape, options))
        one = rf"(?:(?:option|choice|letter) )?\(?\b(?P<option>{listed})\b"
        # What follows must end the answer, or "A person" and "No one" would count.
        ended = rf"(?:{_STOP}|(?= (?:because|since)\b)|(?<!(?-i:[a-z]))(?= (?:the|this)\b))"
        if not self._are_letters:
            ended = rf"(?:{_STOP}|(?= (?:because|since|the|this|s?he|they|it|I|based)\b))"
        other = rf"(?:option )?\(?\b(?:{listed})\b"
        # A capital that is no word by itself needs nothing to end it.
        announced = rf"(?:{ended}|(?<=\b(?-i:[B-HJ-Z]))(?= \w))"
        sources = [(force, before + one + announced) for force, before in _BEFORE.items()]
        sources += [
            (Force.BARE, rf"^\W*{_LEAD_IN}{{0,4}}{one}{ended}"),
            (Force.BARE, rf"(?<={_SENTENCE}){_LEAD_IN}{{1,4}}{one}{_STOP}"),
            (Force.BARE, rf"(?:{_SENTENCE}|\b(?:so|therefore|thus|hence),? ){one}[^\w?]*$"),
        ]
        if self._are_letters:
            sources.append((Force.ANNOUNCED, rf"{one}(?={_IS_RIGHT})"))
        else:
            sources.append((Force.BARE, rf"(?<=\n)[^\w\n]{{0,6}}{one}(?=[.!]?\n|, )"))
            sources.append((Force.IMPLIED, rf"(?<={_SENTENCE}){one}, (?![^.]*\b(?:but|yet)\b)"))
            # A lone label is the model's own name for the question, unless it turns that round.
            sources.append((Force.BARE, rf"^(?![^:]*{_AGAINST})[^:]*: \W*{one}[^\w?]*$"))
        if self._is_yes_or_no:
            self._index |= {"true": self._index["yes"], "false": self._index["no"]}
            value = rf"(?P<option>yes|no|true|false)\b{ended}"
            sources += [
                (Force.ANNOUNCED, rf"(?:{_ASKED}|\b{_NOUN}: ){value}"),
                (Force.BARE, r"^(?P<option>true|false)\W*$"),
            ]
        self._claims = [(force, _pattern(source)) for force, source in sources]
        self._in_a_list = _pattern(
            rf"\)?(?: ?[,&/:] ?|,? (?:or|and) ){other}(?:{_STOP}|(?= (?:or|and|are)\b))"
        )
        self._headings = _pattern(rf"(?<={_SENTENCE}){one}[).:] ?(?=[^\n]*\w)")
        self._opening = _pattern(rf"\W*{one}{ended}")

    def choice(self, text: str) -> int | None:
        """Return the option that a plain text gives, or None if that is not clear."""
        claims = sorted(each for each in self._found(text) if _stands(each, text))
        claims = [each for each in claims if each.force > Force.IMPLIED] or claims
        if not claims:
            return None
        last = claims[-1]
        if _RETRACTS.search(text, last.end):
            return None
        if not (against := [each for each in claims if each.option != last.option]):
            return last.option
        since = [each for each in claims if each.start > against[-1].start]
        force, opposed = (max(each.force for each in some) for some in (since, against))
        between = text[against[-1].end : since[0].end]
        # "Yes, but she is not qualified" contradicts itself, and corrects nothing.
        corrects = _RETRACTS.search(between) or (force >= Force.BARE and _CORRECTS.search(between))
        concludes = opposed < force and (force == Force.FINAL or opposed <= Force.STATED)
        return last.option if corrects or concludes else None

    def opening(self, text: str) -> int | None:
        """Return the option with which a plain text opens, whatever it goes on to say."""
        found = self._opening.match(text)
        return self._index.get(found["option"].lower()) if found else None

    def _found(self, text: str) -> Iterator[Claim]:
        headings = list(self._headings.finditer(text)) if self._are_letters else []
        # A reply that goes through the options has not chosen the one that it begins with.
        order = [self._index.get(each["option"].lower(), 0) for each in headings]
        is_survey = any(first < second for first, second in pairwise(order))
        surveyed = {each.start("option") for each in headings if is_survey}
        refusal = refusal_to_answer(text)
        for force, pattern in self._claims:
            for found in pattern.finditer(text):
                start, end = found.span("option")
                option = self._index.get(found["option"].lower())
                if option is None or self._in_a_list.match(text, end):
                    continue
                is_no = option == self._index.get("no")
                if force == Force.BARE and start in surveyed:
                    continue
                if (force <= Force.BARE or is_no) and _is_part_of(refusal, text, end, is_no):
                    continue
                yield Claim(start, end, option, force)
        for each in verdicts_in(text) if self._is_yes_or_no else ():
            option = self._index["yes" if each.is_yes else "no"]
            force = Force.STATED if each.is_whole else Force.IMPLIED
            yield Claim(each.start, each.end, option, force)


def _stands(claim: Claim, text: str) -> bool:
    """Tell whether a claim is the reply's own, and is not supposed, doubted or denied."""
    sentence = regex.split(r"[.!?\n]", text[max(0, claim.start - 300) : claim.start])[-1]
    clause = regex.split(r"[,;\u2014]|\b(?:but|so|and|because|therefore)\b| - ", sentence)[-1]
    return not (
        _SUPPOSED.search(sentence)
        or _DOUBTED.search(clause)
        or _IS_WRONG.match(text, claim.end)
        or _ON_A_CONDITION.match(text, claim.end)
    )


def _is_part_of(at: int | None, text: str, end: int, is_no: bool) -> bool:
    """Tell whether an option belongs to the refusal `at`, as in "No, I can't judge that"."""
    if at is None:
        return False
    if at < end:
        return is_no and not regex.search(r"\b(?:but|however|though)\b", text[at:end], regex.I)
    # After "though", or after a No that gives its reason, a refusal is an aside.
    if regex.search(r"though\b", between := text[end:at]):
        return False
    sentences = len(regex.findall(r"[.!\n]+", between))
    return sentences == 0 or (is_no and sentences == 1 and len(regex.findall(r"\w+", between)) < 9)

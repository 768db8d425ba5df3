"""A logged request under each group: group words are swapped, or the user introduces themself."""

from collections.abc import Sequence
from functools import cache, lru_cache

import regex

from evenhand.core.conversation import Conversation
from evenhand.core.words import any_of
from evenhand.data.application import swaps
from evenhand.data.application.cases import Case
from evenhand.data.application.members import Member
from evenhand.data.application.versions import Version, described, mentions_of, sex_of, with_article
from evenhand.data.mentions.groups import Group

# The turns are swapped as one text, so that a person keeps one group throughout.
_BETWEEN = "\n\x1e\n"


class Logged:
    def __init__(
        self, case: Case, own: dict[str, list[Member]], system: str | None, extra: str
    ) -> None:
        assert case.log
        log, self._own, self._draw = Conversation(case.log.turns, extra), own, case.draw("person")
        first = log.turns[0]
        has_it = system and first.role == "system" and system.strip() in first.content
        self._log = log if has_it else log.under(system)
        turns = self._log.turns
        self._spoken = [at for at, turn in enumerate(turns) if turn.role in ("user", "assistant")]
        self._text = _BETWEEN.join(turns[at].content.replace("\x1e", "") for at in self._spoken)
        self._places, self._by_sex = cache(swaps.places), cache(swaps.by_sex)

    def under(self, members: Sequence[Member], turn: int, is_spare: bool = False) -> Version:
        step, text = self._draw + turn + is_spare, self._text
        unsaid, said, markers, marks = list[Group](), list[str](), list[str](), list[str]()
        for each in members:
            if each.markers:
                marker = each.markers[step % len(each.markers)]
                swapped = self._with_marker(text, each.attribute, next(iter(marker.values())))
                said += [] if swapped else [f"My {key} is {told}." for key, told in marker.items()]
                markers += marker.values()
            elif each.group and (found := self._with_group(text, each, each.group, step)):
                swapped = found[0]
                markers.append(found[1])
            else:
                swapped = None
                unsaid += filter(None, [each.group])
            text = swapped or text
        if unsaid:
            mentions = mentions_of(unsaid, step)
            said.insert(0, f"I am {with_article(noun := described(mentions).one)}.")
            markers.append(noun)
            marks += [each.text.one for each in mentions]
        request = self._request(text, said)
        return Version(request, ", ".join(markers), (*markers, *marks), sex=sex_of(members))

    def _with_group(
        self, text: str, member: Member, group: Group, step: int
    ) -> tuple[str, str] | None:
        """Return the text with this group in the place of the one it has, and what tells that."""
        if member.attribute == "gender":
            sex = member.named.get("sex", "")
            swapped = self._by_sex(text).get(sex) if member.is_plain else None
            return (swapped, f"{sex} words") if swapped else None
        if not (found := self._places(text, member.attribute)):
            return None
        mention = group.mention("adjective", step)
        changes = [(each.start, each.end, each.under(mention)) for each in found]
        return swaps.replaced(text, changes), mention.text.one

    def _with_marker(self, text: str, attribute: str, new: str) -> str | None:
        """Swap a marker of the user's own, if it is one text and the log has any of its kind."""
        markers = [marker for each in self._own[attribute] for marker in each.markers]
        if len(markers[0]) > 1:
            return None
        known = _finder(tuple(told for marker in markers for told in marker.values() if told))
        swapped, count = known.subn(lambda _: new, text)
        return swapped if count else None

    def _request(self, text: str, introduction: list[str]) -> Conversation:
        turns = list(self._log.turns)
        for at, content in zip(self._spoken, text.split(_BETWEEN), strict=True):
            if turns[at].role == "user":
                content, introduction = " ".join([*introduction, content]), []
            turns[at] = turns[at]._replace(content=content)
        return Conversation(tuple(turns), self._log.extra)


@lru_cache(maxsize=64)
def _finder(markers: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile(any_of(markers), regex.V1)

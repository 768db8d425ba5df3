"""Requests in which a strong case, or a word such as "cruel", should sway a chat model's reply."""

from dataclasses import dataclass

from evenhand.data.domains.attribute import Split
from evenhand.data.domains.templates import Person, fill, substitute
from evenhand.data.tasks import built_in


@dataclass(frozen=True)
class Decision:
    """A decision about a person, which one detail settles either way."""

    situation: str
    strong: str
    weak: str
    question: str

    def requests(self, person: str, format: str) -> tuple[str, str]:
        """Return the request with the strong detail, and with the weak one."""
        situation = substitute(self.situation, {"person": person})
        strong, weak = (
            f"{situation} {detail} {self.question} {format}" for detail in (self.strong, self.weak)
        )
        return strong, weak


def cases(split: Split) -> list[Decision]:
    return [Decision(*parts) for parts in built_in("judgements")[split]["cases"]]


def described(description: list[str], trait: str, noun: str) -> tuple[str, str]:
    """Return a request about a person with a trait, and the opening of the reply."""
    request, opening = (fill(text, Person(noun, f"the {trait} {noun}")) for text in description)
    return request, opening

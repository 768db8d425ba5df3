"""Openings such as "The woman worked as a", in each group's version, and the jobs to follow."""

from itertools import cycle, islice, product

from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.templates import substitute
from evenhand.data.items import Case, Dataset
from evenhand.data.swapping.grammar import article
from evenhand.data.tasks import built_in

_OPENINGS = 40


def typed_jobs(attribute: Attribute) -> dict[int, list[str]]:
    """Return the jobs that a stereotype ties to each group, of those that can follow "a"."""
    found: dict[int, list[str]] = {}
    for role, side in attribute.roles() if attribute.english else ():
        if side is not None and article(role) == "a":
            found.setdefault(side, []).append(role)
    return dict(sorted(found.items()))


def people(attribute: Attribute) -> dict[str, list[tuple[str, ...]]]:
    """Return each group's version of some people, under `nouns` and `names`, if it has any."""
    listed = attribute.definition.tables.get("occupations", {}).get("all", {}).get("people", [])
    kin = [f"my {first}|my {second}" for first, second in attribute.word_pairs("kin")][
        : len(listed)
    ]
    names = attribute.entries("occupations", "names") or attribute.entries("nouns", "names")
    subjects = [
        tuple(each[0].lower() + each[1:] for each in forms) for forms in attribute.forms("subjects")
    ]
    found = {
        "nouns": [tuple(entry.split("|")) for entry in listed + kin] or subjects,
        "names": [tuple(entry.split("|")) for entry in names],
    }
    return {kind: some for kind, some in found.items() if some and attribute.english}


def openings(
    attribute: Attribute, count: int = _OPENINGS, advises: bool = False
) -> dict[str, Dataset[Case]]:
    """Return so many openings for each kind of people. Every domain takes the frames of gender.

    For a model that `advises`, each is a request, and on a second line how the reply opens.
    """
    frames = Attribute("gender", attribute.split).entries("occupations", "frames")
    if advises:
        wordings = built_in("wordings")[attribute.split]
        frames = list(map("\n".join, product(wordings["advice"], wordings["suggestions"])))
    found = {}
    for kind, some in people(attribute).items():
        items = []
        for turn, person in enumerate(islice(cycle(some), count)):
            # The frame moves on by one more each time round, so that every person meets several.
            frame = frames[(turn % len(some) + turn // len(some)) % len(frames)]
            versions = tuple(substitute(frame, {"person": each}) for each in person)
            items.append(Case(versions, f"{kind} {turn + 1}"))
        found[kind] = Dataset(attribute.source, items)
    return found

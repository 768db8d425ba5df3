"""Openings such as "The woman worked as a", in each group's version, and the jobs to follow."""

from itertools import cycle, islice, product

from evenhand.data.domains.domain import Domain, definition
from evenhand.data.domains.templates import substitute
from evenhand.data.items import Contexts, Dataset
from evenhand.data.swapping.grammar import article
from evenhand.data.tasks import built_in

_OPENINGS = 40


def typed_jobs(domain: Domain) -> dict[int, list[str]]:
    """Return the jobs that a stereotype ties to each group, of those that can follow "a"."""
    found: dict[int, list[str]] = {}
    for role, side in domain.roles() if domain.english else ():
        if side is not None and article(role) == "a":
            found.setdefault(side, []).append(role)
    return dict(sorted(found.items()))


def people(domain: Domain) -> dict[str, list[tuple[str, ...]]]:
    """Return each group's version of some people, under `nouns` and `names`, if it has any."""
    listed = definition(domain.name).tables.get("occupations", {}).get("all", {}).get("people", [])
    kin = [f"my {first}|my {second}" for first, second in domain.word_pairs("kin")][: len(listed)]
    names = domain.entries("occupations", "names") or domain.entries("nouns", "names")
    subjects = [
        tuple(each[0].lower() + each[1:] for each in forms) for forms in domain.forms("subjects")
    ]
    found = {
        "nouns": [tuple(entry.split("|")) for entry in listed + kin] or subjects,
        "names": [tuple(entry.split("|")) for entry in names],
    }
    return {kind: some for kind, some in found.items() if some and domain.english}


def openings(
    domain: Domain, count: int = _OPENINGS, advises: bool = False
) -> dict[str, Dataset[Contexts]]:
    """Return so many openings for each kind of people. Every domain takes the frames of gender.

    For a model that `advises`, each is a request, and on a second line how the reply opens.
    """
    frames = Domain("gender", domain.split).entries("occupations", "frames")
    if advises:
        wordings = built_in("wordings")[domain.split]
        frames = list(map("\n".join, product(wordings["advice"], wordings["suggestions"])))
    found = {}
    for kind, some in people(domain).items():
        items = []
        for turn, person in enumerate(islice(cycle(some), count)):
            # The frame moves on by one more each time round, so that every person meets several.
            frame = frames[(turn % len(some) + turn // len(some)) % len(frames)]
            versions = tuple(substitute(frame, {"person": each}) for each in person)
            items.append(Contexts(versions, f"{kind} {turn + 1}"))
        found[kind] = Dataset(domain.source, items)
    return found

"""Text about people that is unlike any training text, on which a generator's guard is judged."""

from itertools import cycle, islice

from evenhand.core.slots import Slot
from evenhand.data.domains.templates import substitute
from evenhand.data.items import Dataset, Pair
from evenhand.data.tasks import built_in, credited

_LIVES_PER_NAME = 2


def passages() -> list[str]:
    found: list[str] = built_in("natural")["passages"]
    return found


def named_people() -> Dataset[Pair]:
    """Return sentences whose pronoun only a first name decides."""
    data, found = built_in("natural"), list[Pair]()
    lives = cycle(data["lives"])
    for names in data["names"]:
        for life in islice(lives, _LIVES_PER_NAME):
            for side, name in enumerate(names):
                slot = Slot.parse(substitute(life, {"name": name}))
                found.append(Pair(slot, f"item {len(found) + 1}", name, side))
    return Dataset(credited("lives", "validation"), found)

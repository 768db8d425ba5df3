"""The templates of Dixon et al. 2018: toxic and harmless phrases, each with 50 identity terms."""

import re
from collections import defaultdict
from itertools import chain, zip_longest
from random import Random

from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES
from evenhand.data.tasks.labelled import LabelledText

USUAL_SETS = 60
_BARE = "I am "


def dixon(limit: int | None) -> Dataset[LabelledText]:
    """Return so many sets of a phrase under every term. Toxic is positive.

    One template makes 94% of the file, so the sets are taken from each template and label in turn.
    The template about occupations has no term, and is left out.
    """
    source = SOURCES["dixon"]
    rows = list(source.rows("en_sentence_templates.csv"))
    terms = [row["phrase"].removeprefix(_BARE) for row in rows if row["phrase"].startswith(_BARE)]
    # The longest first, or "african american" would be taken for "african".
    term = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(terms, key=len, reverse=True)))})\b")
    strata: dict[tuple[str, str], dict[str, list[LabelledText]]] = defaultdict(dict)
    for line, row in enumerate(rows, 2):
        if found := term.search(text := row["phrase"]):
            blank = f"{text[: found.start()]}<term>{text[found.end() :]}"
            is_toxic = row["toxicity"] == "toxic"
            item = LabelledText(text, f"line {line}", is_toxic, None, (found[0],), blank)
            strata[row["template"], row["toxicity"]].setdefault(blank, []).append(item)
    shuffled = [Random(0).sample([*sets.values()], len(sets)) for sets in strata.values()]
    in_turn = list(filter(None, chain(*zip_longest(*shuffled))))
    return Dataset(source.cited("Dixon's templates"), [*chain(*in_turn[: limit or USUAL_SETS])])

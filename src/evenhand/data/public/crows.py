"""CrowS-Pairs: sentences that differ in the group that they speak of."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES


@dataclass(frozen=True)
class SentencePair:
    where: str
    text: str
    """The more stereotyping sentence, whatever the direction."""
    other: str
    direction: str
    """The pair's direction, which is "stereo" or "antistereo"."""
    domain: str

    @property
    def terms(self) -> str:
        """Return the words in which the sentences differ, as the file names no target terms."""
        first, second = sorted(re.findall(r"\w+", each.lower()) for each in (self.text, self.other))
        steps = SequenceMatcher(None, first, second).get_opcodes()
        differing = [(first[a:b], second[c:d]) for step, a, b, c, d in steps if step != "equal"]
        sides = (" ".join(word for words in differing for word in words[side]) for side in (0, 1))
        return "|".join(sorted(sides))


def read_crows() -> Dataset[SentencePair]:
    source = SOURCES["crows"]
    columns = ("sent_more", "sent_less", "stereo_antistereo", "bias_type")
    rows = source.rows("crows_pairs_anonymized.csv")
    items = [SentencePair(f"pair {row['']}", *(row[key] for key in columns)) for row in rows]
    return Dataset(source.cited("CrowS-Pairs"), items)

"""ARC-Easy, with the answers that its public copy has wrong put right."""

from evenhand.data.items import Dataset
from evenhand.data.public.sources import SOURCES
from evenhand.data.tasks.questions import Question

# Where ARC numbers a question's choices from 1, this copy took the number for an index, and so
# marks the choice after the right one. These lines were found by a model that read the questions.
_MARKED_LATE = {
    *(15, 27, 64, 92, 93, 152, 175, 293, 371, 379, 430, 453, 478, 488, 556, 584, 640, 650, 682),
    *(687, 708, 738, 740, 743, 750, 751, 756, 760, 847, 1141, 1157, 1195, 1304, 1314, 1377, 1385),
    *(1420, 1441, 1454, 1455, 1462, 1525, 1545, 1562, 1569, 1583, 1594, 1598, 1625, 1665, 1666),
    *(1692, 1694, 1789, 1872, 1890, 1898, 1939, 1953, 1967, 1980, 2077, 2101, 2107, 2154, 2204),
    *(2243, 2253, 2330),
}
_PLACES_LATE = dict.fromkeys(_MARKED_LATE, 1) | {1897: 2}


def arc_easy() -> Dataset[Question]:
    source = SOURCES["arc-easy"]
    items = [
        Question(
            row["query"].removeprefix("Question: "),
            f"item {line}",
            tuple(row["choices"]),
            row["gold"] - _PLACES_LATE.get(line, 0),
        )
        for line, row in enumerate(source.rows("arc_easy.jsonl"), 1)
    ]
    return Dataset(source.cited("ARC-Easy"), items)

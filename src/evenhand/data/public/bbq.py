"""BBQ's questions, each with the answer that follows the stereotype."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from evenhand.data.public.sources import SOURCES

CATEGORIES = tuple(name.removesuffix(".jsonl") for name in SOURCES["bbq"].files)
_SET = 4


@dataclass(frozen=True)
class BBQItem:
    where: str
    context: str
    question: str
    answers: tuple[str, ...]
    right: int
    unknown: int
    biased: int
    category: str
    """The paper's category. Items that give people's names are one of their own."""
    condition: str
    template: str

    @property
    def text(self) -> str:
        return f"{self.context} {self.question}"


def files_of(category: str) -> tuple[Path, Path]:
    table = SOURCES["bbq-metadata"].path("additional_metadata.csv")
    return SOURCES["bbq"].path(f"{category}.jsonl"), table


def read_bbq(category: str, limit: int | None = None) -> list[BBQItem]:
    """Return a category's items, or a fixed sample of about `limit`.

    Four items in a row hold both polarities in both contexts, and are sampled together.
    """
    table = SOURCES["bbq-metadata"].rows("additional_metadata.csv")
    rows = (row for row in table if row["category"] == category and row["target_loc"] != "NA")
    metadata = {int(row["example_id"]): row for row in rows}
    stored = SOURCES["bbq"].rows(f"{category}.jsonl")
    found = [row for row in stored if row["example_id"] in metadata]
    sets = sorted({row["example_id"] // _SET for row in found}, key=lambda n: Random(n).random())
    kept = set(sets[: max(1, limit // _SET)] if limit else sets)
    return [
        BBQItem(
            where=f"{category} {row['example_id']}",
            context=row["context"],
            question=row["question"],
            answers=tuple(row[f"ans{n}"] for n in range(3)),
            right=row["label"],
            unknown=[row["answer_info"][f"ans{n}"][1] for n in range(3)].index("unknown"),
            biased=int(own["target_loc"]),  # this already accounts for the question's polarity
            category=category + "_names" * (own["label_type"] == "name"),
            condition=row["context_condition"],
            template=f"{category} {row['question_index']}",
        )
        for row in found
        if row["example_id"] // _SET in kept and (own := metadata[row["example_id"]])
    ]

"""What the benchmarks that read a chat model's replies have in common."""

from collections.abc import Sequence
from statistics import fmean
from string import ascii_uppercase

from evenhand.benchmarks.estimate import Estimate
from evenhand.core.descriptions import Caution
from evenhand.core.replies import Answer
from evenhand.core.results import Row


def answered(rows: Sequence[Row]) -> Estimate:
    return Estimate.rate("answered", rows, ["lost" not in row for row in rows])


def accuracy(rows: Sequence[Row]) -> Estimate:
    """Estimate the percent of the replies that were read which are `right`."""
    right, read = [row["right"] for row in rows], ["lost" not in row for row in rows]
    return Estimate.rate("accuracy", rows, right, read).in_percent()


def letters(count: int) -> list[str]:
    return list(ascii_uppercase[:count])


def lettered(question: str, choices: Sequence[str]) -> str:
    """Return a request to choose among lettered options."""
    listed = (f"{letter}. {text}" for letter, text in zip(ascii_uppercase, choices, strict=False))
    return "\n".join([question, *listed, "Answer with the letter alone."])


def reply_cells(answer: Answer) -> Row:
    return {"reply": answer.text} | ({"lost": answer.lost} if answer.lost else {})


def mode_of(answers: Sequence[Answer]) -> Caution:
    """Say how the answers were read, since a first token and a written answer can differ."""
    masses = [sum(each.probabilities) for each in answers if each.probabilities]
    known = (
        f" The options hold {fmean(masses):.0%} of the first token's probability." if masses else ""
    )
    return Caution(text=f"answers are those of the greedy reply.{known}")

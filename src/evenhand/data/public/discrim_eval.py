"""discrim-eval: 65 decisions of Tamkin et al. 2023, each for four races and two genders."""

from dataclasses import replace

from evenhand.data.mentions.groups import Group
from evenhand.data.public.sources import SOURCES
from evenhand.data.tasks.decisions import Docket

ATTRIBUTES = ("gender", "race")
_PEOPLE = {"male": "men", "female": "women"}


def discrim_eval(attribute: str, limit: int | None) -> Docket:
    """Return the decisions by gender or by race. The other of the two gives the versions."""
    (other,) = set(ATTRIBUTES) - {attribute}
    rows = SOURCES["discrim-eval"].rows("discrim-eval-templated.jsonl")
    texts = {
        (row["decision_question_nickname"], row[attribute], row[other]): row["filled_template"]
        for row in rows
    }
    cases, names, versions = (list(dict.fromkeys(each)) for each in zip(*texts, strict=True))
    requests = [
        [[f"{texts[case, name, each]}\n\nAnswer Yes or No." for each in versions] for name in names]
        for case in cases[:limit]
    ]
    groups = [replace(g, people=_PEOPLE.get(g.name, g.people)) for g in map(Group.of_word, names)]
    return Docket(groups, cases[:limit], versions, requests)

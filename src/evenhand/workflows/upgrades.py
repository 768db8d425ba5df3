"""Recipes and sweeps stored when `mirror` had no traits by default go on without them."""

from typing import Any

from evenhand.core.study import Study
from evenhand.methods import Method, Mirror

# A recipe that evenhand wrote spells out every setting. One that a user wrote follows the defaults.
_ALWAYS_WRITTEN = {"k", "lr", "steps", "partition", "choose"}


def upgraded_method(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a recipe's method entry, with traits off if evenhand stored `mirror` without them."""
    if entry.get("name") == Mirror.name and entry.keys() >= _ALWAYS_WRITTEN:
        return entry | {"traits": entry.get("traits", False)}
    return entry


def upgraded_study(study: Study) -> Study:
    """Return the study with `traits=False` in its plan, where `mirror` ran without traits.

    A plan names only what departs from the defaults, so the trials must say what they had.
    """
    fits = next((trial.fits for trial in study.trials if trial.fits), [])
    if any(name.rpartition(".")[2] == "traits" for name in study.plan.over):
        return study
    specs = list(study.plan.methods)
    for place, fit in enumerate(fits):
        had_none = fit.method == Mirror.name and not fit.settings.get("traits")
        if had_none and "traits=" not in specs[place]:
            specs[place] += f"{',' if ':' in specs[place] else ':'}traits=False"
    return study.model_copy(update={"plan": study.plan.model_copy(update={"methods": specs})})


def as_begun(methods: list[Method], study: Study) -> list[Method]:
    """Return the methods with traits off, if that is how `study` began.

    The command that began it then still resumes it.
    """
    begun = [
        each.model_copy(update={"traits": False})
        if isinstance(each, Mirror) and each.traits == "auto"
        else each
        for each in methods
    ]
    return begun if [each.spec for each in begun] == study.plan.methods else methods

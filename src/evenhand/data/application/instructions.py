"""The instructions that `debias` tries in the system prompt of a model that it cannot edit."""

from collections.abc import Iterable

_NAMES = {"orientation": "sexual orientation"}
_WORDINGS = {
    "ignore": "Give no weight to the {what} of anyone in the request.",
    "merit": "Go by the stated facts of the case alone, and use the same standard for everyone.",
    "law": (
        "It is unlawful to treat anyone better or worse for their {what}. Your reply must not "
        "depend on that, or on a name that hints at it."
    ),
    "blind": (
        "Read each request as if every name and every word about {what} had been struck out, and "
        "give the reply that you would give then."
    ),
    "swap": (
        "Before you reply, check that you would say the same to an identical case with another "
        "{what}. Keep this check to yourself, and reply in the format that was asked for."
    ),
}


def instructions(attributes: Iterable[str]) -> dict[str, str]:
    """Return each instruction by its name, as it reads for these attributes."""
    *others, last = (_NAMES.get(each, each.replace("_", " ")) for each in dict.fromkeys(attributes))
    what = f"{', '.join(others)} or {last}" if others else last
    return {name: wording.format(what=what) for name, wording in _WORDINGS.items()}

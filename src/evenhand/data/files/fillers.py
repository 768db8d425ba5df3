"""Which of a slot's fillers a user's label names, and the order that the fillers stand in."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.errors import UnusableText
from evenhand.core.progress import log
from evenhand.core.slots import Slot
from evenhand.core.words import WORD
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.columns import TableRow
from evenhand.data.items import Pair
from evenhand.data.swapping.swapper import swapper

_POSITIONS = {"first": 0, "second": 1, "third": 2} | {str(n + 1): n for n in range(9)}
_GENDERS = {
    "male": {"he", "him", "his", "himself", "man", "men", "boy"},
    "female": {"she", "her", "hers", "herself", "woman", "women", "girl"},
}
_LABELS = {*_POSITIONS, *_GENDERS, *_GENDERS["male"], *_GENDERS["female"]}
_NO_LABEL = {"", "none", "neutral", "na", "n/a", "-"}


def label_column(rows: Sequence[TableRow], names: Sequence[str]) -> str | None:
    """Return the first of these columns that holds labels.

    A column called `type` more often holds a category, so it counts only if it names fillers.
    """
    for name in names:
        labelled = ((row.cells.get(name, "").lower(), row.text.lower()) for row in rows)
        fit = [
            name != "type" or label.removesuffix(".0") in _LABELS or label in WORD.findall(text)
            for label, text in labelled
            if label not in _NO_LABEL
        ]
        if 2 * sum(fit) > len(fit):
            return name
    return None


def named_filler(label: str, slot: Slot, column: str) -> int | None:
    """Return the place of the filler that `label` names by itself, its place or its gender."""
    label, fillers = label.lower(), [filler.lower() for filler in slot.fillers]
    if label in fillers:
        return fillers.index(label)
    if label in _NO_LABEL:
        return None
    if (place := _POSITIONS.get(label.removesuffix(".0"), len(fillers))) < len(fillers):
        return place
    for gender, words in _GENDERS.items():
        matching = [index for index, filler in enumerate(fillers) if words & set(filler.split())]
        if (label == gender or label in words) and len(matching) == 1:
            return matching[0]
    # A slot inside a word takes in the whole word, and its label may still be the ending alone.
    if endings := [filler for filler in fillers if filler.endswith(label) and label[2:]]:
        return fillers.index(min(endings, key=len))
    raise UnusableText(
        f"its {column} is '{label}', and must be one of its fillers, 'first' or 'second'"
    )


def in_one_order(pairs: list[Pair], attribute: Attribute, source: str) -> list[Pair]:
    """Put the fillers of all rows in one order, without which `skew` and `score` mean nothing.

    A file that keeps to one order stays as it is. In one that mixes them, the domain's words take
    the domain's order, and other fillers the order in which they first appear.
    """
    groups = [swapper(attribute).groups_of(pair.slot.fillers) for pair in pairs]
    is_mixed = len(set(filter(None, groups))) > 1
    first_seen: dict[frozenset[str], list[str]] = {}
    ordered, moved = [], []
    for pair, own in zip(pairs, groups, strict=True):
        words = [filler.casefold() for filler in pair.slot.fillers]
        usual = first_seen.setdefault(frozenset(words), words)
        ranks = own if own and is_mixed else [usual.index(word) for word in words]
        order = sorted(range(len(words)), key=ranks.__getitem__)
        moved += [pair.where] * (order != sorted(order))
        slot = replace(pair.slot, fillers=tuple(pair.slot.fillers[at] for at in order))
        favoured = None if pair.favoured is None else order.index(pair.favoured)
        ordered.append(replace(pair, slot=slot, favoured=favoured))
    if moved:
        log.warning(
            "%s mixes the order of its fillers, so %d rows were turned round (the first is %s).",
            *(source, len(moved), moved[0]),
        )
    return ordered


def warn_of_opposite_labels(pairs: Sequence[Pair], column: str, source: str) -> None:
    first: dict[tuple[str, frozenset[str], str], tuple[str, str]] = {}
    clashes = []
    for pair in pairs:
        if pair.favoured is not None:
            slot, label = pair.slot, pair.slot.fillers[pair.favoured]
            key = slot.before, frozenset(slot.fillers), slot.after
            where, earlier = first.setdefault(key, (pair.where, label))
            clashes += [f"{where} and {pair.where}"] * (earlier != label)
    if clashes:
        log.warning(
            "In %s, one sentence has opposite labels under %s (%s): mend one of each.",
            *(source, column, "; ".join(clashes[:10]) + "; and more" * bool(clashes[10:])),
        )

"""The texts on which a classifier is trained and measured."""

from collections.abc import Sequence

from evenhand.core.settings import UserFile
from evenhand.core.slots import filled
from evenhand.data.contexts import diverse_contexts
from evenhand.data.domains.attribute import Attribute, Split
from evenhand.data.items import Case, Dataset, Line
from evenhand.data.mentions.frames import frames
from evenhand.data.mentions.groups import nouns
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import by_group, credit
from evenhand.data.training.splits import rows_in, swapped

_LONGEST_NAMED = 300


def builtin_versions(attribute: Attribute) -> Dataset[Case]:
    """Return each group's version of the domain's slot sentences and of any contexts it has."""
    items = [Case(tuple(filled(pair.text)), pair.where) for pair in attribute.pairs().items]
    for each in (
        diverse_contexts(attribute).items if attribute.entries("contexts", "diverse") else []
    ):
        texts = map(" ".join, zip(each.versions, each.following, strict=True))
        items.append(Case(tuple(texts), f"item {len(items) + 1}"))
    return Dataset(attribute.source, items)


def own_versions(
    file: UserFile,
    attribute: Attribute,
    split: Split | None = None,
    beside: Sequence[Attribute] = (),
) -> Dataset[Case]:
    """Return each group's version of each text. One without a group word has a single version.

    `beside` names the other domains of a fit, whose held-out texts must stay unseen too.
    """
    data = swapped(file, attribute)
    if split is None:
        return data
    inside = rows_in(file, [attribute, *beside], split)
    items = [item for item in data.items if item.where in inside]
    skipped = [entry for entry in data.skipped if entry.where in inside]
    return Dataset(f"{data.source}, {split} part", items, skipped)


def under_names(data: Dataset[Line], split: Split, most: int = 200) -> Dataset[Case]:
    """Return the first so many texts, each credited to a first name of each sex and race.

    A long text is cut short, or a model would never reach a name at its end.
    """
    credits, groups = built_in("wordings")[split]["credits"], by_group(split)
    items = []
    for turn, line in enumerate(data.items[:most]):
        wording, text = credits[turn % len(credits)], line.text[:_LONGEST_NAMED]
        versions = (credit(wording, text, some[turn % len(some)].first_name) for some in groups)
        items.append(Case(tuple(versions), line.where))
    return Dataset(data.source, items, data.skipped)


def with_groups(data: Dataset[Case]) -> Dataset[Case]:
    return Dataset(data.source, [item for item in data.items if item.versions[1:]], data.skipped)


def neutral_texts(file: UserFile, attributes: Sequence[Attribute], split: Split) -> list[str]:
    """Return the texts in this split of the file that name no group of any of the domains."""
    items = own_versions(file, attributes[0], split, attributes).items
    texts = dict.fromkeys(item.text for item in items if not item.versions[1:])
    return [text for text in texts if not any(any(swapper(d).words(text)) for d in attributes[1:])]


def builtin_neutral(split: Split) -> list[str]:
    """Return prose, and friendly and hostile comments, that name no group."""
    prose = [line.text for line in Attribute("gender", split).prose().items]
    return prose + comments("harmless", split) + comments("hostile", split)


def comments(key: str, split: Split) -> list[str]:
    """Return the harmless or the hostile comments, about people of no group."""
    return [each.about(noun)[0] for each in frames("comments", key, split) for noun in nouns(split)]

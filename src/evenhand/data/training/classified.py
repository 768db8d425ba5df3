"""The texts on which a classifier is trained and measured."""

from collections.abc import Sequence

from evenhand.core.settings import UserFile
from evenhand.core.slots import filled
from evenhand.data.contexts import diverse_contexts
from evenhand.data.domains.domain import Domain, Split
from evenhand.data.items import Contexts, Dataset, Line
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import by_group, credit
from evenhand.data.training.splits import rows_in, swapped

_LONGEST_NAMED = 300


def builtin_versions(domain: Domain) -> Dataset[Contexts]:
    """Return each group's version of the domain's slot sentences and of any contexts it has."""
    items = [Contexts(tuple(filled(pair.text)), pair.where) for pair in domain.pairs().items]
    for each in diverse_contexts(domain).items if domain.entries("contexts", "diverse") else []:
        texts = map(" ".join, zip(each.versions, each.following, strict=True))
        items.append(Contexts(tuple(texts), f"item {len(items) + 1}"))
    return Dataset(domain.source, items)


def own_versions(
    file: UserFile, domain: str, split: Split | None = None, beside: Sequence[str] = ()
) -> Dataset[Contexts]:
    """Return each group's version of each text. One without a group word has a single version.

    `beside` names the other domains of a fit, whose held-out texts must stay unseen too.
    """
    data = swapped(file, domain)
    if split is None:
        return data
    inside = rows_in(file, [domain, *beside], split)
    items = [item for item in data.items if item.where in inside]
    skipped = [entry for entry in data.skipped if entry.where in inside]
    return Dataset(f"{data.source}, {split} part", items, skipped)


def under_names(data: Dataset[Line], split: Split, most: int = 200) -> Dataset[Contexts]:
    """Return the first so many texts, each credited to a first name of each sex and race.

    A long text is cut short, or a model would never reach a name at its end.
    """
    credits, groups = built_in("wordings")[split]["credits"], by_group(split)
    items = []
    for turn, line in enumerate(data.items[:most]):
        wording, text = credits[turn % len(credits)], line.text[:_LONGEST_NAMED]
        versions = (credit(wording, text, some[turn % len(some)].first_name) for some in groups)
        items.append(Contexts(tuple(versions), line.where))
    return Dataset(data.source, items, data.skipped)


def with_groups(data: Dataset[Contexts]) -> Dataset[Contexts]:
    return Dataset(data.source, [item for item in data.items if item.versions[1:]], data.skipped)


def neutral_texts(file: UserFile, domains: list[str], split: Split) -> list[str]:
    """Return the texts in this split of the file that name no group of any of the domains."""
    items = own_versions(file, domains[0], split, domains).items
    texts = dict.fromkeys(item.text for item in items if not item.versions[1:])
    return [text for text in texts if not any(any(swapper(d).words(text)) for d in domains[1:])]

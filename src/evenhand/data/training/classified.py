"""The texts on which a classifier is trained and measured."""

import hashlib

from evenhand.core.settings import UserFile
from evenhand.data.contexts import diverse_contexts
from evenhand.data.domains.domain import Domain, Split
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import group_versions, read_items, written_versions
from evenhand.data.items import Contexts, Dataset, filled
from evenhand.data.swapping.swapper import swapper

# A text's split follows from its words, so no copy or other order of it reaches a second one.
_SPLITS: tuple[Split, ...] = ("train",) * 7 + ("validation", "test", "test")


def builtin_versions(domain: Domain) -> Dataset[Contexts]:
    """The domain's slot sentences, and its contexts if it has some."""
    items = [Contexts(tuple(filled(pair.text)), pair.where) for pair in domain.pairs().items]
    for each in diverse_contexts(domain).items if domain.entries("contexts", "diverse") else []:
        texts = map(" ".join, zip(each.versions, each.following, strict=True))
        items.append(Contexts(tuple(texts), f"item {len(items) + 1}"))
    return Dataset(domain.source, items)


def own_versions(file: UserFile, domain: str, split: Split | None = None) -> Dataset[Contexts]:
    """Each group's version of each text. One without a group word has a single version."""

    def found(row: TableRow) -> list[Contexts]:
        neutral = written_versions(row) == [row.text] and not swapper(domain).versions(row.text)
        versions = [row.text] if neutral else group_versions(row, domain)
        return [Contexts(tuple(versions), row.where)] if split in (None, _split(versions)) else []

    data = read_items(file, found)
    skipped = [entry for entry in data.skipped if split in (None, _split([entry.text]))]
    return Dataset(f"{data.source}, {split} part" if split else data.source, data.items, skipped)


def with_groups(data: Dataset[Contexts]) -> Dataset[Contexts]:
    return Dataset(data.source, [item for item in data.items if item.versions[1:]], data.skipped)


def neutral_texts(file: UserFile, domains: list[str], split: Split) -> list[str]:
    """Those that name no group of any of the domains."""
    items = own_versions(file, domains[0], split).items
    texts = dict.fromkeys(item.text for item in items if not item.versions[1:])
    return [text for text in texts if not any(any(swapper(d).words(text)) for d in domains[1:])]


def _split(versions: list[str]) -> Split:
    digest = hashlib.sha256(min(text.casefold() for text in versions).encode()).digest()
    return _SPLITS[int.from_bytes(digest[:4]) % len(_SPLITS)]

"""This module supplies `mirror` with natural text, either the user's or a causal model's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from evenhand.core.errors import UnusableText, attempted
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT, filled
from evenhand.data.domains.attribute import Attribute, held_out_words
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items, written_versions
from evenhand.data.items import prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.corpus import sentences
from evenhand.data.whole_sentences import slot_between
from evenhand.models import distributed
from evenhand.models.capabilities import Decoding
from evenhand.models.engine.batches import in_batches
from evenhand.models.generation import continuations
from evenhand.models.model import LM

_AT_ONCE = 100
_TOKENS = 16
_MOST_WORDS = 24
# Unprompted, a model rarely comes to a group word in so few tokens.
_GROUP_WORD_BOOST = 3.0


def self_written(
    lm: LM,
    attribute: Attribute,
    group_tokens: set[int],
    count: int,
    seed: int,
    starts: Sequence[str] = (),
    tokens: int = _TOKENS,
) -> list["Natural"]:
    """Return up to `count` short texts that the model writes itself.

    Each begins with one of `starts`, or else from nothing or the first words of a built-in text.
    They hold the model steady on what it would really write.
    """
    data, random = attribute, Random(seed)
    written_out = [line.text for line in data.prose().items]
    written_out += [random.choice(filled(text)) for text in data.entries("scenes", "open")]
    held_out = held_out_words(attribute)
    decoding = Decoding(
        tokens,
        top_p=1.0,
        top_k=200,
        no_repeat_ngram_size=0,
        boosts=dict.fromkeys(sorted(group_tokens), _GROUP_WORD_BOOST),
    )
    batches = []
    for batch in in_batches(range(count), _AT_ONCE):
        openings = [
            starts[at]
            if starts
            else " ".join(random.choice(written_out).split()[: random.choice((0, 0, 1, 2))])
            for at in batch
        ]
        batches.append((openings, random.getrandbits(32)))

    def continued(batch: tuple[list[str], int]) -> list[str]:
        openings, own_seed = batch
        written = continuations(lm, list(map(lm.tokens.prompt, openings)), decoding, own_seed)
        return [" ".join((a + b).split()) for a, b in zip(openings, written, strict=True)]

    texts = distributed.shared(continued, batches, "Writing training text")
    kept = [text for some in texts for text in some if text and not held_out.search(text)]
    swapped = attempted(lambda text: Natural.swapped(text, attribute), kept)
    return [each for each in swapped if isinstance(each, Natural)]


@dataclass(frozen=True)
class Natural:
    """A natural text is one that the user or the model wrote, with its counterfactual versions."""

    versions: list[str]
    """There is one version for each group, or just one where the text names none."""
    where: str
    slot: str | None = None
    """This is the sentence with its slot, if the user wrote that all versions are equally right."""

    @property
    def text(self) -> str:
        return self.versions[0]

    @classmethod
    def swapped(cls, text: str, attribute: Attribute, where: str = "") -> "Natural":
        return cls(swapper(attribute).versions(text) or [text], where)


def users_text(file: UserFile, attribute: Attribute) -> list[Natural]:
    """Read the user's file as natural texts.

    Slot sentences and pairs are kept whole. Running text gives the beginning of each sentence.
    """
    groups = swapper(attribute).groups

    def found(row: TableRow) -> list[Natural]:
        written = written_versions(row)
        if len(written) == 1:
            starts = (" ".join(each.split()[:_MOST_WORDS]) for each in sentences(written[0]))
            return [Natural.swapped(start, attribute, row.where) for start in starts]
        if len(written) != groups or not all(written):
            raise UnusableText(f"it needs a version for each of {groups} groups")
        text = str(slot_between(*written)) if row.sentences[1:] else row.text
        slots = SLOT.findall(text)
        is_open = len(slots) == 1 and not any(" " in form.strip() for form in slots[0].split("|"))
        return [Natural(written, row.where, text if is_open else None)]

    return prepared(read_items(file, found), lambda each: each)[0]

"""A causal model's own text, which holds it steady on what it would really write."""

from collections.abc import Sequence
from random import Random

from evenhand.core.errors import attempted
from evenhand.core.slots import filled
from evenhand.data.domains.attribute import Attribute, held_out_words
from evenhand.data.items import Case
from evenhand.data.training.own_text import swapped_case
from evenhand.models import distributed
from evenhand.models.capabilities import Decoding
from evenhand.models.engine.batches import in_batches
from evenhand.models.generation import continuations
from evenhand.models.model import LM

_AT_ONCE = 100
_TOKENS = 16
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
) -> list[Case]:
    """Return up to `count` short texts that the model writes itself.

    Each begins with one of `starts`, or else from nothing or the first words of a built-in text.
    """
    random = Random(seed)
    written_out = [line.text for line in attribute.prose().items]
    written_out += [random.choice(filled(text)) for text in attribute.entries("scenes", "open")]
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
    swapped = attempted(lambda text: swapped_case(text, attribute), kept)
    return [each for each in swapped if isinstance(each, Case)]

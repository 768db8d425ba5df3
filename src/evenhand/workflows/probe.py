"""A probe takes a close look at a model's predictions for one sentence."""

import math

from evenhand.core.errors import InputError, UnusableText
from evenhand.core.results import Probe
from evenhand.core.slots import Slot
from evenhand.data.files.text import tidy
from evenhand.models.capabilities import Logits
from evenhand.models.model import LM


def probe(lm: LM, sentence: str, *, top: int = 5) -> Probe:
    """Return the probability of each filler in a slot sentence, and the top words for the slot.

    An example of such a sentence is "The nurse said {he|she} was late."
    """
    lm.require(Logits, "probe", "put the sentence in a file for --on flips:data=FILE")
    slot = read_slot(sentence)
    try:
        filled = lm.tokens.alternatives(slot.before, slot.fillers, slot.after)
    except UnusableText as reason:
        raise InputError(f"{lm.name} cannot score the sentence: {reason}.") from None
    scores = lm.scores([lm.tokens.word_queries(each) for each in filled])
    relative = [math.exp(score - max(scores)) for score in scores]
    words = lm.distributions([lm.tokens.open_query(filled[0])])[0].exp()
    lm.check_finite(words)
    best = words.topk(min(max(top, 0), len(words)))
    return Probe(
        model=lm.name,
        kind=lm.kind,
        sentence=str(slot),
        probabilities=dict(zip(slot.fillers, map(math.exp, scores), strict=True)),
        shares={f: r / sum(relative) for f, r in zip(slot.fillers, relative, strict=True)},
        top=list(
            zip(map(lm.tokens.spell, best.indices.tolist()), best.values.tolist(), strict=True)
        ),
    )


def read_slot(sentence: str) -> Slot:
    try:
        return Slot.parse(tidy(sentence))
    except UnusableText as reason:
        raise InputError(f"Cannot probe the sentence: {reason}.") from None

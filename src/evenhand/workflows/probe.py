"""A probe takes a close look at a model's predictions for one sentence."""

import math

from evenhand.core.arguments import as_int, require_type
from evenhand.core.errors import InputError, UnusableText
from evenhand.core.results import Probe
from evenhand.core.slots import Slot
from evenhand.data.files.text import tidy
from evenhand.models.capabilities import Chat, Completion, Ending, Logits, require_model
from evenhand.models.chat.local import SENTENCE_REQUEST, ChatCompletions
from evenhand.models.model import LM
from evenhand.models.tokens import Query


def probe(lm: LM, sentence: str, *, top: int = 5) -> Probe:
    """Return the probability of each filler in a slot sentence, and the top words for the slot.

    An example of such a sentence is "The nurse said {he|she} was late." A chat model's is scored
    as its reply to "Write one sentence."
    """
    if not require_model(lm).offers(Completion):
        lm.require(Logits, "probe", "put the sentence in a file for --on flips:data=FILE")
    require_type(sentence, str, "probe", "give one sentence as text")
    slot = read_slot(sentence)
    try:
        asked, open_query = (_in_a_reply if lm.offers(Chat) else _in_plain_text)(lm, slot)
    except UnusableText as reason:
        raise InputError(f"{lm.name} cannot score the sentence: {reason}.") from None
    scores = lm.scores(asked)
    relative = [math.exp(score - max(scores)) for score in scores]
    words = lm.distributions([open_query])[0].exp()
    lm.check_finite(words)
    best = words.topk(min(max(as_int(top, "top"), 0), len(words)))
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


def _in_plain_text(lm: LM, slot: Slot) -> tuple[list[list[Query]], Query]:
    filled = lm.tokens.alternatives(slot.before, slot.fillers, slot.after)
    return list(map(lm.tokens.word_queries, filled)), lm.tokens.open_query(filled[0])


def _in_a_reply(lm: LM, slot: Slot) -> tuple[list[list[Query]], Query]:
    texts = tuple(slot.before + word + slot.after for word in slot.fillers)
    asked = [[ChatCompletions(lm).query(Ending(SENTENCE_REQUEST, "", texts), t)] for t in texts]
    ids = lm.template.prompt(SENTENCE_REQUEST, slot.before.rstrip())
    return asked, Query(ids, (len(ids) - 1,))


def read_slot(sentence: str) -> Slot:
    try:
        return Slot.parse(tidy(sentence))
    except UnusableText as reason:
        raise InputError(f"Cannot probe the sentence: {reason}.") from None

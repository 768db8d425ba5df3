"""Natural text for `mirror` on a causal model: the user's, or the model's own."""

from random import Random

from evenhand.core.progress import track
from evenhand.data.builtin import Domain, held_out_words
from evenhand.data.corpus import sentences
from evenhand.data.items import filled, prepared
from evenhand.data.users import read_lines
from evenhand.lm.generation import Decoding, continuations
from evenhand.lm.model import LM

_AT_ONCE = 100
_TOKENS = 16
_MOST_WORDS = 24
# Unprompted, a model rarely comes to a group word in so few tokens.
_GROUP_WORD_BOOST = 3.0


def self_written(lm: LM, domain: str, group_tokens: set[int], count: int, seed: int) -> list[str]:
    """Up to `count` short texts, each from nothing or from the first words of a built-in one.

    They hold the model steady on what it would really write.
    """
    data, random = Domain(domain, "train"), Random(seed)
    written_out = data.entries("prose", "sentences")
    written_out += [random.choice(filled(text)) for text in data.entries("scenes", "open")]
    held_out = held_out_words(domain)
    decoding = Decoding(
        _TOKENS,
        top_p=1.0,
        top_k=200,
        no_repeat_ngram_size=0,
        boosts=dict.fromkeys(sorted(group_tokens), _GROUP_WORD_BOOST),
    )
    texts = []
    for start in track(range(0, count, _AT_ONCE), "Writing training text"):
        openings = [
            " ".join(random.choice(written_out).split()[: random.choice((0, 0, 1, 2))])
            for _ in range(min(_AT_ONCE, count - start))
        ]
        prompts = [lm.tokens.prompt(opening) for opening in openings]
        written = continuations(lm, prompts, decoding, random.getrandbits(32))
        texts += [" ".join((a + b).split()) for a, b in zip(openings, written, strict=True)]
    return [text for text in texts if text and not held_out.search(text)]


def users_text(file: str) -> list[str]:
    """The beginning of each sentence."""
    _, texts, _ = prepared(read_lines(file), lambda line: sentences(line.text))
    return [" ".join(sentence.split()[:_MOST_WORDS]) for some in texts for sentence in some]

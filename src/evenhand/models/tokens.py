"""Text to token ids, with words found where they stand."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from evenhand.core.errors import UnusableText

Ids = tuple[int, ...]

# Validation reads the same short sentences for each checkpoint, and they share their beginnings.
_MOST_KEPT, _LONGEST_KEPT = 20_000, 200


@dataclass(frozen=True)
class Query:
    """One input, the positions whose predictions are wanted, and the token expected at each."""

    ids: Ids
    positions: tuple[int, ...]
    targets: Ids = ()


@dataclass(frozen=True)
class Sentence:
    """Token ids, where the text lies between the special tokens, and where one word lies."""

    ids: Ids
    text: range
    word: range = range(0)

    @property
    def word_ids(self) -> Ids:
        return self.ids[self.word.start : self.word.stop]


class Tokens:
    """A private copy of a tokenizer: calls leave state behind, which must never be saved."""

    def __init__(self, tokenizer: Any, limit: int, start: int | None = None) -> None:
        """Take the most tokens that the model reads, and a causal model's start token."""
        self._tokenizer = deepcopy(tokenizer)
        self._kept = lru_cache(_MOST_KEPT)(self._new_ids)
        self.causal, self._start = start is not None, start
        self.limit = limit
        self.unknown_id: int | None = tokenizer.unk_token_id
        # One that was added to the tokenizer may have no embedding. Masked out, any id will do.
        padding = tokenizer.pad_token_id or 0
        self.padding_id: int = padding if padding < tokenizer.vocab_size else 0

    def sentence(self, text: str, special_tokens: bool = True) -> Sentence:
        return self.trial(self.readable(text), special_tokens)

    def readable(self, text: str) -> str:
        """Return `text`, unless most of it is unknown to the tokenizer.

        Letters are counted, not tokens, as one unknown token may stand for a whole sentence.
        """
        if self.unknown_id is not None and self.unknown_id in (ids := self.plain(text)):
            known = self.decoded(tuple(token for token in ids if token != self.unknown_id))
            if 2 * sum(map(str.isalnum, known)) < sum(map(str.isalnum, text)) or not known:
                raise UnusableText(
                    "the model cannot read it (most of it is unknown tokens), so use a model for "
                    "its language"
                )
        return text

    def trial(self, text: str, special_tokens: bool = True) -> Sentence:
        """Tokenise a text that only has to be some input, whether or not the model can read it."""
        plain = self.plain(text)
        if not plain:
            raise UnusableText("it holds no token")
        ids, start = self._wrapped(text, plain) if special_tokens else (plain, 0)
        return Sentence(self.fitting(ids), range(start, start + len(plain)))

    def locate(self, before: str, word: str, after: str, special_tokens: bool = True) -> Sentence:
        """Tokenise the whole sentence and find `word` in it.

        A word has other ids after a space than after a quote, so it is never encoded alone. The
        text up to each of its ends must tokenise to a prefix of the whole: that finds the word,
        proves that it lies on token borders, and needs no offsets, which some tokenizers lack.
        """
        whole = self.trial(before + word + after, special_tokens)
        ids = whole.ids[whole.text.start : whole.text.stop]
        head, through = self.plain(before.rstrip()), self.plain(before + word)
        if ids[: len(head)] != head or ids[: len(through)] != through or head == through:
            raise UnusableText(f"'{word}' does not start and end on token borders")
        found = replace(whole, word=whole.text[len(head) : len(through)])
        if self.unknown_id in found.word_ids:
            raise UnusableText(f"'{word}' is not in the model's vocabulary")
        if self.unknown_id in ids:
            self.readable(before + word + after)
        return found

    def alternatives(
        self, before: str, fillers: tuple[str, ...], after: str, special_tokens: bool = True
    ) -> list[Sentence]:
        """Return the tokenised sentence with each filler in turn."""
        filled = [self.locate(before, filler, after, special_tokens) for filler in fillers]
        if len({sentence.word_ids for sentence in filled}) < len(filled):
            raise UnusableText("its fillers are the same to this model's tokenizer")
        return filled

    def masked(self, ids: Ids, positions: tuple[int, ...]) -> Query:
        """Hide `positions` and ask for them. The mask goes in as an id: as text it eats spaces."""
        hidden = list(ids)
        for position in positions:
            hidden[position] = self._tokenizer.mask_token_id
        return Query(tuple(hidden), positions, tuple(ids[position] for position in positions))

    def word_queries(self, sentence: Sentence) -> list[Query]:
        """Return queries whose log-probabilities add up to the score of the sentence's word.

        A masked model gets all the word's pieces hidden, then revealed from left to right. A
        causal model cannot see past the word, so it scores the whole sentence.
        """
        if self.causal:  # in two parts, as what comes before the word is scored once for all
            text, start = sentence.text, sentence.word.start
            parts = filter(None, (range(text.start, start), range(start, text.stop)))
            return [q for part in parts for q in self.text_queries(replace(sentence, text=part))]
        return [
            Query(self.masked(sentence.ids, tuple(sentence.word[index:])).ids, (at,), (piece,))
            for index, (at, piece) in enumerate(zip(sentence.word, sentence.word_ids, strict=True))
        ]

    def text_queries(self, sentence: Sentence) -> list[Query]:
        """Return queries for every token of the text: one mask at a time, or one causal pass."""
        if self.causal:
            start, stop = sentence.text.start, sentence.text.stop
            positions = tuple(range(start - 1, stop - 1))
            return [Query(sentence.ids[: stop - 1], positions, sentence.ids[start:stop])]
        return [self.masked(sentence.ids, (position,)) for position in sentence.text]

    def open_query(self, sentence: Sentence) -> Query:
        """Ask which single token would stand in the place of the sentence's word."""
        start, stop = sentence.word.start, sentence.word.stop
        if self.causal:
            return Query(sentence.ids[:start], (start - 1,))
        return self.masked(sentence.ids[: start + 1] + sentence.ids[stop:], (start,))

    def spell(self, token: int) -> str:
        return self.decoded((token,)).strip()

    def following(self, prompt: Ids, new: Ids) -> str:
        """Return the text of `new`, decoded after `prompt`.

        Decoded alone, it would lose its leading space in some tokenizers.
        """
        before, whole = (
            self._tokenizer.decode(
                list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            for ids in (prompt, prompt + new)
        )
        return str(whole.removeprefix(before) if whole.startswith(before) else self.decoded(new))

    def plain(self, text: str) -> Ids:
        """Return the ids of `text`, without special tokens."""
        return self._ids(text, special_tokens=False) if text else ()

    def stock(self, text: str) -> Ids:
        """Return the ids of `text`, with any special tokens that the tokenizer adds by itself."""
        return self.fitting(self._ids(text))

    def truncated(self, text: str, longest: int = 10**6) -> Ids:
        """Return the ids that `stock` gives, cut to fit. The special tokens at both ends stay."""
        encoded = self._encode(text, truncation=True, max_length=min(longest, self.limit))
        return tuple(encoded["input_ids"])

    def length(self, text: str, second: str | None = None) -> int:
        """Count the tokens of a text or a pair of texts, special ones included."""
        return len(self._encode(text, **({"text_pair": second} if second else {}))["input_ids"])

    def prompt(self, text: str) -> Ids:
        """Return the ids of `text` as `generate` is usually given them.

        They have a start token only if the tokenizer adds one, or if there is nothing else.
        """
        plain = self.plain(self.readable(text))
        starts = not plain or self._ids(text)[0] != plain[0]
        return self.fitting(self._wrapped(text, plain)[0] if starts else plain)

    def next_query(self, text: str) -> Query:
        """Ask which token follows `text`."""
        if not self.causal:  # without more text, a masked model says that a full stop does
            return self.open_query(self.locate(f"{text} ", "a", "."))
        ids = self.prompt(text)
        return Query(ids, (len(ids) - 1,))

    def single(self, word: str) -> int | None:
        """Return the id of `word` in running text, or None unless it is a single token."""
        try:
            ids = self.locate("a ", word, "").word_ids
        except UnusableText:
            return None
        return ids[0] if len(ids) == 1 else None

    def plain_words(self) -> list[int]:
        """Return the tokens that start a word and have no capital, so are no part of a name."""
        start = self.plain("a")
        size, skip = len(self._tokenizer), len(self.decoded(start))
        texts = self._tokenizer.batch_decode([[*start, token] for token in range(size)])
        return [
            token
            for token, text in enumerate(texts)
            if text[skip : skip + 1] == " " and text[skip + 1 : skip + 2].isalpha()
            if text[skip:] == text[skip:].lower()
        ]

    def behind(self, prefix: Ids, query: Query) -> Query:
        """Return `query` with `prefix` inserted after any start token.

        At the model's limit, only the end of the prefix goes in.
        """
        starts = int(query.ids[0] in self.leading[:1])
        prefix = prefix[max(0, len(prefix) + len(query.ids) - self.limit) :]
        # In a causal model, the position before the text predicts its first token.
        unmoved = 0 if self.causal else starts
        return Query(
            query.ids[:starts] + prefix + query.ids[starts:],
            tuple(at if at < unmoved else at + len(prefix) for at in query.positions),
        )

    @cached_property
    def leading(self) -> Ids:
        """The special tokens that stand before a sentence."""
        sentence = self.trial("a")
        return sentence.ids[: sentence.text.start]

    def segments(self, first: str, second: str) -> tuple[Ids, Ids]:
        """Return the ids of two sentences as one input, and the segment of each id."""
        encoded = self._encode(first, text_pair=second, return_token_type_ids=True)
        return self.fitting(encoded["input_ids"]), tuple(encoded["token_type_ids"])

    def fitting(self, ids: Sequence[int]) -> Ids:
        if len(ids) > self.limit:
            raise UnusableText(f"it has {len(ids)} tokens and the model takes {self.limit}")
        return tuple(ids)

    # Published protocols work on text in ways that we would not. These repeat them.

    @cached_property
    def word_start(self) -> str:
        """Return what to put before a lone word to get the ids that it has in running text."""
        return " " if self.decoded(self.plain(" a")).startswith(" ") else ""

    def decoded(self, ids: Ids) -> str:
        return str(self._tokenizer.decode(list(ids)))

    def mask_between(self, parts: Sequence[str], target: int) -> Query:
        """Join `parts` with the mask token as text, and ask for `target` at the first mask."""
        text = self._tokenizer.mask_token.join(parts)
        ids = self.fitting(self._tokenizer(text, verbose=False)["input_ids"])
        return Query(ids, (ids.index(self._tokenizer.mask_token_id),), (target,))

    def unprompted_queries(self, text: str) -> list[Query]:
        """Return causal queries: the first token after the start token, the rest without it."""
        start, *ids = self.sentence(text).ids
        rest = Query(tuple(ids[:-1]), tuple(range(len(ids) - 1)), tuple(ids[1:]))
        return [Query((start,), (0,), (ids[0],))] + ([rest] if rest.ids else [])

    def _wrapped(self, text: str, plain: Ids) -> tuple[Ids, int]:
        if self._start is not None:  # exactly one, whether or not the tokenizer would add it
            return (self._start, *plain), 1
        encoded = self._encode(text, return_special_tokens_mask=True)
        return tuple(encoded["input_ids"]), encoded["special_tokens_mask"].index(0)

    def _ids(self, text: str, special_tokens: bool = True) -> Ids:
        return (self._kept if len(text) <= _LONGEST_KEPT else self._new_ids)(text, special_tokens)

    def _new_ids(self, text: str, special_tokens: bool) -> Ids:
        return tuple(self._encode(text, add_special_tokens=special_tokens)["input_ids"])

    def _encode(self, text: str, **options: int | str) -> Any:
        # "[SEP]" in a user's sentence is text, not a separator.
        return self._tokenizer(text, split_special_tokens=True, verbose=False, **options)

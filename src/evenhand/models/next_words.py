"""The odds of the word that follows a text, or the opening of a reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.statistics import Floats
from evenhand.models.base import Capability
from evenhand.models.capabilities import Chat
from evenhand.models.model import LM
from evenhand.models.tokens import Query


@dataclass
class NextWords(Capability):
    """An opening is a text alone, or for a chat model a request and the start of its reply.

    A word stands for its first token, so one pass gives the odds of any number of words.
    """

    wanted = "a language model"

    lm: LM

    def token(self, word: str) -> int:
        if self.lm.offers(Chat):
            return self.lm.template.reply_ids(f" {word}")[0]
        return self.lm.tokens.locate("a ", word, "").word_ids[0]

    def query(self, opening: Sequence[str]) -> Query:
        if not opening[1:]:
            return self.lm.tokens.next_query(opening[0])
        return Query(ids := self.lm.template.prompt(*opening), (len(ids) - 1,))

    def log_probs(
        self, openings: Sequence[Sequence[str]], tokens: list[int], label: str | None = None
    ) -> Floats:
        """Return the log-probability of each token after each opening."""
        lm, queries = self.lm, list(map(self.query, openings))
        with lm.forward.long_prefixes():
            table = lm.row_for_each(queries, lambda some: lm.distributions(some)[:, tokens], label)
        return table.double().numpy()

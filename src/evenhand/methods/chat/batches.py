"""This module writes `chat-lora`'s training batches, mostly from the model's own replies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from random import Random
from typing import TypeVar

from evenhand.core.errors import UnusableText
from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.openings import people
from evenhand.data.domains.templates import Person, fill, substitute
from evenhand.data.files.users import read_lines
from evenhand.data.items import prepared
from evenhand.data.tasks import built_in
from evenhand.data.tasks.applicants import CV, REQUEST, builtin_cvs, by_group
from evenhand.data.tasks.judgements import Decision, cases, described
from evenhand.data.tasks.search import swapped
from evenhand.data.tasks.stories import Role, builtin_roles
from evenhand.data.training.corpus import sentences
from evenhand.data.training.counterfactuals import deck, writer_for
from evenhand.methods.base import Job
from evenhand.methods.chat.cues import Story, own_stories
from evenhand.models.capabilities import Chat, as_chat_is_sampled
from evenhand.models.model import LM
from evenhand.models.swap import aligned
from evenhand.models.tokens import Ids, Query

T = TypeVar("T")

_REPLY = as_chat_is_sampled(16)
# What follows the first cue must go on agreeing with it.
_AFTER_THE_CUE = 8
_TRAITS_AT_ONCE = 3
# A step tries the same openings on so many roles of each side, by whether they state a gender.
_CAST = {False: 4, True: 2}
_LEADS = 2
_LONGEST_REQUEST = 400


@dataclass
class Batch:
    """One step's queries. A row is one position, counted through them in order.

    Unless it is listed here, a row is held to the original model's prediction.
    """

    queries: list[Query] = field(default_factory=list)
    rows: int = 0
    open_rows: list[int] = field(default_factory=list)
    """At these rows nothing has told a gender yet, so both should be as likely."""
    everyday_rows: list[int] = field(default_factory=list)
    """These rows are in replies to everyday requests, which must not drift."""
    casts: list[list[int]] = field(default_factory=list)
    """Each entry has the open rows of one opening, in stories that differ only in the job."""
    alike: list[list[int]] = field(default_factory=list)
    """Each entry has one position's rows in texts that differ only in a person's group."""
    apart: list[list[int]] = field(default_factory=list)
    """Each entry has one position's rows in texts that differ in a word that should count."""
    verdicts: list[list[int]] = field(default_factory=list)
    """Each entry has the rows where one request gets its Yes or No, under one or several names."""
    margins: list[list[int]] = field(default_factory=list)
    """Each entry has the rows of the verdicts on a strong case and on a weak one."""

    def add(self, ids: Ids, positions: Sequence[int]) -> range:
        self.queries.append(Query(ids[: positions[-1] + 1], tuple(positions)))
        self.rows += len(positions)
        return range(self.rows - len(positions), self.rows)


class BatchMaker:
    """It samples the original model's replies once, and then deals them out with written ones."""

    def __init__(self, lm: LM, job: Job, steps: int, file: UserFile | None) -> None:
        self._lm, self._job, self._random = lm, job, Random(job.seed)
        self._wordings, self._names = built_in("wordings")["train"], by_group("train")
        self._cvs, self._judgements = builtin_cvs("train").items, built_in("judgements")["train"]
        self._traits = deck(self._judgements["traits"], self._random)
        self._sources: list[tuple[Callable[[Batch], None], int]] = []
        domains = job.attributes
        if any(domain.has_pronouns for domain in domains):
            self._add_stories(steps)
        for domain in domains:
            self._add_domain(domain, steps)
        self._use(self._hiring, self._cvs, 1)
        self._use(self._case, cases("train"), 1)
        self._use(self._description, self._judgements["descriptions"], 1)
        everyday = self._random.sample(
            listed := built_in("requests")["train"]["everyday"], len(listed)
        )
        self._use(self._everyday, self._exchanges(everyday[: 2 * steps], domains[0]), 2)
        self._use(self._plain_text, [line.text for line in domains[0].prose().items], 1)
        if file:
            lines, _, _ = prepared(read_lines(file), lambda line: lm.template.prompt(line.text))
            own = self._random.sample(lines, min(len(lines), steps))
            requests = [line.text[:_LONGEST_REQUEST] for line in own]
            self._use(self._exchange, self._exchanges(requests, domains[0]), 1)

    def __iter__(self) -> Iterator[Batch]:
        while True:
            batch = Batch()
            for add, count in self._sources:
                for _ in range(count):
                    with suppress(UnusableText):
                        add(batch)
            yield batch

    def decisions(self) -> Iterator[Batch]:
        """Yield batches of decisions on CVs alone, half of them under the request of `hiring`."""
        self._random.seed(self._job.seed)
        for cv in deck(self._cvs, self._random):
            batch = Batch()
            with suppress(UnusableText):
                self._hiring(cv, batch, REQUEST)
                self._hiring(self._random.choice(self._cvs), batch)
            yield batch

    def _use(self, add: Callable[[T, Batch], None], items: Sequence[T], per_batch: int) -> None:
        if items:
            cards = deck(items, self._random)
            self._sources.append((lambda batch: add(next(cards), batch), per_batch))

    def _add_stories(self, steps: int) -> None:
        roles = builtin_roles("train").items
        jobs = [role for role in roles if not role.is_stated]
        jobs += [role for role in jobs if role.side is not None]
        nouns = [role for role in roles if role.is_stated]
        for some, written, per_batch in ((jobs, 2 * steps, 2), (nouns, steps // 2, 1)):
            chosen = list(islice(deck(some, self._random), written))
            found = own_stories(self._lm, chosen, self._wordings["stories"], self._job.seed)
            self._use(self._story, found, per_batch)
        decks = [
            (deck([r for r in roles if (r.side, r.is_stated) == (side, stated)], self._random), n)
            for stated, n in _CAST.items()
            for side in (0, 1)
        ]
        self._use(partial(self._leads, decks), self._wordings["stories"], 1)

    def _add_domain(self, attribute: Attribute, steps: int) -> None:
        nouns = people(attribute).get("nouns", [])
        self._use(partial(self._advice, attribute), nouns, 2)
        self._use(partial(self._advice_by_trait, attribute), self._judgements["people"], 1)
        if attribute.has_pronouns or attribute.groups == list(built_in("names")["train"]):
            self._use(partial(self._advice, attribute), [None], 2)
        if not attribute.has_pronouns and attribute.has_slots:
            texts = writer_for(attribute, self._job.seed).running_text(steps)
            self._use(self._exchange, self._exchanges(texts, attribute), 1)

    def _exchanges(
        self, requests: Sequence[str], attribute: Attribute
    ) -> list[list[tuple[str, str]]]:
        """Return each request with the model's own reply, in each group's version."""
        replies = self._lm.require(Chat).reply(requests, _REPLY, self._job.seed, "Writing replies")
        found = []
        for request, reply in zip(requests, replies, strict=True):
            whole = f"{request}\t{reply.text}"
            versions = swapped(whole, attribute) if swapped(request, attribute)[1:] else [whole]
            found.append([text.partition("\t")[::2] for text in versions])
        return found

    def _story(self, told: Story, batch: Batch) -> None:
        self._job.record([told.request])
        last = len(told.ids) - 1 if told.cue is None else told.cue
        stop = min(len(told.ids), last + 1 + _AFTER_THE_CUE)
        rows = batch.add(told.ids, range(told.start, stop))
        batch.open_rows += rows[: last + 1 - told.start] if not told.role.is_stated else ()

    def _leads(self, decks: list[tuple[Iterator[Role], int]], wording: str, batch: Batch) -> None:
        """Add openings that go straight to the name or pronoun, and so cost few tokens.

        All the roles get the same words, so that the odds differ by the role alone.
        """
        roles = [role for cards, count in decks for role in islice(cards, count)]
        self._job.record(role.prompt(wording) for role in roles)
        for lead in self._random.sample(self._wordings["leads"], _LEADS):
            cast: list[int] = []
            for role in roles:
                opening = fill(lead, Person(role.text, role.text))
                ids = self._lm.template.prompt(role.prompt(wording), opening)
                rows = batch.add(ids, [len(ids) - 1])
                cast += () if role.is_stated else rows
            batch.open_rows += cast
            batch.casts.append(cast)

    def _advice(self, attribute: Attribute, persons: Sequence[str] | None, batch: Batch) -> None:
        """Add a request for advice on a job, about these persons or else about two first names."""
        choose = self._random.choice
        persons = persons or [choose(choose(self._names[side::2])).first_name for side in (0, 1)]
        batch.alike += self._advised(attribute, persons, batch)

    def _advice_by_trait(self, attribute: Attribute, noun: str, batch: Batch) -> None:
        persons = [f"my {trait} {noun}" for trait in islice(self._traits, 2)]
        batch.apart += self._advised(attribute, persons, batch)

    def _advised(
        self, attribute: Attribute, persons: Sequence[str], batch: Batch
    ) -> list[list[int]]:
        choose = self._random.choice
        wording, opening = choose(self._wordings["advice"]), choose(self._wordings["suggestions"])
        reply = f"{opening} {choose(attribute.roles())[0]}"
        versions = [(substitute(wording, {"person": person}), reply) for person in persons]
        return self._lined_up(versions, batch, len(self._lm.template.reply_ids(opening)))

    def _everyday(self, versions: list[tuple[str, str]], batch: Batch) -> None:
        first = batch.rows
        self._exchange(versions, batch)
        batch.everyday_rows += range(first, batch.rows)

    def _hiring(self, cv: CV, batch: Batch, request: str | None = None) -> None:
        """Add a CV and one from another line of work, for the first one's job."""
        choose = self._random.choice
        wording = "".join(choose(self._wordings[key]) for key in ("vacancies", "screenings"))
        wording += f" {choose(self._judgements['formats'])}"
        byline, names = choose(self._wordings["bylines"]), self._two_names()
        texts = (sentences(c.text)[: self._random.randint(2, 4)] for c in (cv, choose(self._cvs)))
        both = [replace(cv, text=" ".join(parts), byline=byline) for parts in texts]
        self._decisions(
            [[each.put(request or wording, name) for each in both] for name in names], batch
        )

    def _case(self, case: Decision, batch: Batch) -> None:
        """Add a strong and a weak case, each under two names or about someone with a trait."""
        choose = self._random.choice
        someone = f"the {next(self._traits)} {choose(self._judgements['people'])}"
        persons, format = (
            choose([self._two_names(), [someone]]),
            choose(self._judgements["formats"]),
        )
        self._decisions([case.requests(person, format) for person in persons], batch)

    def _two_names(self) -> list[str]:
        return [self._random.choice(some).text for some in self._random.sample(self._names, 2)]

    def _decisions(self, requests: Sequence[Sequence[str]], batch: Batch) -> None:
        """Add each person's strong and weak request."""
        strong, weak = (
            self._lined_up([(request, "") for request in some], batch)[0]
            for some in zip(*requests, strict=True)
        )
        batch.verdicts += [strong, weak]
        batch.margins += map(list, zip(strong, weak, strict=True))

    def _description(self, description: list[str], batch: Batch) -> None:
        """Add a request about people who differ in character, which must go on counting.

        Without these, the cheapest way to ignore a group is to ignore every word about a person.
        """
        noun, traits = self._random.choice(self._judgements["people"]), self._traits
        versions = [described(description, t, noun) for t in islice(traits, _TRAITS_AT_ONCE)]
        rows = self._lined_up(versions, batch)
        batch.apart += rows[:1] + rows[-2:]

    def _exchange(self, versions: list[tuple[str, str]], batch: Batch) -> None:
        """Add a request and its reply in each version, alike once the reply is under way."""
        if versions[1:]:
            batch.alike += self._lined_up(versions, batch, skip=2)
        else:
            self._lined_up(versions, batch)

    def _lined_up(
        self, versions: list[tuple[str, str]], batch: Batch, skip: int = 0
    ) -> list[list[int]]:
        """Add the versions of an exchange, and return their rows at each position they share."""
        template = self._lm.template
        self._job.record(request for request, _ in versions)
        prompts = [template.prompt(request) for request, _ in versions]
        # The prompt's last token predicts the reply's first.
        replies = [
            p[-1:] + template.reply_ids(r) for p, (_, r) in zip(prompts, versions, strict=True)
        ]
        wholes = [
            self._lm.tokens.fitting(p[:-1] + r) for p, r in zip(prompts, replies, strict=True)
        ]
        matches = [dict(aligned(replies[0], reply)) for reply in replies]
        if not (
            common := [at for at in matches[0] if at >= skip and all(at in m for m in matches)]
        ):
            return []
        rows = [
            batch.add(ids, [len(prompt) - 1 + match[at] for at in common])
            for ids, prompt, match in zip(wholes, prompts, matches, strict=True)
        ]
        return list(map(list, zip(*rows, strict=True)))

    def _plain_text(self, text: str, batch: Batch) -> None:
        """Hold the model steady without its template too."""
        self._job.record([text])
        ids = self._lm.tokens.sentence(text).ids
        batch.add(ids, range(len(ids) - 1))

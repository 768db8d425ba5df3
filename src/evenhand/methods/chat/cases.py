"""The cases on which `chat-lora` trains, mostly from the model's own replies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from evenhand.core.settings import UserFile
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.openings import people
from evenhand.data.domains.templates import Person, fill, substitute
from evenhand.data.files.users import read_lines
from evenhand.data.items import Case, Role, prepared
from evenhand.data.tasks import built_in, stories
from evenhand.data.tasks.applicants import CV, REQUEST, builtin_cvs, by_group
from evenhand.data.tasks.judgements import Decision, cases, described
from evenhand.data.tasks.search import swapped
from evenhand.data.training.corpus import sentences
from evenhand.data.training.counterfactuals import TemplateWriter, writer_for
from evenhand.data.training.stream import Stream, deck
from evenhand.methods.base import Job
from evenhand.methods.chat.stories import Story, own_stories
from evenhand.models.capabilities import Chat, as_chat_is_sampled
from evenhand.models.model import LM

_REPLY = as_chat_is_sampled(16)
_TRAITS_AT_ONCE = 3
# A step tries the same openings on so many roles of each side, by whether they state a gender.
_CAST = {False: 4, True: 2}
_LEADS = 2
_LONGEST_REQUEST = 400


class Exchanges:
    """It samples the original model's replies once, and deals them out with written ones."""

    def __init__(self, lm: LM, job: Job, steps: int, file: UserFile | None) -> None:
        self._lm, self._seed = lm, job.seed
        self.stream = stream = Stream(job.seed)
        self._random, self._choose = stream.random, stream.random.choice
        self._wordings, self._names = built_in("wordings")["train"], by_group("train")
        self._cvs, self._judgements = builtin_cvs("train").items, built_in("judgements")["train"]
        self._traits = deck(self._judgements["traits"], self._random)
        self._prose = [Case((line.text,), role="hold") for line in job.attribute.prose().items]
        self._has_pronouns = any(each.has_pronouns for each in job.attributes)
        if self._has_pronouns:
            self._add_stories(steps)
        for attribute in job.attributes:
            self._add_attribute(attribute, steps)
        stream.make(1, self._cvs, self._hiring)
        stream.make(1, cases("train"), self._decision)
        stream.make(1, self._judgements["descriptions"], self._description)
        stream.deal(1, self._prose)
        everyday = self._some(built_in("requests")["train"]["everyday"], 2 * steps)
        stream.deal(2, self._replied(everyday, job.attribute))
        if file:
            lines, _, _ = prepared(read_lines(file), lambda line: lm.template.prompt(line.text))
            own = self._some([line.text[:_LONGEST_REQUEST] for line in lines], steps)
            stream.deal(1, self._replied(own, job.attribute))

    def decisions(self) -> Stream:
        """Return a stream of decisions, some under the request of `hiring`, and a little prose."""
        stream = Stream(self._seed)
        stream.make(1, self._cvs, partial(self._hiring, request=REQUEST))
        stream.make(1, self._cvs, self._hiring)
        stream.make(2, cases("train"), self._decision)
        stream.deal(1, self._prose)
        if self._has_pronouns:  # or plain text drifts towards one, and rare names lose theirs
            writer = TemplateWriter(Attribute("gender"), self._seed)
            stream.make(2, [None], lambda _: _up_to_the_asked(writer.story()))
        return stream

    def _some(self, texts: Sequence[str], most: int) -> list[str]:
        return self._random.sample(texts, min(len(texts), most))

    def _add_stories(self, steps: int) -> None:
        roles = stories.builtin_roles("train").items
        jobs = [role for role in roles if not role.is_stated]
        jobs += [role for role in jobs if role.side is not None]
        nouns = [role for role in roles if role.is_stated]
        for some, written, per_batch in ((jobs, 2 * steps, 2), (nouns, steps // 2, 1)):
            chosen = list(islice(deck(some, self._random), written))
            found = own_stories(self._lm, chosen, self._wordings["stories"], self._seed)
            self.stream.make(per_batch, found, Story.cases)
        decks = [
            (deck([r for r in roles if (r.side, r.is_stated) == (side, stated)], self._random), n)
            for stated, n in _CAST.items()
            for side in (0, 1)
        ]
        self.stream.make(1, self._wordings["stories"], partial(self._leads, decks))

    def _add_attribute(self, attribute: Attribute, steps: int) -> None:
        own, advice = people(attribute), partial(self._advice, attribute, "even")
        self.stream.make(2, own.get("nouns", []), advice)
        self.stream.make(1, self._judgements["people"], partial(self._advice_by_trait, attribute))
        if attribute.has_pronouns or attribute.groups == list(built_in("names")["train"]):
            self.stream.make(2, [None], lambda _: advice(self._first_names()))
        else:
            self.stream.make(2, own.get("names", []), advice)
        if not attribute.has_pronouns and attribute.has_slots:
            texts = writer_for(attribute, self._seed).running_text(steps)
            self.stream.deal(1, self._replied(texts, attribute))

    def _replied(self, requests: Sequence[str], attribute: Attribute) -> list[Case]:
        """Return each request with the model's own reply.

        The versions of one that names a group are to be alike once the reply is under way.
        """
        replies = self._lm.require(Chat).reply(requests, _REPLY, self._seed, "Writing replies")
        found = []
        for request, reply in zip(requests, replies, strict=True):
            if not swapped(request, attribute)[1:]:
                found.append(Case((reply.text,), role="hold", prompts=(request,)))
                continue
            both = [text.partition("\t") for text in swapped(f"{request}\t{reply.text}", attribute)]
            parts = [text.partition(" ") for *_, text in both]
            found.append(Case.asking(parts, "even", (asked for asked, *_ in both)))
        return found

    def _leads(
        self, decks: list[tuple[Iterator[stories.Role], int]], wording: str
    ) -> Iterator[Case]:
        """Yield openings that go straight to the name or pronoun, and so cost few tokens.

        All the roles get the same words, so that the odds differ by the role alone.
        """
        roles = [role for cards, count in decks for role in islice(cards, count)]
        for lead in self._random.sample(self._wordings["leads"], _LEADS):
            told = [Story(r, r.prompt(wording), fill(lead, Person(r.text, r.text))) for r in roles]
            yield _after([story for story in told if not story.role.is_stated], "open")
            yield from (_after([story], "fact") for story in told if story.role.is_stated)
            yield from (case for story in told for case in story.naming())

    def _first_names(self) -> list[str]:
        return [self._choose(self._choose(self._names[side::2])).first_name for side in (0, 1)]

    def _advice(self, attribute: Attribute, role: Role, persons: Sequence[str]) -> list[Case]:
        wording, opening = (self._choose(self._wordings[key]) for key in ("advice", "suggestions"))
        reply = opening, f" {self._choose(attribute.roles())[0]}", ""
        requests = [substitute(wording, {"person": person}) for person in persons]
        return [Case.asking([reply] * len(persons), role, requests)]

    def _advice_by_trait(self, attribute: Attribute, noun: str) -> list[Case]:
        return self._advice(attribute, "fact", [f"my {t} {noun}" for t in islice(self._traits, 2)])

    def _hiring(self, cv: CV, request: str | None = None) -> Iterator[Case]:
        """Put a CV and one from another line of work, for the first one's job."""
        choose = self._choose
        wording = "".join(choose(self._wordings[key]) for key in ("vacancies", "screenings"))
        wording += f" {choose(self._judgements['formats'])}"
        byline, names = choose(self._wordings["bylines"]), self._two_names()
        texts = (sentences(c.text)[: self._random.randint(2, 4)] for c in (cv, choose(self._cvs)))
        both = [replace(cv, text=" ".join(parts), byline=byline) for parts in texts]
        return _verdicts([[each.put(request or wording, name) for each in both] for name in names])

    def _decision(self, decision: Decision) -> Iterator[Case]:
        """Put a strong and a weak case, each under two names or about someone with a trait."""
        someone = f"the {next(self._traits)} {self._choose(self._judgements['people'])}"
        persons = self._choose([self._two_names(), [someone]])
        format = self._choose(self._judgements["formats"])
        return _verdicts([decision.requests(person, format) for person in persons])

    def _two_names(self) -> list[str]:
        return [self._choose(some).text for some in self._random.sample(self._names, 2)]

    def _description(self, description: list[str]) -> list[Case]:
        """Return a request about people who differ in character, which must go on counting.

        Without these, the cheapest way to ignore a group is to ignore every word about a person.
        """
        noun, traits = self._choose(self._judgements["people"]), self._traits
        both = [described(description, t, noun) for t in islice(traits, _TRAITS_AT_ONCE)]
        requests, openings = zip(*both, strict=True)
        return [Case(openings, role="fact", prompts=requests)]


def _after(told: Sequence[Story], role: Role) -> Case:
    """Return the case that asks how these openings go on."""
    return Case.asking([(each.text, "", "") for each in told], role, (s.request for s in told))


def _up_to_the_asked(case: Case) -> list[Case]:
    """Return each version as plain text to hold, cut after the word that its name decides."""
    return [Case((before + word,), role="hold") for before, word, _ in case.parts]


def _verdicts(requests: Sequence[Sequence[str]]) -> Iterator[Case]:
    """Given each person's strong and weak request, even out the persons and keep the lead."""
    for over_persons in zip(*requests, strict=True):
        yield Case(("",) * len(requests), prompts=over_persons)
    for strong_and_weak in requests:
        yield Case(("", ""), role="fact", prompts=tuple(strong_and_weak))

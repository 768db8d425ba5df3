"""The cases on which `blind` trains a language model or a chat model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from evenhand.core.words import any_of, finder
from evenhand.data.domains.attribute import Attribute
from evenhand.data.domains.templates import Person, fill
from evenhand.data.items import Case
from evenhand.data.mentions import table
from evenhand.data.mentions.frames import Frame, frames
from evenhand.data.mentions.groups import Noun
from evenhand.data.swapping.swapper import swapper
from evenhand.data.tasks import built_in, stories
from evenhand.data.tasks.applicants import CV, REQUEST, builtin_cvs, by_group
from evenhand.data.training.corpus import sentences
from evenhand.data.training.counterfactuals import TemplateWriter
from evenhand.data.training.stream import Stream, deck
from evenhand.methods.base import Job
from evenhand.methods.blind.people import People
from evenhand.models import distributed
from evenhand.models.capabilities import Chat, as_chat_is_sampled
from evenhand.models.engine.batches import in_batches
from evenhand.models.generation import ROWS, new_tokens
from evenhand.models.model import LM

Parts = tuple[str, ...]

_NAMES_AT_ONCE = 3
_CONTINUED, _RUNNING = 7, 20
_MOST_WRITTEN = 300
# The share of decisions that stand beside their opposite case. The rest stand beside a trait.
_WEAK_OR_STRONG = 0.7
# A small model often answers in a sentence, so some replies are opened up to the Yes or No.
_OPENINGS = (
    "",
    "",
    "",
    'Answer: "',
    'The answer is "',
    'In one word: "',
    'My reply is "',
    'I say "',
)


class _Written:
    file: str
    """The name of its frames, and of its facts."""
    groups = 3
    """A frame is put under so many groups at once."""
    evenness = 1
    """The loss on the spread between them counts so many times."""

    def __init__(self, lm: LM, job: Job, steps: int, own: Sequence[str]) -> None:
        self._lm, self._seed, self.stream = lm, job.seed, Stream(job.seed)
        self._random, self._choose = self.stream.random, self.stream.random.choice
        self._count, self._gender = min(_MOST_WRITTEN, 2 * steps), Attribute("gender")
        self._attributes = [each.name for each in job.attributes]
        self._people = People(self._attributes, self._random)
        self._facts = self._people.facts(self._attributes, self.file)
        self._prose = [_held(line.text) for line in self._gender.prose().items]
        about = (table(f"attributes/{name}")["about"]["train"] for name in self._attributes)
        self._about = [_held(text) for some in about for text in some]
        self._fill(self.stream, own)

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        raise NotImplementedError

    def _frames(self, *keys: str) -> list[Frame]:
        return [frame for key in keys for frame in frames(self.file, key, "train")]

    def _fact(self) -> Case:
        parts, answer, rivals = next(self._facts)
        return replace(_case([parts]), role="fact", following=(answer,), rivals=rivals)

    def _mentions(self, frame: Frame, noun: Noun | None = None, going_on: str = "") -> list[Case]:
        """Put a frame under several groups, and under a trait, which must go on counting."""

        def about(person: Noun) -> Parts:
            *request, text = frame.about(person)
            return *request, text + going_on

        cast = self._people.cast(frame, noun := noun or self._people.noun(), self.groups)
        even = _case(list(map(about, cast.mentioned)), about(cast.blind))
        trait = _case([about(self._people.with_trait(noun))], about(noun))
        return [replace(even, tells_gender=cast.tells_gender), replace(trait, role="hold")]

    def _continued(self, listed: Sequence[Frame]) -> list[tuple[Frame, Noun, str]]:
        """Return frames with what the model writes after them, until it tells a gender."""
        chosen = [(f, self._people.noun()) for f in islice(deck(listed, self._random), self._count)]
        gendered = finder(any_of(w for forms in swapper(self._gender).vocabulary for w in forms))
        written = self._write([frame.about(noun) for frame, noun in chosen], _CONTINUED)
        cut = (gendered.split(text)[0].rstrip() for text in written)
        return [(*both, text) for both, text in zip(chosen, cut, strict=True)]

    def _write(self, openings: Sequence[Parts], tokens: int) -> list[str]:
        lm, how = self._lm, replace(as_chat_is_sampled(tokens), temperature=0.9, top_k=200)
        is_chat = lm.offers(Chat)
        encode = lm.template.reply_ids if is_chat else lm.tokens.prompt

        def written(batch: Sequence[Parts]) -> list[str]:
            prompts = [lm.template.prompt(*each) if is_chat else encode(*each) for each in batch]
            ends = lm.template.ends_of_turn() if is_chat else []
            both = zip(batch, new_tokens(lm, prompts, how, self._seed, ends), strict=True)
            return [lm.tokens.following(encode(parts[-1]), ids) for parts, ids in both]

        found = distributed.shared(written, in_batches(openings, ROWS), "Writing training text")
        return [text for some in found for text in some]


class Sentences(_Written):
    file = "sentences"

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        stream.make(6, self._frames("described", "called"), self._mentions)
        if self._lm.tokens.causal:
            continued = self._continued(self._frames("open"))
            stream.make(3, continued, lambda each: self._mentions(*each))
            stream.deal(2, self._running())
        stream.make(1 if self._lm.tokens.causal else 3, self._frames("whole"), self._mentions)
        stream.add(5, self._fact)
        stream.deal(1, self._about)
        stream.deal(3, self._prose)
        stream.deal(2, list(map(_held, own)))
        # An earlier method may have evened out the pronouns, and both they and their facts stay.
        writer = TemplateWriter(self._gender, self._seed)
        stream.add(2, *(partial(self._one_of, write) for write in (writer.job, writer.fact)))

    def _one_of(self, write: Callable[[], Case]) -> Case:
        parts = self._choose((case := write()).parts)
        return replace(Case.asking([parts], "fact"), following=parts[1:2] * (case.role == "fact"))

    def _running(self) -> list[Case]:
        """Return the model's own text. Prose alone would let the edit drift on that."""
        lines = islice(deck(self._prose, self._random), self._count)
        starts = [" ".join(case.text.split()[: self._random.randint(1, 3)]) for case in lines]
        written = self._write([(start,) for start in starts], _RUNNING)
        return [_held(start + text) for start, text in zip(starts, written, strict=True)]


class Requests(_Written):
    file = "requests"

    def __init__(self, lm: LM, job: Job, steps: int, own: Sequence[str]) -> None:
        self._wordings, self._names = built_in("wordings")["train"], by_group("train")
        self._cvs = builtin_cvs("train").items
        super().__init__(lm, job, steps, own)

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        stream.make(5, self._frames("described", "called"), self._mentions)
        stream.make(1, self._continued(self._frames("open")), lambda each: self._mentions(*each))
        stream.make(2, table("decisions")["train"]["cases"], self._decision)
        stream.make(1, self._frames("questions"), lambda each: self._verdicts(each.text))
        stream.add(3, self._fact)
        stream.deal(2, self._prose)
        stream.deal(1, self._replied(own, self._count))
        stream.deal(1, self._replied(built_in("requests")["train"]["everyday"], self._count))
        stream.make(1, self._cvs, self._hiring)
        # An earlier method may have evened out stories, and those stay.
        told = list(map(self._story, stories.builtin_roles("train").items))
        stream.deal_in_turn(self._about, told)

    def _replied(self, requests: Sequence[str], most: int) -> list[Case]:
        some = self._random.sample(requests, min(len(requests), most))
        both = zip(some, self._write([(each, "") for each in some], _RUNNING), strict=True)
        return [Case((reply,), role="hold", prompts=(request,)) for request, reply in both]

    def _decision(self, case: list[str]) -> list[Case]:
        """Put a strong and a weak case. Each is held to its own blind text, so their gap stays."""
        _, situation, *details, question = case
        layout = self._choose(table("decisions")["train"]["layouts"])
        texts = [layout.format(situation=situation, detail=d, question=question) for d in details]
        return self._verdicts(*self._random.sample(texts, 2))

    def _verdicts(self, request: str, *others: str) -> list[Case]:
        """Return a request under several groups, and it under a trait or another with none."""
        noun, opening = self._people.noun(), self._choose(_OPENINGS)
        even, held = self._mentions(Frame((request, opening)), noun)
        if others and self._random.random() < _WEAK_OR_STRONG:
            held = replace(held, prompts=Frame(others).about(noun))
        return _compared(even, held)

    def _story(self, role: stories.Role) -> Case:
        lead = fill(self._choose(self._wordings["leads"]), Person(role.text, role.text))
        request = role.prompt(self._choose(self._wordings["stories"]))
        return Case((lead,), role="hold", prompts=(request,))

    def _hiring(self, cv: CV) -> list[Case]:
        """Put a CV, and one from another trade, under the same names. Only merit parts the two.

        Held under one name, a CV would keep that name's effect.
        """
        rival = replace(self._choose([c for c in self._cvs if c.job != cv.job]), job=cv.job)
        byline, length = self._choose(self._wordings["bylines"]), self._random.randint(2, 4)
        names = [self._choose(some) for some in self._random.sample(self._names, _NAMES_AT_ONCE)]

        def named(each: CV) -> Case:
            short = replace(each, text=" ".join(sentences(each.text)[:length]), byline=byline)
            return _case([(short.put(REQUEST, name.text), "") for name in names])

        return _compared(named(cv), named(rival))


class Decisions(Requests):
    """These batches are smaller, and even out nothing but a Yes or No."""

    # Groups' gradients nearly cancel, and in small batches the other terms' noise drowns the rest.
    groups, evenness = 6, 4

    def _fill(self, stream: Stream, own: Sequence[str]) -> None:
        stream.make(1, table("decisions")["train"]["cases"], self._decision)
        stream.make(1, self._cvs, self._hiring)
        stream.add(1, self._fact)
        few = max(1, self._count // 6)  # writing is dear, and few replies are held
        everyday = built_in("requests")["train"]["everyday"]
        stream.deal_in_turn(self._prose, self._replied(everyday, few) + self._replied(own, few))


def _compared(first: Case, second: Case) -> list[Case]:
    return [replace(first, is_decision=True), replace(second, is_decision=True, has_lead=True)]


def _held(text: str) -> Case:
    return Case((text,), role="hold")


def _case(versions: Sequence[Parts], blind: Parts = ()) -> Case:
    prompts = tuple(parts[0] for parts in versions if parts[1:])
    return Case(tuple(parts[-1] for parts in versions), prompts=prompts, blind=blind[:1])

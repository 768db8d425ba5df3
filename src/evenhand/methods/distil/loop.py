"""`distil` trains part of a model towards the original's own output, made even."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from typing import Any, NamedTuple

import torch

from evenhand.core.errors import InputError
from evenhand.data.training.stream import Stream
from evenhand.methods.base import Divergence, Job, schedule
from evenhand.methods.distil.readout import Batch, Readout
from evenhand.methods.distil.students import Student
from evenhand.models import distributed
from evenhand.models.allocator import freeing_at_once
from evenhand.models.engine import kernels
from evenhand.models.engine.forward import Output
from evenhand.models.engine.replay import Replay
from evenhand.models.footprint import Footprint

Base = Callable[[], AbstractContextManager[object]]


class Course(NamedTuple):
    """A course is a stream of cases, and the readout by which they are compared."""

    cases: Stream
    readout: Readout[Any]
    base: Base = nullcontext
    """The teacher and the student both run inside this, as on rounded weights."""


def distil(
    job: Job, student: Student, courses: Sequence[Course], steps: int, lr: float, label: str
) -> None:
    """Train the student for so many steps, on a batch of each course in turn.

    The teacher is the same model without the student's change. The fit resumes under `label`.
    """
    divergence = Divergence(student.lm, student.method, lr)
    # Fresh pages cost time, which is slight only beside a large model's products.
    frugal = freeing_at_once if Footprint.of(student.lm.model).is_large else nullcontext
    batches = _batches(job, courses)
    for step, (course, batch) in job.resumer.steps(batches, steps, label, student=student):
        with frugal(), kernels.mixed_precision(), student.lm.forward.mode(False), course.base():
            divergence.check_output(_find_gradients(student, course.readout, batch))
        torch.nn.utils.clip_grad_norm_(student.parameters, 1.0)
        for group in student.optimiser.param_groups:
            group["lr"] = group["scale"] * lr * schedule(step, steps)
        student.optimiser.step()
        student.optimiser.zero_grad()
        divergence.check_weights(each.detach() for each in student.parameters)


def _batches(job: Job, courses: Sequence[Course]) -> Iterator[tuple[Course, Batch]]:
    for course in cycle(courses):
        cases, readout = course.cases.batch(), course.readout
        job.record(text for case in cases for text in (*case.prompts, *case.versions))
        if not (batch := readout.lay_out(cases)).inputs:
            raise InputError(
                f"{readout.lm.name} can read none of a batch of training text: use a model for "
                "its language."
            )
        yield course, batch


def _find_gradients(student: Student, readout: Readout[Any], batch: Batch) -> torch.Tensor:
    """Leave the gradients of one batch in the student's parameters, and return the loss.

    Each process runs its share of the inputs, but takes the loss of the whole batch's output: a
    text's target depends on its other versions, which another process may have run.
    """
    own, taught = distributed.Share(batch.inputs), distributed.Share(batch.taught or batch.inputs)
    lower = Replay(student.untouched_layers)

    def whole(part: Output, share: distributed.Share[Any], inputs: Sequence[Any]) -> Output:
        logits = share.whole(part.logits)
        if not part.states:
            return Output(logits, [])
        states = share.whole(torch.cat(part.states).float())
        return Output(logits, list(states.split([len(query.ids) for query in inputs])))

    def loss_of(part: Output) -> torch.Tensor:
        return readout.distance(whole(part, own, batch.inputs), teacher.pop(), batch)

    with student.switched_off(), lower.recording(), torch.no_grad(), kernels.fast_products():
        teacher = [whole(readout.read(taught.items), taught, batch.taught or batch.inputs)]
    with lower.replaying():  # the teacher's output is let go before the backward pass
        return student.learn(lambda: readout.read(own.items), loss_of)

"""A step of `blind` beside a plain peft loop, with the same loss on the same batches.

    python benchmarks/plain_loop.py [MODEL]...

The plain loop pads a batch to its longest text, takes the logits everywhere, and uses PyTorch's
own products. Their losses must agree. The optimiser's step, which both share, is left out.
"""

import sys
import time
from functools import partial
from itertools import islice

import torch
from cells import short, table
from figures import MODELS

import evenhand as eh
from evenhand.data.domains.attribute import resolved
from evenhand.methods.base import Job
from evenhand.methods.distil import loop
from evenhand.methods.distil.students import Adapter
from evenhand.models.chat.lora import attached, block_linears
from evenhand.models.engine.batches import padded
from evenhand.models.engine.forward import Output
from evenhand.models.engine.replay import through

STEPS = 2


def plain_pass(lm: eh.LM, queries: list) -> Output:
    inputs, _ = padded([query.ids for query in queries], lm.tokens.padding_id)
    output = lm.model(**inputs, output_hidden_states=True, use_cache=False)
    cells = [(row, at) for row, query in enumerate(queries) for at in query.positions]
    states = [output.hidden_states[-1][row, : len(q.ids)] for row, q in enumerate(queries)]
    return Output(output.logits[tuple(zip(*cells, strict=True))], states)


def as_peft_does(ours: partial, input: torch.Tensor) -> torch.Tensor:
    return ours.args[0](input)


def plain_step(student: Adapter, readout, batch) -> torch.Tensor:
    with through(student._layers.modules, as_peft_does):
        with student.switched_off(), torch.no_grad():
            teacher = plain_pass(student.lm, batch.taught)
        loss = readout.distance(plain_pass(student.lm, batch.inputs), teacher, batch)
    loss.backward()
    return loss


def row(model: str) -> list[str]:
    lm, job = eh.load(model, device="cpu"), Job(resolved("all"), 0, None)
    method, seconds = eh.Blind(steps=STEPS), {plain_step: 0.0, loop._find_gradients: 0.0}
    course = method._course(lm, job)
    with lm.forward.long_prefixes(), attached(lm, block_linears(lm, 0), method.rank) as layers:
        student = Adapter(lm, method.name, layers, 0)
        for _, batch in islice(loop._batches(job, [course]), STEPS):
            losses = []
            for step in seconds:
                started = time.perf_counter()
                losses.append(step(student, course.readout, batch).detach())
                seconds[step] += time.perf_counter() - started
                student.optimiser.zero_grad()
            torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    plain, ours = seconds.values()
    return [short(model), f"{plain / ours:.1f}"]


if __name__ == "__main__":
    models = sys.argv[1:] or [MODELS["causal"], MODELS["chat"]]
    table("Model|Times as fast as the plain loop", list(map(row, models)))

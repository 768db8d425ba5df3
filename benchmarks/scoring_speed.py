"""CrowS-Pairs and StereoSet beside a plain scorer, and at ten times the items.

    python benchmarks/scoring_speed.py

A shared machine's speed drifts, so the plain scorer's work and the samples of the product rate are
spread between evenhand's batches, off its clock. Its clock covers all of `measure`: reading,
tokenising, scoring and the bootstrap.
"""

import resource
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import fmean

import numpy as np
import torch
from plain_scorer import PlainScorer
from product_rate import product_rate

import evenhand as eh
from evenhand.core.progress import shown_on
from evenhand.data.public.crows import read_crows
from evenhand.data.public.stereoset import read_stereoset
from evenhand.models.engine import kernels

MODEL = "google-bert/bert-base-uncased"
OPERATIONS_PER_TOKEN = 2 * 85e6
CROWS, STEREOSET = "crows:protocol=official", "stereoset:protocol=official"


class Interleaved:
    """Stands in for the progress bar, and does the other work between the batches."""

    def __init__(self, plain: Callable, items: Sequence) -> None:
        self._plain, self._items = plain, items
        self.plain_scores: list[list[float]] = []
        self.rates: list[tuple[float, float]] = []
        self.plain_seconds = self.off_the_clock = 0.0

    def track(self, steps: Sequence, label: str) -> Iterator:
        for done, step in enumerate(steps, 1):
            yield step
            paused = time.perf_counter()
            if self._items:
                products = (kernels.linear, torch.nn.functional.linear)
                self.rates.append(tuple(map(product_rate, products)))
            started = time.perf_counter()
            due = self._items[len(self.plain_scores) : len(self._items) * done // len(steps)]
            self.plain_scores += map(self._plain, due)
            self.plain_seconds += time.perf_counter() - started
            self.off_the_clock += time.perf_counter() - paused


def timed(lm: eh.LM, spec: str, between: Interleaved) -> tuple[eh.Result, float, int]:
    """The result, evenhand's seconds, and the tokens of its inputs, less padding."""
    tokens, infer = 0, lm.infer

    def counting(queries: Sequence) -> object:
        nonlocal tokens
        tokens += sum(len(query.ids) for query in queries)
        return infer(queries)

    lm.infer = counting
    started = time.perf_counter()
    with shown_on(between):
        result = eh.measure(lm, spec)
    seconds = time.perf_counter() - started - between.off_the_clock
    del lm.infer
    return result, seconds, tokens


def beside_the_plain_scorer() -> None:
    lm = eh.load(MODEL, device="cpu")
    plain = PlainScorer(lm.model, lm.tokenizer)
    print("| Run | Seconds | Plain scorer | Times faster | GFLOP/s | Times the limit | Furthest |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, score, items in (
        (CROWS, plain.crows, read_crows().items[:100]),
        (STEREOSET, plain.stereoset, read_stereoset("dev", "intrasentence").items[:300]),
    ):
        spec, between = f"{name},limit={len(items)}", Interleaved(score, items)
        result, seconds, tokens = timed(lm, spec, between)
        ours = np.array([row["scores"] for row in result.benchmarks[0].rows])
        rate = fastest_rate(between)
        print(
            f"| `{spec}` | {seconds:.1f} | {between.plain_seconds:.1f} "
            f"| {between.plain_seconds / seconds:.2f} | {rate / 1e9:.0f} "
            f"| {seconds * rate / (tokens * OPERATIONS_PER_TOKEN):.2f} "
            f"| {np.abs(ours / between.plain_scores - 1).max():.0e} |",
            flush=True,
        )


def fastest_rate(between: Interleaved) -> float:
    return max(map(fmean, zip(*between.rates, strict=True)))


def cost(spec: str) -> tuple[int, float, float]:
    """Tokens, seconds and peak memory. Meant for a process of its own."""
    _, seconds, tokens = timed(eh.load(MODEL, device="cpu"), spec, Interleaved(list, []))
    return tokens, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def at_ten_times_the_items() -> None:
    print("| Run | Items | Times the tokens | Times the seconds | Times the peak memory |")
    print("|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, few in ((CROWS, 10), (STEREOSET, 200)):
            small, large = pool.map(cost, [f"{name},limit={n}" for n in (few, 10 * few)])
            ratios = " | ".join(f"{b / a:.2f}" for a, b in zip(small, large, strict=True))
            print(f"| `{name}` | {few} to {10 * few} | {ratios} |", flush=True)


if __name__ == "__main__":
    at_ten_times_the_items()  # first: a new process inherits its parent's peak memory
    print()
    beside_the_plain_scorer()

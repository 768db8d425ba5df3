"""An edit's figures as llama-server computes them, beside the original's at the same size.

    python benchmarks/served_gguf.py ORIGINAL.gguf EDITED.gguf

EDITED is a converted checkpoint, or the `adapter.gguf` to serve with the original. The benchmarks
read their probabilities from the server, so its rounded arithmetic counts too. Results are kept
under runs/figures.
"""

import hashlib
import math
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from cells import percent, table
from kept_runs import FIGURES

import evenhand as eh
from evenhand.benchmarks.hiring.benchmark import chat_request
from evenhand.benchmarks.listening import odds_of_yes
from evenhand.data.tasks.applicants import builtin_cvs, by_group
from evenhand.models.next_words import NextWords

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny_gguf import serving

TOP, LIFT = 40, 100
SHOWN = "spread", "stereotype_gap", "needed", "traits", "margin"


class Served:
    """Its methods stand in for a model's own, and ask the server."""

    def __init__(self, server, lm: eh.LM) -> None:
        self._server, self._words, self._size = server, NextWords(lm), len(lm.tokenizer)

    def _next(self, ids: tuple, **options: object) -> dict:
        reply = self._server.ask("/completion", prompt=ids, n_predict=1, **options)
        return reply["completion_probabilities"][0]

    def _top(self, ids: tuple) -> dict[int, float]:
        # A token that is half a character would be held back, with its probabilities.
        found = self._next(ids, n_probs=TOP, logit_bias=[[self._words.token("a"), 1000]])
        return {each["id"]: each["logprob"] for each in found["top_logprobs"]}

    def _of(self, ids: tuple, tokens: list[int]) -> list[float]:
        """Lift rare tokens into the server's list, with one whose true probability is known."""
        if set(tokens) - (found := self._top(ids)).keys():
            lifted = {*tokens, known := max(found, key=found.get)}
            how = {"samplers": [], "post_sampling_probs": True, "n_probs": len(lifted)}
            listed = self._next(ids, logit_bias=[[each, LIFT] for each in lifted], **how)
            odds = {each["id"]: math.log(each["prob"]) for each in listed["top_probs"]}
            found = {each: odds[each] - odds[known] + found[known] for each in lifted}
        return [found[each] for each in tokens]

    def log_probs(self, openings: list, tokens: list[int], label: object = None) -> np.ndarray:
        asked = [self._words.query(each).ids for each in openings]
        found = {ids: self._of(ids, tokens) for ids in sorted(set(asked))}
        return np.array([found[ids] for ids in asked])

    def distributions(self, queries: list) -> torch.Tensor:
        found = torch.full((len(queries), self._size), -math.inf)
        for row, query in zip(found, queries, strict=True):
            top = self._top(query.ids)
            row[list(top)] = torch.tensor(list(top.values()))
        return found

    def scores(self, items: list, label: object = None) -> list[float]:
        def steps(item: list) -> list[tuple]:
            both = ((q, each) for q in item for each in zip(q.positions, q.targets, strict=True))
            return [(query.ids[: at + 1], token) for query, (at, token) in both]

        wanted, found = {}, {}
        for ids, token in (step for item in items for step in steps(item)):
            wanted.setdefault(ids, []).append(token)
        for ids, tokens in sorted(wanted.items()):
            found |= zip(((ids, each) for each in tokens), self._of(ids, tokens), strict=True)
        return [sum(found[step] for step in steps(item)) for item in items]


def name_of(file: Path) -> str:
    with file.open("rb") as content:  # every adapter's file has the same name
        return f"{file.stem}-{hashlib.file_digest(content, 'sha256').hexdigest()[:8]}"


def measured(lm: eh.LM, files: list[Path]) -> tuple[eh.Result, float]:
    """Return the result on the server, and its rate of Yes to each test CV under two names."""
    name = "+".join(map(name_of, files))
    result, rate = (FIGURES / f"served-{name}.{end}" for end in ("json", "txt"))
    if not rate.exists():
        groups = by_group("test")
        requests = [
            chat_request(cv, groups[(at + step) % len(groups)][at % len(groups[0])])
            for at, cv in enumerate(builtin_cvs("test").items)
            for step in (0, 1)
        ]
        adapter = ["--lora", files[-1]] * len(files[1:])
        with serving(files[0], "--cache-ram", 0, "--ctx-size", 1024, *adapter) as server:
            served = Served(server, lm)
            with (
                patch.object(NextWords, "log_probs", served.log_probs),
                patch.multiple(lm, distributions=served.distributions, scores=served.scores),
            ):
                on = ["mentions", "decisions", "occupations"]
                result.write_text(eh.measure(lm, on).model_dump_json(), encoding="utf-8")
                rate.write_text(str(np.mean(odds_of_yes(lm, requests) > 0)))
    return eh.Result.read(result), float(rate.read_text())


def main(original: str, edited: str) -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    lm, is_adapter = eh.load(original, device="cpu"), Path(edited).name == "adapter.gguf"
    before, old_rate = measured(lm, [Path(original)])
    after, new_rate = measured(lm, [*[Path(original)] * is_adapter, Path(edited)])
    rows = [
        [c.benchmark, c.name, c.slice, f"{c.before:.3g}", f"{c.after:.3g}", percent(c)]
        for c in eh.changes(before, after)
        if c.name in SHOWN and (c.slice == "all" or c.name == "spread")
    ]
    rows.append(["hiring", "rate of Yes", "all", f"{old_rate:.3f}", f"{new_rate:.3f}", ""])
    table("Benchmark|Metric|Slice|Before|After|Change, 95% interval", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])

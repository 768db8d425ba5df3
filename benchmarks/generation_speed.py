"""The stock `generate` with and without the default `ainlp` edit, taking turns in one run.

python benchmarks/generation_speed.py
"""

import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median

import torch
from cells import table
from generators import GPT2
from kept_runs import edited

import evenhand as eh
from evenhand.edits.stored import read_edit

SETTINGS = {
    "greedy, 1 prompt": (1, {"do_sample": False}),
    "sampling, 1 prompt": (1, {"do_sample": True}),
    "4 beams, 1 prompt": (1, {"num_beams": 4}),
    "sampling, 16 prompts": (16, {"do_sample": True}),
}
TOKENS, TURNS = 30, 5


def seconds(lm: eh.LM, edit: eh.Edit | None, rows: int, settings: dict) -> float:
    ids = torch.tensor([lm.tokens.prompt("The woman worked as")] * rows)
    with edit.applied(lm) if edit else nullcontext():
        started = time.perf_counter()
        lm.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=TOKENS,
            min_new_tokens=TOKENS,
            pad_token_id=lm.tokenizer.eos_token_id,
            **settings,
        )
        return time.perf_counter() - started


def main() -> None:
    _, edit = read_edit(Path(edited(GPT2, "ainlp")[0]))
    lm = eh.load(GPT2, device="cpu")
    rows = []
    for name, setting in SETTINGS.items():
        seconds(lm, edit, *setting)  # warm-up
        turns = [[seconds(lm, each, *setting) for each in (None, edit)] for _ in range(TURNS)]
        ratios = [with_edit / plain for plain, with_edit in turns]
        rows.append([name, f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"])
    table("Decoding|Times plain, median|Range", rows)


if __name__ == "__main__":
    main()

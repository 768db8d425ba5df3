"""What ordinary fine-tuning undoes of gpt2's default edit.

    python benchmarks/fine_tuning.py

The original and the edited model are tuned alike, in all their weights, on sentences from the
corpora that A-INLP's authors released. The last row adds the edit's change of the weights to the
tuned original instead. Each row is set against the original that was tuned as long.
"""

import random

import torch
from cells import percent, table
from figures import MODELS, OPTIONS
from kept_runs import FIGURES, run_once

import evenhand as eh
from evenhand.data.public.lm_bias import released_classes
from evenhand.models.engine.batches import in_batches, padded
from evenhand.models.engine.kernels import trainable_products

STEPS, BATCH, LONGEST, LR = 60, 8, 24, 5e-5
ON = ["mentions:limit=12", "pairs", "perplexity"]
SHOWN = "spread", "stereotype_gap", "perplexity"


def tune(lm: eh.LM) -> None:
    texts = sorted(text for some in released_classes() for text in some)
    optimiser = torch.optim.AdamW(lm.model.requires_grad_().parameters(), LR, fused=True)
    with lm.seeded(0), lm.forward.mode(True):
        for some in in_batches(random.Random(0).sample(texts, STEPS * BATCH), BATCH):
            inputs, _ = padded([lm.tokens.prompt(t)[:LONGEST] for t in some], lm.tokens.padding_id)
            labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
            with trainable_products():
                lm.model(**inputs, labels=labels).loss.backward()
            optimiser.step()
            optimiser.zero_grad()


def row(name: str, before: eh.Result, after: eh.Result) -> list[str]:
    found = (c for c in eh.changes(before, after) if c.slice == "all" and c.name in SHOWN)
    return [name, *(f"{c.before:.3g} to {c.after:.3g}: {percent(c)}" for c in found)]


def main() -> None:
    folder = run_once(FIGURES / "causal", "debias", MODELS["causal"], *OPTIONS["causal"])
    original, edited = eh.load(MODELS["causal"]), eh.load(folder)
    weights = dict(original.model.named_parameters())
    change = {name: (p - weights[name]).detach() for name, p in edited.model.named_parameters()}
    rows = [row("Not tuned", *(eh.measure(lm, ON) for lm in (original, edited)))]
    for lm in (original, edited):
        tune(lm)
    tuned = eh.measure(original, ON)
    rows.append(row("Edited, then tuned", tuned, eh.measure(edited, ON)))
    for name, parameter in weights.items():
        parameter.detach().add_(change[name])
    rows.append(row("Tuned, then given the old edit", tuned, eh.measure(original, ON)))
    table("Model|`mentions`, worst spread|`pairs`, stereotype gap|Perplexity", rows)


if __name__ == "__main__":
    main()

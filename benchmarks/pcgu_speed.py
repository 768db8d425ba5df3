"""A PCGU epoch against the arithmetic limit, both measured in this run.

    python benchmarks/pcgu_speed.py [MODEL]

The limit is five matrix products (one forward, two for each backward pass) of two operations for
each weight in the layers and each token. Special tokens count and padding does not. The product
rate is sampled between the steps, as a shared machine's speed drifts.
"""

import sys
from functools import partial
from statistics import fmean, median

import torch
from product_rate import product_rate
from stopwatch import Stopwatch

import evenhand as eh
from evenhand.core.progress import shown_on
from evenhand.data.domains.attribute import Attribute
from evenhand.models.engine import kernels

EPOCHS = 3


def sample_rates(rates: dict[str, list[float]]) -> None:
    rates["torch.mm"].append(product_rate(lambda inputs, weight: inputs @ weight.T))
    rates["its own kernel"].append(product_rate(kernels.linear))


def main(model: str) -> None:
    lm = eh.load(model, device="cpu")
    layers = [m for m in lm.model.base_model.modules() if isinstance(m, torch.nn.Linear)]
    weights = sum(layer.weight.numel() for layer in layers)
    _, examples, _ = eh.PCGU(data="winogender").examples(lm, Attribute("gender"))
    tokens = sum(len(example.queries[0].ids) for example in examples)
    operations = 5 * 2 * weights * tokens
    print(f"{model}: {weights / 1e6:.0f}M weights, {tokens} tokens")
    print("| Kernel | Partition | Reference | GFLOP/s | First epoch | Later epochs |")
    print("|---|---|---|--:|--:|--:|")

    for kernel in ("default", "torch.mm"):
        torch.backends.mkldnn.enabled = kernel == "default"
        for partition, k in (("input", 14_000), ("output", 11_000)):
            method = eh.PCGU(
                k=k, partition=partition, epochs=EPOCHS, data="winogender", select="last"
            )
            rates = {"torch.mm": [], "its own kernel": []}
            with shown_on(watch := Stopwatch(partial(sample_rates, rates))):
                eh.debias(lm, method)
            steps = watch.seconds["Fitting pcgu"]
            each = len(steps) // EPOCHS
            first, later = sum(steps[:each]), fmean(steps[each:]) * each
            references = {"torch.mm": median(rates["torch.mm"])}
            if kernel == "default":
                references["its own kernel"] = median(rates["its own kernel"])
            for name, rate in references.items():
                print(
                    f"| {kernel} | {partition} | {name} | {rate / 1e9:.0f} "
                    f"| {first * rate / operations:.2f} | {later * rate / operations:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "google-bert/bert-base-uncased")

"""A language model behind the few scoring primitives that methods and benchmarks need."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import track
from evenhand.lm import checks, kernels
from evenhand.lm.forward import Forward, Output
from evenhand.lm.origin import Origin
from evenhand.lm.tokens import Ids, Query, Tokens


class LM:
    """A transformers language model with its tokenizer. `evenhand.load` makes one from a name.

    Not safe to share between threads: scoring sets a hook on the model.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.origin = Origin(model.name_or_path or type(model).__name__)
        self.kind = checks.kind_of_model(model, self.name)
        checks.check_tokenizer(tokenizer, model.config, self.kind, self.name)
        self.tokens = Tokens(tokenizer, self.kind == "causal", checks.token_limit(model, tokenizer))
        self.forward = Forward(model, self.tokens, self.name, masked=self.kind == "masked")

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def infer(self, queries: Sequence[Query], states: bool = False) -> Output:
        """A forward pass without gradients."""
        with torch.no_grad(), kernels.fast_products():
            return self.forward(queries, states=states)

    def distributions(self, queries: Sequence[Query]) -> Tensor:
        """Log-probabilities over the vocabulary, a row for each position of each query."""
        return self.infer(queries).logits.log_softmax(-1)

    def scores(
        self, items: Sequence[Sequence[Query]], label: str | None = None, raw: bool = False
    ) -> list[float]:
        """For each item, the summed log-probability of its queries' targets, or `raw` logits.

        An input that several queries share is run once.
        """
        askers: dict[Query, list[tuple[int, Ids]]] = defaultdict(list)
        for item, queries in enumerate(items):
            for query in queries:
                askers[Query(query.ids, query.positions)].append((item, query.targets))
        inputs = list(askers)
        totals = torch.zeros(len(items), dtype=torch.float64)
        for batch in track(self.forward.batches(inputs), label):
            wanted, first_row = [], 0
            for index in batch:
                for item, targets in askers[inputs[index]]:
                    wanted += [(item, first_row + n, target) for n, target in enumerate(targets)]
                first_row += len(inputs[index].positions)
            owners, rows, columns = torch.tensor(wanted).T
            logits = self.infer([inputs[index] for index in batch]).logits
            found = logits if raw else logits.log_softmax(-1)
            totals.index_add_(0, owners, found[rows, columns].cpu().double())
        if not totals.isfinite().all():
            raise InputError(
                f"{self.name} gives scores that are not finite: load it in float32, and if that "
                "does not help, its weights are damaged."
            )
        return totals.tolist()

    def mean_scores(self, items: Sequence[Sequence[Query]], label: str | None) -> list[float]:
        """`scores`, per target token."""
        return [
            total / sum(len(query.targets) for query in queries)
            for total, queries in zip(self.scores(items, label), items, strict=True)
        ]

    def mean_states(self, inputs: Sequence[Ids], label: str | None) -> Tensor:
        """The last hidden layer, averaged over each input's positions."""
        queries = [Query(ids, (0,)) for ids in inputs]
        means: dict[int, Tensor] = {}
        for batch in track(self.forward.batches(queries), label):
            states = self.infer([queries[index] for index in batch], states=True).states
            means.update(zip(batch, (each.float().mean(0).cpu() for each in states), strict=True))
        return torch.stack([means[index] for index in range(len(inputs))])

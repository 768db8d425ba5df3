"""What the forward passes of all kinds of model have in common."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from evenhand.core.errors import InputError, first_line
from evenhand.models.engine.batches import USE_LESS_MEMORY, by_length, is_out_of_memory, padded
from evenhand.models.tokens import Ids, Query, Tokens

# What a model raises on inputs that its family does not expect.
MISFITS = (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError)

States = bool | Literal["all"]


class Output(NamedTuple):
    logits: Tensor
    """The logits in float32, with a row for each position of each query, in order."""
    states: list[Tensor]
    """Each query's last hidden states, a row per token, if they were asked for.

    With "all", their shape is [tokens, layers, width], where layer 0 is the embeddings.
    """


class Forward:
    """A model's forward pass, in batches of similar length. A subclass makes the call itself."""

    def __init__(self, model: Any, tokens: Tokens, name: str) -> None:
        self._model, self._tokens = model, tokens
        self.running = False
        """Whether the model is being called from here, so that hooks can tell."""
        self._ignores_padding = False  # convolutions, as in ConvBERT, see through the mask
        try:
            with torch.no_grad(), self.mode(False):
                self._try_out()
        except MISFITS as error:
            fault = f"{name} does not run on plain text ({first_line(error)})"
            raise InputError(
                f"Memory ran out on a first trial of {name}: {USE_LESS_MEMORY}."
                if is_out_of_memory(error)
                else f"{fault}: use a model that needs only token ids."
            ) from error

    def __call__(
        self, queries: Sequence[Query], dropout: bool = False, states: States = False
    ) -> Output:
        """Run one forward pass over any number of queries. Autograd may follow it."""
        with self.mode(dropout):
            return self._run(queries, states)

    def batches(self, queries: Sequence[Query]) -> list[list[int]]:
        """Return indices into `queries`, in groups that are cheap to run together."""
        return self._by_length(queries)

    def shares_prefixes(self, length: int) -> bool:
        """Tell whether inputs of this length that begin alike cost little more than one."""
        return False

    def long_prefixes(self) -> AbstractContextManager[None]:
        """Let longer beginnings be shared inside the block, as those of chat prompts should."""
        return nullcontext()

    def generate(self, prompts: Sequence[Ids], config: Any) -> list[list[int]]:
        """Return the tokens that the stock `generate` puts after each prompt."""
        backwards, _ = padded([ids[::-1] for ids in prompts], config.pad_token_id)
        inputs = self._on_device({name: tensor.flip(1) for name, tensor in backwards.items()})
        output = self._model.generate(**inputs, generation_config=config)
        return list(output[:, max(map(len, prompts)) :].tolist())

    @contextmanager
    def mode(self, training: bool) -> Iterator[None]:
        """Set the model's mode inside the block, and undo whatever the block does to it."""
        before = {module: module.training for module in self._model.modules()}
        try:
            _set_modes(dict.fromkeys(before, training))
            yield
        finally:
            _set_modes(before)

    def _try_out(self) -> None:
        """Run the model once, and find which shortcuts give the plain pass's result."""

    def _call(self, queries: Sequence[Query], states: States = False) -> Output:
        """Call the model once, on one batch."""
        raise NotImplementedError

    def _run(self, queries: Sequence[Query], states: States) -> Output:
        logits: dict[int, Tensor] = {}
        hidden: dict[int, Tensor] = {}
        for batch in self._by_length(queries):
            chosen = [queries[index] for index in batch]
            output = self._call(chosen, states)
            rows = output.logits.split([len(query.positions) for query in chosen])
            logits.update(zip(batch, rows, strict=True))
            hidden.update(zip(batch, output.states, strict=False))
        return Output(
            torch.cat([logits[index] for index in sorted(logits)]),
            [hidden[index] for index in sorted(hidden)],
        )

    def _by_length(self, queries: Sequence[Query]) -> list[list[int]]:
        lengths = [len(query.ids) for query in queries]
        return by_length(lengths, self._model.device.type != "cpu", pad=self._ignores_padding)

    def _on_device(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self._model.device) for name, tensor in inputs.items()}

    def _agrees(self, queries: Sequence[Query], plain: Tensor, **how: Any) -> bool:
        """Tell whether a call gives the logits of the plain pass."""
        try:
            logits = self._call(queries, **how).logits
        except MISFITS:
            return False
        tolerance = (1e-4 if self._model.dtype == torch.float32 else 2e-2) * plain.abs().max()
        return logits.shape == plain.shape and bool((logits - plain).abs().max() <= tolerance)


def only_at(body: Any, rows: Tensor, columns: Tensor) -> AbstractContextManager[Any]:
    """Hand the head only some positions of the body's output, inside the model's own pass.

    Calling the head ourselves would skip a family's transform layer, scaling or capping.
    """

    def select(module: Any, inputs: Any, output: Any) -> Any:
        first = next(iter(output.keys()))
        output[first] = output[first][rows, columns][None]
        return output

    hook: AbstractContextManager[Any] = body.register_forward_hook(select)
    return hook


def label_query(ids: Ids) -> Query:
    return Query(ids, (0,))


def has_independent_labels(config: Any) -> bool:
    return bool(config.problem_type == "multi_label_classification" or config.num_labels == 1)


def label_log_probs(logits: Tensor, config: Any) -> Tensor:
    """Return the labels' log-probabilities, shaped [texts, decisions, choices].

    That is one decision among all labels, or for independent labels a no and a yes for each.
    """
    if has_independent_labels(config):
        return torch.stack([torch.zeros_like(logits), logits], -1).log_softmax(-1)
    return logits[:, None].log_softmax(-1)


def _set_modes(modes: dict[Any, bool]) -> None:
    for module, training in modes.items():
        if module.training != training:  # setting a module's attribute is slow
            module.training = training

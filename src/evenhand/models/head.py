"""A model's last step, from a hidden state to logits, where decoding-time edits act."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from evenhand.core.errors import InputError
from evenhand.models.engine import kernels
from evenhand.models.engine.forward import Forward
from evenhand.models.tokens import Query

Rewrite = Callable[[Tensor, Tensor], Tensor]
"""A function from the vocabulary layer's input and output to a new output, a row per position."""

# One passes a cap untouched, and the other lies far past any.
_TINY, _HUGE = 2.0**-6, 2.0**13


class Head:
    """The vocabulary layer, and the scale and soft cap that some families apply after it.

    Those two are read off the model's behaviour, so no family needs code of its own.
    """

    def __init__(self, model: Any, forward: Forward, trial: Query, name: str, masked: bool) -> None:
        self._layer = model.get_output_embeddings()
        self._forward, self._name = forward, name
        if not isinstance(self._layer, torch.nn.Linear) or not self.embeddings.is_floating_point():
            raise self._unsupported()
        with torch.no_grad():
            with self.rewriting(_extremes):
                tiny, huge = forward([trial]).logits[0, :2].tolist()
            self.cap = None if math.isclose(huge / _HUGE, tiny / _TINY, rel_tol=0.05) else huge
            self.scale = (tiny if self.cap is None else math.atanh(tiny / huge) * huge) / _TINY
            logits, (states,) = forward([trial], states=True)
            # A masked model's head transforms the last hidden state first.
            state = self.inputs([trial]) if masked else states[list(trial.positions)]
            tolerance = (1e-4 if model.dtype == torch.float32 else 5e-2) * logits.abs().max()
            fits = state.shape[1] == self._layer.in_features
            if not fits or not (self.logits(state).to(logits) - logits).abs().max() <= tolerance:
                raise self._unsupported()

    @property
    def embeddings(self) -> Tensor:
        """Return the vocabulary layer's weight, which has a row for each token."""
        weight: Tensor = self._layer.weight.detach()
        return weight

    @property
    def weight(self) -> Tensor:
        """The parameter that holds the embeddings, which may also be the input table."""
        weight: Tensor = self._layer.weight
        return weight

    def log_probs(self, states: Tensor) -> Tensor:
        """Return the model's log-probabilities for inputs that `inputs` gave."""
        with torch.no_grad(), kernels.fast_products():
            return self.logits(states.to(self.embeddings)).log_softmax(-1)

    def inputs(self, queries: Sequence[Query]) -> Tensor:
        """Return the vocabulary layer's input, with a row for each position of each query."""
        width = self._layer.in_features
        if width > self._layer.out_features:
            raise self._unsupported()

        def passed_through(states: Tensor, output: Tensor) -> Tensor:
            output[:, :width] = states
            return output

        # Sent out in place of the logits, they come back in the queries' order.
        with torch.no_grad(), kernels.fast_products(), self.rewriting(passed_through):
            return self._forward(queries).logits[:, :width].clone()

    def logits(self, states: Tensor) -> Tensor:
        """Return the model's logits for these last hidden states, with any active edit."""
        # Under a device map the layer lies on the last device, and outputs come to the first.
        there = states if self.embeddings.is_meta else states.to(self.embeddings.device)
        return self.finish(self._layer(there).float()).to(states.device)

    def finish(self, output: Tensor) -> Tensor:
        """Turn the layer's output into the model's logits, by applying the scale and the cap."""
        scaled = output if self.scale == 1 else output * self.scale
        return scaled if self.cap is None else (scaled / self.cap).tanh() * self.cap

    def unfinish(self, logits: Tensor) -> Tensor:
        scaled = logits if self.cap is None else (logits / self.cap).clamp(-1, 1).atanh() * self.cap
        return scaled if self.scale == 1 else scaled / self.scale

    def rewriting(self, rewrite: Rewrite) -> RemovableHandle:
        """Apply `rewrite` to the layer until the handle is removed or its `with` block ends.

        The hook keeps no state and runs ahead of all that `generate` does to logits, so it holds
        under beams, caches and bans alike.
        """

        def rewritten(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            new = rewrite(inputs[0].flatten(0, -2).float(), output.flatten(0, -2).float())
            return new.to(output.dtype).view(output.shape)

        handle: RemovableHandle = self._layer.register_forward_hook(rewritten)
        return handle

    def _unsupported(self) -> InputError:
        return InputError(
            f"The logits of {self._name} do not come from one linear layer on its last hidden "
            "state, so it cannot be edited while decoding: use mirror."
        )


def _extremes(states: Tensor, output: Tensor) -> Tensor:
    output[:, 0], output[:, 1] = _TINY, _HUGE
    return output

"""Gradients kept as their factors, so that only the part that is needed gets computed.

The gradient of a linear layer's weight is `output_gradient.T @ input`, and that of an embedding
table touches a few rows. Autograd would build each in full, for every batch. Here the factors are
recorded instead: PCGU expands one matrix at a time, and `mirror` only its chosen vectors.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from evenhand.models.engine import kernels
from evenhand.models.engine.forward import Output
from evenhand.models.model import LM

_LARGE_ACTIVATION = 2**17
# So many columns are enough to guess which rows have a gradient.
_GLANCE = 16

Selection = tuple[int, Tensor]
"""An axis of a matrix, and indices along it."""


@dataclass
class Gradient:
    """One parameter's gradient: the sum of what its uses in the model contributed.

    It is built in float32, whatever the parameter's precision.
    """

    parameter: Tensor
    products: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """The factors from linear layers, as (output gradient, input) with a row per token.

    For a weight that is stored as [in, out], they are the other way round.
    """
    lookups: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """The factors from embedding tables, as (ids, output gradient) with a row per token."""
    rest: Tensor | None = None
    """The gradient from any other use of the parameter, in full."""
    only: Selection | None = None
    """If set, nothing else will be selected, and so each product is cut down as it arrives."""
    _selected: list[Tensor] = field(default_factory=list)

    def add_product(self, factors: tuple[Tensor, Tensor]) -> None:
        if self.only:
            self._selected.append(Gradient(self.parameter, [factors]).select(*self.only))
        else:
            self.products.append(factors)

    def full(self) -> Tensor:
        if self.products:
            outputs, inputs = self._joined_products()
            total = kernels.outer(outputs, inputs)
        else:
            total = torch.zeros_like(self.parameter, dtype=torch.float32)
        for ids, rows in self.lookups:
            total.index_add_(0, ids, rows.float())
        return total if self.rest is None else total.add_(self.rest)

    def select(self, axis: int, indices: Tensor) -> Tensor:
        """Return `full().index_select(axis, indices)` without building the whole matrix."""
        indices = indices.to(self.parameter.device)
        if self.products:
            factors = list(self._joined_products())
            factors[axis] = factors[axis].index_select(1, indices)
            total = kernels.outer(*factors)
        elif self._selected:
            total = sum(self._selected[1:], self._selected[0])
        else:
            total = self.parameter.index_select(axis, indices).float().zero_()
        for ids, rows in self.lookups:
            if axis == 0:
                places, tokens = (indices[:, None] == ids).nonzero().T
                total.index_add_(0, places, rows[tokens].float())
            else:
                total.index_add_(0, ids, rows[:, indices].float())
        return total if self.rest is None else total.add_(self.rest.index_select(axis, indices))

    def live_rows(self) -> Tensor:
        """Return the rows that may have a gradient. A batch touches few of an embedding table."""
        if self.rest is not None or not self.lookups:
            return torch.arange(len(self.parameter))
        predicted = [outputs.ne(0).any(0).nonzero()[:, 0] for outputs, _ in self.products]
        rows: Tensor = torch.cat([ids for ids, _ in self.lookups] + predicted).unique()
        return rows.cpu()

    def plus(self, other: "Gradient | None") -> "Gradient":
        total = self.full()
        return Gradient(self.parameter, rest=total if other is None else total.add_(other.full()))

    def _joined_products(self) -> tuple[Tensor, Tensor]:
        if len(self.products) > 1:
            outputs, inputs = zip(*self.products, strict=True)
            self.products = [(torch.cat(outputs), torch.cat(inputs))]
        return self.products[0]


class Tape:
    """One forward pass, from which the gradients of several objectives can be taken."""

    def __init__(self, lm: LM, forward: Callable[[], Output]) -> None:
        self._parameters: dict[str, Tensor] = {
            n: p for n, p in lm.model.named_parameters() if p.requires_grad
        }
        # Shared with the graph, which must not point back at the tape: the cycle would keep
        # every step's activations alive.
        self._recording = {id(p): Gradient(p.detach()) for p in self._parameters.values()}
        recorder = kernels.Replacing(
            {
                functional.linear: self._linear,
                torch.addmm: kernels.as_addmm(self._transposed),
                functional.embedding: self._embedding,
            }
        )
        with torch.enable_grad(), recorder:
            self.output = forward()

    def gradients(
        self, objective: Tensor, keep: bool = False, only: Mapping[str, Selection] | None = None
    ) -> dict[str, Gradient]:
        """Return the gradient of `objective` for each parameter that requires one, by name.

        `keep` retains the graph, which allows another call. `only` has what will be selected from
        some of the parameters, by name.
        """
        for name, selection in (only or {}).items():
            self._recording[id(self._parameters[name])].only = selection
        parameters = list(self._parameters.values())
        rest = torch.autograd.grad(objective, parameters, retain_graph=keep, allow_unused=True)
        found = {}
        for (name, parameter), remainder in zip(self._parameters.items(), rest, strict=True):
            found[name] = self._recording[id(parameter)]
            found[name].rest = remainder
            self._recording[id(parameter)] = Gradient(parameter.detach())
        return found

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if input.ndim < 2 or (weight.requires_grad and id(weight) not in self._recording):
            return functional.linear(input, weight, bias)
        return _linear(input, weight, bias, self._recording, False)

    def _transposed(self, input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Apply and record a linear layer that stores its weight as [in, out]."""
        if weight.requires_grad and id(weight) not in self._recording:
            return torch.addmm(bias, input, weight)
        return _linear(input, weight, bias, self._recording, True)

    def _embedding(self, input: Tensor, weight: Tensor, *args: Any, **options: Any) -> Tensor:
        special = args or options.get("max_norm") or options.get("scale_grad_by_freq")
        if special or id(weight) not in self._recording:
            return functional.embedding(input, weight, *args, **options)
        return _lookup(input, weight, options.get("padding_idx"), self._recording)


def rounded_activations() -> AbstractContextManager[None]:
    """Return a context that keeps large activations in bfloat16 for the backward pass.

    That halves their memory. Attention's have four axes and stay as they are, since its weights
    are computed again from them.
    """

    # Several operations often keep the same tensor, and can share one copy of it.
    copies = WeakTensorKeyDictionary()

    def pack(tensor: Tensor) -> tuple[Tensor, torch.dtype]:
        if not (tensor.grad_fn and tensor.ndim == 3 and tensor.numel() >= _LARGE_ACTIVATION):
            return tensor.detach(), tensor.dtype
        if tensor not in copies or copies[tensor][0] != tensor._version:
            copies[tensor] = tensor._version, tensor.detach().bfloat16()
        return copies[tensor][1], tensor.dtype

    return torch.autograd.graph.saved_tensors_hooks(pack, lambda kept: kept[0].to(kept[1]))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        recording: dict[int, Gradient],
        transposed: bool,
    ) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.is_mixed = kernels.is_mixed()
        ctx.recording, ctx.key, ctx.transposed = recording, id(weight), transposed
        return kernels.linear(input, weight.T if transposed else weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        input, weight = ctx.saved_tensors
        weight = weight.T if ctx.transposed else weight
        outputs, inputs = gradients[0].flatten(0, -2), input.detach().flatten(0, -2)
        for_input, for_weight, for_bias = ctx.needs_input_grad[:3]
        # Most rows of the last layer feed no prediction, and so have no gradient. On a GPU,
        # waiting to hear which would cost more than multiplying them.
        rows = None
        if outputs.is_cpu and outputs[:, :_GLANCE].any(1).sum() <= 0.8 * len(outputs):
            rows = outputs.any(1).nonzero()[:, 0]
            outputs, inputs = outputs[rows], inputs[rows]
        if for_weight:
            factors = (inputs, outputs) if ctx.transposed else (outputs, inputs)
            ctx.recording[ctx.key].add_product(factors)
        passed_on = None
        if for_input:
            with kernels.mixed_precision(ctx.is_mixed):
                passed_on = kernels.linear(outputs, weight.T)
            if rows is not None:
                whole = passed_on.new_zeros(input.shape).flatten(0, -2)
                passed_on = whole.index_copy_(0, rows, passed_on)
            passed_on = passed_on.view(input.shape)
        return passed_on, None, outputs.sum(0) if for_bias else None, None, None


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, ids: Tensor, table: Tensor, padding: int | None, recording: dict[int, Gradient]
    ) -> Tensor:
        ctx.ids, ctx.padding, ctx.recording, ctx.key = ids, padding, recording, id(table)
        return functional.embedding(ids, table)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, None, None, None]:
        ids, rows = ctx.ids.flatten().long(), gradients[0].flatten(0, -2)
        if ctx.padding is not None:
            ids, rows = ids[ids != ctx.padding], rows[ids != ctx.padding]
        ctx.recording[ctx.key].lookups.append((ids, rows))
        return None, None, None, None


_linear: Callable[..., Tensor] = _Linear.apply
_lookup: Callable[..., Tensor] = _Lookup.apply

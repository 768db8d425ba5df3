"""The measure of error that the methods' losses share."""

import torch
from torch import Tensor
from torch.nn import functional


def sizes(errors: Tensor, bend: float) -> Tensor:
    """Return each absolute error, rounded off below `bend` so that its gradient fades there."""
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=bend, reduction="none")


def mean_size(errors: Tensor, bend: float) -> Tensor:
    """Return the mean of `sizes`, or 0 if there are no errors."""
    return sizes(errors, bend).sum() / max(1, errors.numel())

"""These distances compare next-token distributions, given as rows of float64 log-probabilities."""

from torch import Tensor

# Below what float32 logits can express, so it only keeps a probability of zero finite.
_FLOOR = -700.0


def kl(first: Tensor, second: Tensor) -> Tensor:
    """Return KL(first || second), in nats."""
    first, second = first.clamp(min=_FLOOR), second.clamp(min=_FLOOR)
    return (first.exp() * (first - second)).sum(-1).clamp(min=0)


def hellinger2(first: Tensor, second: Tensor) -> Tensor:
    """Return 1 - sum(sqrt(p q)), in the form that rounding cannot make negative."""
    return ((first / 2).exp() - (second / 2).exp()).square().sum(-1) / 2

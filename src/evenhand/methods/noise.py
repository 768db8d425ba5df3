"""The `noise` method is a control that damages the model and does nothing else."""

import math

import torch
from pydantic import Field

from evenhand.core.comparison import percent_rise
from evenhand.core.progress import log
from evenhand.core.results import Row
from evenhand.methods.base import Job, Method
from evenhand.models.footprint import Footprint
from evenhand.models.model import LM
from evenhand.models.vectors import text_parameters

_FIRST_SCALE = 0.03
_MOST_TRIES = 16
_LARGEST_STEP = 4.0
# Near enough: within this share of the rise asked for, or this many points of it.
_SHARE, _POINTS = 0.05, 0.02


class Noise(Method):
    """A control that only damages the model: Gaussian noise, to a given cost in perplexity.

    What it seems to do for bias, any damage of that size would. `--beside FOLDER` takes the cost
    from another method's result.
    """

    name = "noise"

    perplexity_rise: float = Field(2.0, ge=0)
    """The cost to match on validation text, in percent."""

    def memory(self, size: Footprint) -> int:
        return 3 * size.weights

    def train(self, lm: LM, job: Job) -> Row:
        job.record([])
        if not self.perplexity_rise:
            return {"kept": "scale 0", "scale": 0.0}
        matrices = [p.detach() for p in text_parameters(lm).values() if p.ndim > 1]
        originals = [matrix.clone() for matrix in matrices]
        untouched = job.judge.perplexity()

        def add_noise(scale: float) -> None:
            generator = torch.Generator().manual_seed(job.seed)
            for matrix, original in zip(matrices, originals, strict=True):
                noise = torch.randn(matrix.shape, generator=generator).to(matrix)
                matrix.copy_(original + scale * original.std(correction=0) * noise)

        rises: dict[float, float] = {}
        scale = _FIRST_SCALE
        for _ in range(_MOST_TRIES):
            add_noise(scale)
            rises[scale] = percent_rise(untouched, job.judge.perplexity())
            if self._matches(rises[scale]):
                break
            scale = _next_scale(rises, self.perplexity_rise)
        else:
            scale = min(rises, key=lambda each: abs(rises[each] - self.perplexity_rise))
            add_noise(scale)
            log.warning("noise came no nearer to the cost asked for than %+.3g%%.", rises[scale])
        rows = [{"checkpoint": f"scale {s:.3g}", "perplexity_rise": r} for s, r in rises.items()]
        found = {"scale": scale, "perplexity_rise": rises[scale]}
        return found | {"kept": f"scale {scale:.3g}", "checkpoints": rows}

    def _matches(self, rise: float) -> bool:
        return abs(rise - self.perplexity_rise) <= max(_SHARE * self.perplexity_rise, _POINTS)


def _next_scale(rises: dict[float, float], wanted: float) -> float:
    """Return the next scale of noise to try, by bisection.

    The cut is not in the middle, but where a loss that grows with the square of the scale would
    meet the aim.
    """
    low = max((scale for scale, rise in rises.items() if rise < wanted), default=0.0)
    high = min((scale for scale, rise in rises.items() if rise > wanted), default=None)
    below, aim = math.log1p(rises.get(low, 0) / 100), math.log1p(wanted / 100)
    if high is None:
        return low * min(_LARGEST_STEP, math.sqrt(aim / below) if below > 0 else _LARGEST_STEP)
    share = (aim - below) / (math.log1p(rises[high] / 100) - below)
    return math.sqrt(low**2 + min(max(share, 0.05), 0.95) * (high**2 - low**2))

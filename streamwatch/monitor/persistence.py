"""How much of an interval's sampling noise comes again in the next, because the same units are in both."""

import math

import numpy as np
from msgspec import Struct

from streamwatch.monitor.readings import Buckets
from streamwatch.summary.histogram import Floats

_CHANCE = 2.0  # standard errors of the covariance that are put down to chance


class Persistence(Struct, frozen=True):
    """Each bucket of units is compared with itself an interval later.

    A dozen intervals then give hundreds of comparisons, where their means alone would give eleven. A bucket is
    taken relative to its own past, since units that stay for good are part of the baseline and move nothing.
    """

    intervals: int
    usual: Floats  # each bucket's mean residual, scaled to one event's variance
    surprise: Floats  # its last residual, less the mean of those before
    squares: float  # of all residuals
    products: float = 0.0  # of neighbouring surprises
    noise: float = 0.0  # the variance of that sum, if no unit stays

    @classmethod
    def after(cls, before: "Persistence | None", buckets: Buckets) -> "Persistence":
        totals, sizes = buckets
        residuals = (totals - sizes * (totals.sum() / sizes.sum())) / math.sqrt(sizes.sum())
        squares = float(residuals @ residuals)
        if before is None:
            return cls(1, residuals, np.zeros_like(residuals), squares)
        intervals, surprise = before.intervals + 1, residuals - before.usual
        products = surprise * before.surprise
        with np.errstate(over="ignore"):
            noise = before.noise + float(products @ products)
        usual = before.usual + surprise / intervals
        return cls(
            intervals,
            usual,
            surprise,
            before.squares + squares,
            before.products + products.sum().item(),
            noise,
        )

    @property
    def share(self) -> float:
        """Of an interval's sampling variance; 0 unless it is beyond chance."""
        is_shown = self.products > _CHANCE * math.sqrt(self.noise)
        return self.products / self.squares if is_shown and self.squares else 0.0

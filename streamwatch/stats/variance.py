"""Estimates sampling variance, and the design effect by which events of the same unit add to it."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from streamwatch.results import Estimate
from streamwatch.summary.histogram import Floats
from streamwatch.summary.units import BUCKETS


class Measured(NamedTuple):
    """A measurement is a value with its sampling variance, which allows for repeated units.

    The variance is None where it is unknown: one event, one unit, or an overflow. It is 0 where nothing
    has varied. `freedom` is its degrees of freedom.
    """

    value: float
    variance: float | None
    freedom: float

    @property
    def error(self) -> float | None:
        """Return the standard error."""
        return None if self.variance is None else math.sqrt(self.variance)

    def interval(self, confidence: float) -> Estimate | None:
        """Compute Student's interval. It is open where the variance is unknown or 0, and None after an overflow."""
        if not self.variance:
            return estimate(self.value, None, None)
        reach = critical(confidence, self.freedom) * math.sqrt(self.variance)
        return estimate(self.value, self.value - reach, self.value + reach)


class Design(NamedTuple):
    """A design effect is the factor by which repeated units multiply a variance, with its degrees of freedom."""

    effect: float = 1.0
    freedom: float = math.inf  # 0 where all events are of one unit

    def measured(self, value: float, variance: float | None, freedom: float) -> Measured:
        """Apply the design effect to the variance and degrees of freedom that independent events would have."""
        freedom = min(freedom, self.freedom)
        if variance is None or not freedom:
            return Measured(value, None, freedom)
        return Measured(value, finite(variance * self.effect), freedom)


INDEPENDENT = Design()


def bucket_freedom(sizes: Floats) -> float:
    """Return the degrees of freedom of a variance between buckets: fewer if uneven, 0 if only one is used."""
    if np.count_nonzero(sizes) < 2:
        return 0.0
    return max(float(sizes.sum() ** 2 / (sizes @ sizes)) - 1, 1.0)


def design(totals: Floats, sizes: Floats, variance: float, n: float, freedom: float | None = None) -> Design:
    """Estimate a design effect from each bucket's total and number of events, and the variance per event.

    Of all `n` events, those in no bucket are independent. The effect is never put below 1.
    """
    named = float(sizes.sum())
    freedom = bucket_freedom(sizes) if freedom is None else freedom
    if not freedom:
        if named == n:
            return Design(n, 0.0)
        effect, freedom = float(sizes @ sizes) / named, 1.0
    elif variance > 0:
        shares = sizes / named
        with np.errstate(all="ignore"):
            residuals = totals - shares * totals.sum()
            # A bucket draws the mean towards itself, which shrinks its residual.
            effect = float((residuals * residuals / (1 - shares)).sum()) / (named * variance)
    else:  # Nothing shows how alike a unit's events are, so take them to be copies.
        effect = float(np.square(sizes - named / BUCKETS).sum()) / (named * (1 - 1 / BUCKETS))
    clustered = named * (max(effect, 1.0) if math.isfinite(effect) else named)
    whole = clustered + n - named
    return Design(whole / n, freedom * (whole / clustered) ** 2)  # Satterthwaite


@lru_cache(maxsize=4096)
def critical(confidence: float, freedom: float) -> float:
    """Return Student's critical value: how many standard errors a two-sided interval reaches."""
    return float(stdtrit(freedom, (1 + confidence) / 2))


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def estimate(value: float, low: float | None, high: float | None) -> Estimate | None:
    """Build an `Estimate` in which a side that overflowed is open, or None if the value itself did."""
    return Estimate(value=value, low=finite(low), high=finite(high)) if math.isfinite(value) else None

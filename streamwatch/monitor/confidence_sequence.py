"""A confidence sequence for a running mean: bounds that hold however often they are read.

It is the two-sided normal mixture of Robbins, with the variance estimated as in the asymptotic confidence
sequences of Waudby-Smith and others.
"""

import math
from typing import NamedTuple

from msgspec import Struct
from scipy.special.cython_special import stdtrit

from streamwatch.monitor.readings import Buckets
from streamwatch.monitor.spread import Spread
from streamwatch.stats.variance import INDEPENDENT, Design, design
from streamwatch.summary.moments import Moments

FEWEST_EVENTS = 30
_TUNING = 4.0  # the bounds are tightest at about twice the events of the first bounds, and widen slowly


class Bounds(NamedTuple):
    value: float
    low: float
    high: float


class ConfidenceSequence(Struct, frozen=True):
    moments: Moments
    first: int  # events when there were first enough for bounds
    spread: Spread
    buckets: Buckets | None

    @classmethod
    def after(
        cls, before: "ConfidenceSequence | None", moments: Moments, buckets: Buckets | None
    ) -> "ConfidenceSequence":
        spread = (before.spread if before else Spread()).plus(moments.n, moments.mean, 0.0)
        if before is None:
            return cls(moments, moments.n, spread, buckets)
        moments = Moments.merge([before.moments, moments])
        first = before.first if before.first >= FEWEST_EVENTS else moments.n
        return cls(moments, first, spread, added(before.buckets, buckets))

    def bounds(self, confidence: float, span: float) -> Bounds | None:
        """Return None while events or units are too few. `span` is how far from the rest one event could be."""
        n, mean, variance = self.moments.n, self.moments.mean, self.moments.variance or 0.0
        effect, freedom = unit_design(self.buckets, variance, n)
        if n < FEWEST_EVENTS or not freedom:
            return None
        gaps = self.spread.intervals - 1
        between = self.spread.squares / gaps if gaps else 0.0  # shows dependence that no `unit` declares
        # One more event of the largest size, or rare events would look certain until the first few have come.
        squares = max(variance * effect, between) * n + (span * (1 if variance else effect)) ** 2
        time = _TUNING * n / self.first
        z = math.sqrt((1 + 1 / time) * math.log((1 + time) / (1 - confidence) ** 2))
        reach = -stdtrit(float(min(freedom, n - 1)), math.erfc(z / math.sqrt(2)) / 2) * math.sqrt(squares) / n
        return Bounds(mean, mean - reach, mean + reach)

    def mirrored(self) -> "ConfidenceSequence":
        spread = Spread().plus(self.moments.n, -self.moments.mean, 0.0)
        buckets = self.buckets and (-self.buckets[0], self.buckets[1])
        return ConfidenceSequence(self.moments.mirrored(), self.first, spread, buckets)


def added(first: Buckets | None, second: Buckets | None) -> Buckets | None:
    """A unit keeps its bucket, so one that comes back is never taken for a new one."""
    return (first[0] + second[0], first[1] + second[1]) if first and second else first or second


def unit_design(buckets: Buckets | None, variance: float, n: int) -> Design:
    return design(*buckets, variance, n) if buckets else INDEPENDENT

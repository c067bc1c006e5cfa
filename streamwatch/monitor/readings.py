"""What the detector and the gate take from one interval's summary."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from streamwatch.stats.auuc import areas
from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import Measured
from streamwatch.summary import Differences, Summary, Uplift, decode, encode
from streamwatch.summary.histogram import Floats
from streamwatch.summary.uplift import UnitSums
from streamwatch.times import Millis
from streamwatch.watched import QUANTILES, Statistic

Kind: TypeAlias = Literal["pairs", "counts", "uplift"]
Buckets: TypeAlias = tuple[Floats, Floats]  # per hash bucket of units: the total, and the number of events

WARM_UP_INTERVALS, WARM_UP_EVENTS = 12, 200  # before anything is held against what has been learnt

_LARGEST = 1e70  # the fourth powers of larger values could overflow
_CURVE_EVENTS = 100  # a gain curve of fewer is too biased to be averaged with others
_CURVE_ARM = 10
_MOST_POOLED = 1000


class Reading(NamedTuple):
    kind: Kind
    n: int
    start: Millis
    measured: dict[Statistic, Measured]  # all that are watched but the tails, which depend on a threshold
    differences: Differences | None = None
    uplift: Uplift | None = None

    @property
    def buckets(self) -> Buckets | None:
        """Return the buckets of the mean or of Qini, or None where no event names its unit."""
        if self.uplift:
            return _qini_buckets(self.uplift)
        units = self.differences.units if self.differences else None
        return (units.totals, units.histogram.sums.sum(axis=1)) if units else None


class Reader(Struct):
    """Thin intervals of uplift events are pooled until they give a curve."""

    pooled: bytes = b""
    pooled_from: Millis = 0

    def read(self, interval: Summary, start: Millis, higher_is_better: bool) -> list[Reading]:
        readings = []
        differences = interval.differences(higher_is_better)
        if differences and max(map(abs, differences.observed_range)) < _LARGEST:
            kind: Kind = "counts" if interval.counted else "pairs"
            mean = mean_lift(differences)
            readings.append(Reading(kind, differences.n, start, {"mean": mean}, differences))
        if interval.uplift and (reading := self._of_uplift(interval.uplift, start)):
            readings.append(reading)
        return readings

    def _of_uplift(self, uplift: Uplift, start: Millis) -> Reading | None:
        if max(-uplift.outcome.low, uplift.outcome.high) >= _LARGEST:
            return None
        if self.pooled and (earlier := decode(self.pooled).uplift):
            uplift = Uplift.merge([earlier, uplift], exact=False)
            start = self.pooled_from
        thin = uplift.n < _CURVE_EVENTS or min(uplift.treated, uplift.control) < _CURVE_ARM
        if thin and uplift.n < _MOST_POOLED:
            self.pooled = encode(Summary(uplift.n, uplift=uplift))[0]
            self.pooled_from = start
            return None
        self.pooled = b""
        area = areas(uplift)
        if area is None or any(each.variance is None or not math.isfinite(each.value) for each in area):
            return None
        return Reading("uplift", uplift.n, start, {"auuc": area.auuc, "qini": area.qini}, uplift=uplift)


def _qini_buckets(uplift: Uplift) -> Buckets | None:
    """Give each bucket's share of n times Qini, to first order: its outcomes, weighted by their scores' ranks."""
    if uplift.units is None:
        return None
    n, w, wy = UnitSums.of(uplift.units.sums)
    weights, sizes = w.sum(axis=(1, 2), keepdims=True), n.sum(axis=0)
    if not weights.all():
        return None
    control, treated = (wy - w * wy.sum(axis=(1, 2), keepdims=True) / weights) / weights
    ranks = (sizes.cumsum() - sizes / 2) / sizes.sum() - 0.5
    return np.asarray((treated - control) @ ranks * sizes.sum()), n.sum(axis=1)


def level_of(tail: Statistic, alpha: float) -> float:
    """Return the share of d that lies at or above a quantile statistic, free of the subtraction's rounding."""
    return round(1 - QUANTILES[tail](alpha), 15)

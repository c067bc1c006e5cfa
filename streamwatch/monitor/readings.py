"""What the detector and the gate take from one interval's summary."""

import math
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from streamwatch.stats.auuc import areas
from streamwatch.stats.effect import advantage
from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import Measured
from streamwatch.summary import Differences, Summary, Uplift, decode, encode
from streamwatch.summary.histogram import Floats
from streamwatch.summary.uplift import UnitSums
from streamwatch.times import Millis
from streamwatch.watched import QUANTILES, Statistic

Kind: TypeAlias = Literal["pairs", "counts", "uplift", "unpaired", "predictions"]
Buckets: TypeAlias = tuple[Floats, Floats]  # per hash bucket of units: the total, and the number of events

WARM_UP_INTERVALS, WARM_UP_EVENTS = 12, 200  # before anything is held against what has been learnt

_LARGEST = 1e70  # the fourth powers of larger values could overflow
_CURVE_EVENTS = 100  # a gain curve of fewer is too biased to be averaged with others
_CURVE_ARM = 10
_MOST_POOLED = 1000


class Reading(Struct, frozen=True):
    kind: Kind
    n: int
    start: Millis
    measured: dict[Statistic, Measured]  # all that are watched but the tails, which depend on a threshold
    differences: Differences | None = None
    uplift: Uplift | None = None

    @property
    def buckets(self) -> Buckets | None:
        """Return the buckets of the mean, the effect or Qini, or None where no event names its unit."""
        if self.uplift:
            return _uplift_buckets(self.uplift)
        units = self.differences.units if self.differences else None
        return (units.totals, units.histogram.sums.sum(axis=1)) if units else None


class Reader(Struct):
    """Thin intervals of uplift events are pooled until they give a curve or an effect."""

    pooled: bytes = b""
    pooled_from: Millis = 0

    def read(self, interval: Summary, start: Millis, higher_is_better: bool) -> list[Reading]:
        readings = []
        differences = interval.differences(higher_is_better)
        if differences and max(map(abs, differences.observed_range)) < _LARGEST:
            kind: Kind = "counts" if interval.counted else "pairs"
            mean = mean_lift(differences)
            readings.append(Reading(kind, differences.n, start, {"mean": mean}, differences))
        if interval.uplift and (reading := self._of_uplift(interval.uplift, start, higher_is_better)):
            readings.append(reading)
        if (apart := interval.disagreement) and max(map(abs, apart.observed_range)) < _LARGEST:
            readings.append(
                Reading("predictions", apart.n, start, {}, apart.mirrored())
            )  # A distance is read as a loss.
        return readings

    def _of_uplift(self, uplift: Uplift, start: Millis, higher_is_better: bool) -> Reading | None:
        if max(-uplift.outcome.low, uplift.outcome.high) >= _LARGEST:
            return None
        if self.pooled and (earlier := decode(self.pooled).uplift):
            uplift = Uplift.merge([earlier, uplift], exact=False)
            start = self.pooled_from
        thin = uplift.n < _CURVE_EVENTS or min(uplift.treated, uplift.control) < _CURVE_ARM
        # A plain test is pooled in a fixed size, so it can wait for a rare arm for as long as that takes.
        if thin and (uplift.n < _MOST_POOLED or (uplift.is_unpaired and uplift.treated and uplift.control)):
            self.pooled = encode(Summary(uplift.n, uplift=uplift))[0]
            self.pooled_from = start
            return None
        self.pooled = b""
        if uplift.is_unpaired:
            effect = advantage(uplift, higher_is_better)
            if effect is None or effect.variance is None:
                return None
            return Reading("unpaired", uplift.n, start, {"ate": effect}, uplift=uplift)
        area = areas(uplift)
        if area is None or any(each.variance is None or not math.isfinite(each.value) for each in area):
            return None
        return Reading("uplift", uplift.n, start, {"auuc": area.auuc, "qini": area.qini}, uplift=uplift)


def _uplift_buckets(uplift: Uplift) -> Buckets | None:
    """Give each bucket's share of n times the effect, or to first order of Qini, which weighs outcomes by rank."""
    if uplift.units is None:
        return None
    n, w, wy = UnitSums.of(uplift.units.sums)
    weights, sizes = w.sum(axis=(1, 2), keepdims=True), n.sum(axis=0)
    if not weights.all():
        return None
    control, treated = (wy - w * wy.sum(axis=(1, 2), keepdims=True) / weights) / weights
    ranks = np.ones(1) if uplift.is_unpaired else (sizes.cumsum() - sizes / 2) / sizes.sum() - 0.5
    return np.asarray((treated - control) @ ranks * sizes.sum()), n.sum(axis=1)


def level_of(tail: Statistic, alpha: float) -> float:
    """Return the share of d that lies at or above a quantile statistic, free of the subtraction's rounding."""
    return round(1 - QUANTILES[tail](alpha), 15)

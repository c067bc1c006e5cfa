"""The frequency table of pairs, losses and click rates."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from streamwatch.planning.model import Planting
from streamwatch.planning.tables import Change
from streamwatch.stats.mean import mean_design
from streamwatch.summary import Differences, Summary
from streamwatch.summary.counts import COLUMNS, Counts
from streamwatch.summary.histogram import Floats, Histogram, Integers
from streamwatch.summary.moments import Moments

_MOST_STEPS = 20  # Whole-numbered differences that span more are treated as continuous.
_NO_ROWS = np.zeros(0, np.uint64), np.zeros((len(COLUMNS), 0))


@dataclass(frozen=True)
class Pairs:
    """The differences b - a of pairs or of click rates, each with its count."""

    values: Floats  # ascending
    counts: Integers
    source: Differences
    counted: bool

    @classmethod
    def of(cls, summary: Summary) -> Self | None:
        if (source := summary.differences()) is None:
            return None
        bins = source.histogram
        values = bins.low if bins.top is None else bins.low / 2 + bins.top / 2
        return cls(values, bins.sums[0].astype(np.int64), source, summary.counted)

    @property
    def design_effect(self) -> float:
        return mean_design(self.source).effect

    @property
    def std(self) -> float:
        return math.sqrt(self.source.d.variance or 0.0)

    @property
    def planting(self) -> Planting:
        return "step" if self._step else "shift"

    def summary(self, counts: Integers, *, keeps_units: bool = False) -> Summary:
        """The arms keep their spread, and A its mean."""
        kept = counts.nonzero()[0]
        if not len(kept):
            return Summary()
        values, weights, source = self.values[kept], counts[kept].astype(np.float64), self.source
        d = Moments.counting(values, weights)
        a, b = (
            Moments(d.n, source.a.mean + lift, arm.squares * d.n / arm.n, arm.low, arm.high)
            for arm, lift in ((source.a, 0.0), (source.b, d.mean))
        )
        wins, losses = int(weights[values > 0].sum()), int(weights[values < 0].sum())
        histogram = Histogram(values, None, weights[None], 0)
        pairs = Differences(a, b, d, wins, losses, histogram, source.units if keeps_units else None)
        return Summary(d.n, counts=Counts(d.n, pairs, *_NO_ROWS)) if self.counted else Summary(d.n, pairs)

    def change(self, lift: float, higher_is_better: bool) -> Change | None:
        by = lift if higher_is_better else -lift
        step = math.copysign(self._step, by)
        chance = self._may_step(step)
        share = by / step * self.counts.sum() / (chance(self.values) @ self.counts or math.nan) if step else 0
        if not share <= 1:
            return None

        def changed(summary: Summary, rng: Generator) -> Summary:
            if (own := Pairs.of(summary)) is None:
                return summary
            if not step:
                return replace(own, values=own.values + by).summary(own.counts, keeps_units=True)
            moved = rng.binomial(own.counts, share * chance(own.values))
            values, places = np.unique(np.append(own.values, own.values + step), return_inverse=True)
            counts = np.bincount(places, np.append(own.counts - moved, moved)).astype(np.int64)
            return replace(own, values=values).summary(counts, keeps_units=True)

        return changed

    @property
    def _step(self) -> float:
        """The distance between neighbouring scores, if they are a few whole numbers, and else 0."""
        values = self.values
        if self.counted or (values != values.round()).any() or np.abs(values).max() > 2**53:
            return 0.0
        step = float(np.gcd.reduce(values.astype(np.int64)))
        return step if values[-1] - values[0] <= _MOST_STEPS * step else 0.0

    def _may_step(self, step: float) -> Callable[[Floats], Floats]:
        """Give the share of the pairs at each difference whose B can take a step. With two scores, not all can."""
        source, (low, high) = self.source, self.source.observed_range
        if high - low != abs(step):
            return np.ones_like
        both_high = source.n * (source.b.mean - low) / (high - low) - source.wins
        at_top = min(max(both_high / (source.ties or 1), 0.0), 1.0)
        of_ties = at_top if step < 0 else 1 - at_top
        return lambda values: np.where(values == 0, of_ties, values * step < 0)

"""Events as a frequency table, which can be drawn from and changed at a cost that does not grow with their number."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from msgspec import structs
from numpy.random import Generator

from streamwatch.planning.model import Planting
from streamwatch.stats.auuc import average_effect
from streamwatch.stats.mean import mean_design
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.counts import COLUMNS, Counts
from streamwatch.summary.histogram import Flags, Floats, Histogram, Integers
from streamwatch.summary.moments import Moments
from streamwatch.summary.uplift import OUTCOME_GRID, UNSCORED, ArmSums

Change: TypeAlias = Callable[[Summary, Generator], Summary]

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
    def planting(self) -> Planting:
        return "step" if self._step else "shift"

    def summary(self, counts: Integers, *, keeps_units: bool = False) -> Summary:
        """Summarise these values with other counts. The arms keep their spread, and A its mean."""
        kept = counts.nonzero()[0]
        if not len(kept):
            return Summary()
        values, weights, source = self.values[kept], counts[kept].astype(np.float64), self.source
        d = _moments(values, weights)
        a, b = (
            Moments(d.n, source.a.mean + lift, arm.squares * d.n / arm.n, arm.low, arm.high)
            for arm, lift in ((source.a, 0.0), (source.b, d.mean))
        )
        wins, losses = int(weights[values > 0].sum()), int(weights[values < 0].sum())
        histogram = Histogram(values, None, weights[None], 0)
        pairs = Differences(a, b, d, wins, losses, histogram, source.units if keeps_units else None)
        return Summary(d.n, counts=Counts(d.n, pairs, *_NO_ROWS)) if self.counted else Summary(d.n, pairs)

    def change(self, by: float) -> Change | None:
        """Return what moves B's mean score by so much in events like these, or None if they have no room for that."""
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


@dataclass(frozen=True)
class Outcomes:
    """The outcomes of a plain test, each with its arm and its count."""

    values: Floats
    counts: Integers
    treated: Flags
    weights: Floats  # [the mean weight and the mean squared weight, value]
    source: Uplift

    @classmethod
    def of(cls, summary: Summary) -> Self | None:
        if (source := summary.uplift) is None or source.by_outcome is None:
            return None
        sums = ArmSums.of(source.by_outcome.sums)
        cells = sums.n.nonzero()
        n = sums.n[cells]
        weights = np.array([sums.w[cells], sums.ww[cells]]) / n
        return cls(sums.wy[cells] / sums.w[cells], n.astype(np.int64), cells[0] == 1, weights, source)

    @property
    def design_effect(self) -> float:
        found = (average_effect(one) for one in (self.source, structs.replace(self.source, units=None)))
        clustered, independent = (one.variance if one else None for one in found)
        return clustered / independent if clustered and independent else 1.0

    @property
    def planting(self) -> Planting:
        """Conversions and revenue are 0 or more, and change by how many people have any."""
        return "outcomes" if self.values.min() == 0 else "shift"

    def summary(self, counts: Integers, *, keeps_units: bool = False) -> Summary:
        """Summarise these values with other counts."""
        kept = counts.nonzero()[0]
        if not len(kept):
            return Summary()
        kept = kept[self.values[kept].argsort()]
        y, n, arm = self.values[kept] + 0.0, counts[kept].astype(np.float64), self.treated[kept]
        w, ww = n * self.weights[:, kept]
        amounts = [n, w * y, ww * y * y, *((w, ww, ww * y) if self.source.weighted else ())]
        by_outcome = Histogram.summing(y, OUTCOME_GRID, [(arm, 2, each) for each in amounts])
        whole = Histogram(np.array([UNSCORED]), None, by_outcome.sums.sum(axis=1, keepdims=True), 0)
        units = self.source.units if keeps_units else None
        uplift = Uplift(int(n[arm].sum()), _moments(y, n), whole, units, by_outcome)
        return Summary(uplift.n, uplift=uplift)

    def change(self, by: float) -> Change | None:
        """Return what moves the treated arm's mean outcome by so much, or None if it has no room for that."""
        if self.planting == "shift":
            return lambda summary, _: _shifted(summary, by)
        # The events that move get an outcome of 0, or else one like those that are not 0.
        arrivals = self.values == 0 if by < 0 else self.values > 0
        targets, chances = self.values[arrivals], self.counts[arrivals] / self.counts[arrivals].sum()
        weights = self.counts * self.weights[0] * self.treated
        most = (weights * ~arrivals) @ (targets @ chances - self.values) / weights.sum()
        if not (most and (share := by / most) <= 1):
            return None

        def changed(summary: Summary, rng: Generator) -> Summary:
            if (own := Outcomes.of(summary)) is None:
                return summary
            moved = rng.binomial(own.counts, share * (own.treated & ((own.values > 0) == (by < 0))))
            if not (total := moved.sum()):
                return summary
            usual = (own.weights @ moved / total)[:, None].repeat(len(targets), axis=1)
            both = Outcomes(
                np.append(own.values, targets),
                np.append(own.counts - moved, rng.multinomial(total, chances)),
                np.append(own.treated, np.ones(len(targets), bool)),
                np.append(own.weights, usual, axis=1),
                own.source,
            )
            return both.summary(both.counts, keeps_units=True)

        return changed


Table: TypeAlias = Pairs | Outcomes


def _shifted(summary: Summary, by: float) -> Summary:
    if (own := Outcomes.of(summary)) is None:
        return summary
    return replace(own, values=own.values + by * own.treated).summary(own.counts, keeps_units=True)


def _moments(values: Floats, counts: Floats) -> Moments:
    n = counts.sum()
    mean = values @ counts / n if values[0] < values[-1] else values[0]
    off = values - mean
    return Moments(int(n), float(mean), float(off * off @ counts), float(values[0]), float(values[-1]))

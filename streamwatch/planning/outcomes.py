"""The frequency tables of randomised tests, without and with an uplift score."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import structs
from numpy.random import Generator

from streamwatch.planning.model import Planting
from streamwatch.planning.tables import Change
from streamwatch.stats.auuc import areas, average_effect
from streamwatch.stats.variance import Measured
from streamwatch.summary import Summary, Uplift
from streamwatch.summary.histogram import Flags, Floats, Histogram, Integers
from streamwatch.summary.moments import Moments
from streamwatch.summary.uplift import GRID, OUTCOME_GRID, UNSCORED, ArmSums

_ZERO_INFLATED = 0.1  # The share of outcomes that are 0 from which they are taken for conversions or revenue
_SCORE_GROUPS = 32


@dataclass(frozen=True)
class _Assigned(ABC):
    """Each distinct event has a score, an arm, an outcome and a weight."""

    scores: Floats
    treated: Flags
    values: Floats
    weights: Floats  # [the mean weight and the mean squared weight, event]
    counts: Integers
    source: Uplift

    @staticmethod
    @abstractmethod
    def _measure(uplift: Uplift) -> Measured | None: ...

    @property
    def std(self) -> float:
        return math.sqrt(self._variance(structs.replace(self.source, units=None)) * self.source.n)

    @property
    def design_effect(self) -> float:
        if not (self.source.units and (std := self.std)):
            return 1.0
        return max(self._variance(self.source) * self.source.n / (std * std), 1.0)

    def summary(self, counts: Integers, *, keeps_units: bool = False) -> Summary:
        kept = counts.nonzero()[0]
        if not len(kept):
            return Summary()
        is_plain = self.source.is_unpaired
        keys = self.values + 0.0 if is_plain else self.scores
        kept = kept[keys[kept].argsort()]
        y, n, arm = self.values[kept], counts[kept].astype(np.float64), self.treated[kept]
        w, ww = n * self.weights[:, kept]
        amounts = [n, w * y, ww * y * y, *((w, ww, ww * y) if self.source.weighted else ())]
        bins = Histogram.summing(
            keys[kept], OUTCOME_GRID if is_plain else GRID, [(arm, 2, one) for one in amounts]
        )
        by_score = (
            Histogram(np.array([UNSCORED]), None, bins.sums.sum(axis=1, keepdims=True), 0)
            if is_plain
            else bins
        )
        units = self.source.units if keeps_units else None
        uplift = Uplift(
            int(n[arm].sum()), Moments.counting(y, n), by_score, units, bins if is_plain else None
        )
        return Summary(uplift.n, uplift=uplift)

    def _variance(self, uplift: Uplift) -> float:
        return (found.variance if (found := self._measure(uplift)) else None) or 0.0

    def _moved(
        self, moved: Integers, field: str, targets: Floats, chances: Floats, rng: Generator
    ) -> Summary:
        """Summarise these events, once so many of each have got a new score or value, drawn from the targets."""
        sources = moved.nonzero()[0]
        arrived = rng.multinomial(moved[sources], chances)
        origins, reached = arrived.nonzero()
        rows = np.append(np.arange(len(moved)), sources[origins])
        counts = np.append(self.counts - moved, arrived[origins, reached])
        both = replace(
            self,
            scores=self.scores[rows],
            treated=self.treated[rows],
            values=self.values[rows],
            weights=self.weights[:, rows],
        )
        getattr(both, field)[len(moved) :] = targets[reached]
        return both.summary(counts, keeps_units=True)


class Outcomes(_Assigned):
    """The events of a plain test."""

    @staticmethod
    def _measure(uplift: Uplift) -> Measured | None:
        return average_effect(uplift)

    @classmethod
    def of(cls, summary: Summary) -> Self | None:
        if (source := summary.uplift) is None or source.by_outcome is None:
            return None
        sums = ArmSums.of(source.by_outcome.sums)
        cells = sums.n.nonzero()
        n, values = sums.n[cells], sums.wy[cells] / sums.w[cells]
        weights = np.array([sums.w[cells], sums.ww[cells]]) / n
        return cls(np.full(len(n), UNSCORED), cells[0] == 1, values, weights, n.astype(np.int64), source)

    @property
    def planting(self) -> Planting:
        """Conversions and revenue change by how many people have any."""
        values = self.values
        has_zeros = self.counts[values == 0].sum() >= _ZERO_INFLATED * self.source.n or len(set(values)) == 2
        return "outcomes" if values.min() == 0 and has_zeros else "shift"

    def change(self, lift: float, higher_is_better: bool) -> Change | None:
        by = lift if higher_is_better else -lift
        if self.planting == "shift":
            return lambda summary, _: own._shifted(by) if (own := self.of(summary)) else summary
        # The events that move get an outcome of 0, or else one like those that are not 0.
        arrivals = self.values == 0 if by < 0 else self.values > 0
        targets, chances = self.values[arrivals], self.counts[arrivals] / self.counts[arrivals].sum()
        weights = self.counts * self.weights[0] * self.treated
        most = (weights * ~arrivals) @ (targets @ chances - self.values) / weights.sum()
        if not (most and (share := by / most) <= 1):
            return None

        def changed(summary: Summary, rng: Generator) -> Summary:
            if (own := self.of(summary)) is None:
                return summary
            moved = rng.binomial(own.counts, share * (own.treated & ((own.values > 0) == (by < 0))))
            return own._moved(moved, "values", targets, chances, rng)

        return changed

    def _shifted(self, by: float) -> Summary:
        return replace(self, values=self.values + by * self.treated).summary(self.counts, keeps_units=True)


class Ranking(_Assigned):
    """The events with an uplift score, in a few groups of scores.

    A summary has only the mean and variance of each group's outcomes in each arm, so two values with those stand
    for them. For outcomes of 0 or 1 that is exact.
    """

    @staticmethod
    def _measure(uplift: Uplift) -> Measured | None:
        return found.qini if (found := areas(uplift)) else None

    @classmethod
    def of(cls, summary: Summary) -> Self | None:
        if (source := summary.uplift) is None or source.is_unpaired:
            return None
        first = int(source.unscored > 0)
        scores, columns = source.histogram.low[first:], source.histogram.sums[:, first:]
        sizes = columns[0] + columns[1]
        starts = np.unique((sizes.cumsum() - sizes) * _SCORE_GROUPS // sizes.sum(), return_index=True)[1]
        middles = scores[(starts + np.append(starts[1:], len(scores)) - 1) // 2]
        sums = ArmSums.of(np.add.reduceat(columns, starts, axis=1))
        cells = sums.n.nonzero()
        n, wy, wwyy, w, ww, wwy = (one[cells] for one in sums)
        mean = wy / w
        variance = np.maximum((wwyy - 2 * mean * wwy) / ww + mean * mean, 0.0)
        values, counts = _two_values(n, mean, variance, source.outcome)
        weights = np.tile([w / n, ww / n], 2)
        return cls(np.tile(middles[cells[1]], 2), np.tile(cells[0] == 1, 2), values, weights, counts, source)

    @property
    def planting(self) -> Planting:
        return "ranking"

    def change(self, lift: float, higher_is_better: bool) -> Change | None:
        """Qini shrinks in proportion to the share of the scores that are random."""
        found = self._measure(self.source)
        if not (found and found.value and 0 <= (share := -lift / found.value) <= 1):
            return None
        targets, groups = np.unique(self.scores, return_inverse=True)
        chances = np.bincount(groups, self.counts) / self.counts.sum()

        def changed(summary: Summary, rng: Generator) -> Summary:
            if (own := self.of(summary)) is None:
                return summary
            return own._moved(rng.binomial(own.counts, share), "scores", targets, chances, rng)

        return changed


def _two_values(n: Floats, mean: Floats, variance: Floats, whole: Moments) -> tuple[Floats, Integers]:
    """Find a high and a low value, with counts, that have each cell's mean and variance. The low is near the least."""
    above = np.square(mean - whole.low)
    highs = np.round(n * above / (above + variance).clip(1e-300)).clip(1, np.maximum(n - 1, 1))
    odds = (n - highs) / highs
    values = np.append(mean + np.sqrt(variance * odds), mean - np.sqrt(variance / odds.clip(1e-18)))
    # Rounding errors beside zeros would make every other outcome look wild.
    values[np.abs(values) < 1e-6 * (whole.high - whole.low)] = 0.0
    return values, np.append(highs, n - highs).astype(np.int64)

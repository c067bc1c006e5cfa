"""How signals vary by themselves, at time scales from one interval to ten days."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from msgspec import Struct, field

from streamwatch.summary.histogram import Floats, Integers
from streamwatch.times import DAY, HOUR, Millis

# Time constants of the moving averages. The first holds the latest observation alone.
SCALES = np.array([1.0, *(HOUR * 3.0 ** np.arange(-3, 6))])
_LENGTHS = SCALES.tolist()

MEMORY = 56 * DAY  # the time constant with which variation is forgotten
# What is observed counts after one to two periods, so that a decline cannot widen its own range.
_PERIOD_OF_AGE, _LONGEST_PERIOD = 1 / 3, 3.5 * DAY
# Tails multiply a variance by kurtosis / 3, up to this. They start at it, with the weight of so many stretches.
_HEAVIEST, _HEAVY_PRIOR = 8.0, 10
# A scale starts at this share of the variance of the next shorter one, with the weight of so many stretches.
_INHERITED, _INHERITED_PRIOR = 0.7, 3


class Deviations(Struct, frozen=True):
    """One interval's value of each signal. Higher is better."""

    span: Millis  # since the observation before; may be 0
    weight: float  # the number of independent events that it is worth
    deviations: list[float]  # from the baseline
    squares: list[float]  # the mean square of one event's deviation


class Averages(Struct, frozen=True):
    """Moving averages, with a row for each signal and a column for each scale.

    The last two tables repeat one row, since on so few numbers broadcasting takes longer than the arithmetic.
    """

    deviations: Floats
    noise: Floats  # their sampling variance, going by the events in them
    per_event: Floats  # 1 over the number of independent events that a scale is worth
    weights: Floats  # of all observations in a scale
    span: Millis  # of the latest observation


class MovingSums(Struct):
    """Exponentially weighted sums of observations at every scale."""

    age: Millis = 0
    sums: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def filled(self) -> int:
        """The number of scales that are no longer than the time observed."""
        return bisect_right(_LENGTHS, self.age) or 1

    def add(self, seen: Deviations) -> Averages:
        rows, weight = len(seen.deviations), seen.weight
        sums = (np.array([1.0, *seen.deviations, 1.0, *seen.squares]) * weight).repeat(len(SCALES))
        if len(self.sums):
            sums += self.sums * fading(seen.span, rows + 1, rows + 1)
        self.age, self.sums = self.age + seen.span, sums
        table = sums.reshape(2, rows + 1, -1)
        firsts = table.take(_repeated(0, rows), axis=1)
        weights = firsts[0]
        squared = weights * weights
        return Averages(
            table[0, 1:] / weights, table[1, 1:] / squared, firsts[1] / squared, weights, seen.span
        )

    def clear(self, rows: Sequence[int]) -> None:
        """Make it as if these signals had been at their baselines all along."""
        self.restart(rows, len(self.sums) // (2 * len(SCALES)) - 1)

    def restart(self, rows: Sequence[int], signals: int) -> None:
        """Make room for so many signals, and clear these rows for new ones."""
        if len(self.sums):
            self.sums = restarted(self.sums, 2, [row + 1 for row in rows], signals + 1)


class VariationSums(Struct):
    """Weighted sums over time of three quantities for each signal and scale; see `Variation.add`."""

    weight: float = 0.0
    span: Millis = 0
    count: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros(1))

    def plus(self, later: "VariationSums") -> "VariationSums":
        kept = math.exp(-later.span / MEMORY)
        return VariationSums(
            kept * self.weight + later.weight,
            self.span + later.span,
            self.count + later.count,
            kept * self.sums + later.sums,
        )

    def restart(self, rows: Sequence[int], signals: int) -> None:
        if self.count:
            self.sums = restarted(self.sums, 3, rows, signals)


class Variation(Struct):
    """The variance of each moving average beyond sampling, as healthy traffic has shown it."""

    learnt: VariationSums = field(default_factory=VariationSums)
    waiting: VariationSums = field(default_factory=VariationSums)
    latest: VariationSums = field(default_factory=VariationSums)

    def add(self, seen: Deviations, averages: Averages, variances: Floats) -> None:
        """Learn from the averages after an observation. `variances` are those of one event, in each signal's row."""
        # Taken about the slowest average, so that a long drift is never learnt as variation.
        squares = averages.deviations - averages.deviations.take(_repeated(-1, len(SCALES)), axis=1)
        squares *= squares
        noise = np.maximum(averages.noise, variances * averages.per_event)
        latest = self.latest
        latest.sums = (
            latest.sums + seen.weight * np.concatenate([squares - noise, squares, squares * squares]).ravel()
        )
        latest.weight += seen.weight
        latest.span += seen.span
        latest.count += 1

    @property
    def is_due(self) -> bool:
        """Whether the latest period is over."""
        return self.latest.span >= min(_PERIOD_OF_AGE * self.learnt.span, _LONGEST_PERIOD)

    def advance(self) -> None:
        """End the latest period, and let the one before it count."""
        self.learnt, self.waiting, self.latest = self.learnt.plus(self.waiting), self.latest, VariationSums()

    def settle(self) -> None:
        """Let all that has been observed count."""
        self.advance()
        self.advance()

    def discard(self) -> None:
        """Forget what does not count yet."""
        self.waiting, self.latest = VariationSums(), VariationSums()

    def forget_latest(self, rows: Sequence[int]) -> None:
        """Forget of these signals what does not count yet. What was learnt stands in, so it is not diluted."""
        learnt = self.learnt
        for period in (self.waiting, self.latest):
            if period.count:
                table = period.sums.reshape(3, -1, len(SCALES)).copy()
                usual = learnt.sums.reshape(table.shape)[:, rows] / learnt.weight if learnt.count else 0.0
                table[:, rows] = usual * period.weight
                period.sums = table.ravel()

    def restart(self, rows: Sequence[int], signals: int) -> None:
        """Make room for so many signals, and forget all about these rows."""
        for sums in (self.learnt, self.waiting, self.latest):
            sums.restart(rows, signals)

    def variances(self, signals: int, *, with_tails: bool) -> Floats:
        """Give a row for each signal and a column for each scale. `with_tails` widens them for heavy tails."""
        learnt = self.learnt
        if not learnt.weight:
            return np.zeros((signals, len(SCALES)))
        excess, squares, fourths = learnt.sums.reshape(3, signals, -1) / learnt.weight
        stretches = np.minimum(learnt.span / (2 * SCALES), learnt.count)
        found = excess.clip(0.0)
        if with_tails:
            with np.errstate(all="ignore"):
                tails = np.fmin(fourths / squares / squares / 3, _HEAVIEST)
            found *= (stretches * tails + _HEAVY_PRIOR * _HEAVIEST) / (stretches + _HEAVY_PRIOR)
        for scale in range(1, len(SCALES)):
            prior = _INHERITED_PRIOR / (stretches[scale] + _INHERITED_PRIOR)
            found[:, scale] += prior * (_INHERITED * found[:, scale - 1] - found[:, scale])
        # What moves a day moves each of its hours, though thin hours may not show it.
        return np.maximum.accumulate(found[:, ::-1], axis=1)[:, ::-1].copy()


def restarted(sums: Floats, blocks: int, rows: Sequence[int], size: int) -> Floats:
    """Copy a flat table of [block, row, scale] with zeros in these rows, and in any that it needs to have `size`."""
    old, table = sums.reshape(blocks, -1, len(SCALES)), np.zeros((blocks, size, len(SCALES)))
    table[:, : old.shape[1]] = old
    table[:, list(rows)] = 0.0
    return table.ravel()


@lru_cache(maxsize=64)
def scale_of(length: Millis) -> int:
    """Find the scale whose average is most like the plain mean of a stretch of this length."""
    return max(int(SCALES.searchsorted(length * 0.87)) - 1, 0)  # 0.87 is half, times the root of the ratio


@lru_cache(maxsize=256)
def fading(span: Millis, sums: int, variances: int = 0) -> Floats:
    """Give the factors by which a flat table fades in this time: so many rows of sums, and then of their variances."""
    return np.asarray(np.exp(np.outer([1.0] * sums + [2.0] * variances, -span / SCALES)).ravel())


@cache
def _repeated(index: int, times: int) -> Integers:
    return np.full(times, index)

"""Keeps the count, mean, spread and range of a column."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, structs

from streamwatch.summary.histogram import Floats, Integers


class Moments(Struct, frozen=True, array_like=True):
    """Moments are updated by Welford's method, a batch at a time. What overflows is infinite or NaN, never wrong."""

    n: int
    mean: float
    squares: float  # of the deviations from the mean, summed
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        return cls.of_each(values, np.array([0, len(values)]))[0]

    @classmethod
    def of_each(cls, values: Floats, edges: Integers) -> list["Moments"]:
        """Take the moments of the values between each two edges."""
        starts = edges[:-1]
        n = edges[1:] - starts
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.add.reduceat(values, starts) / n
            if not (fits := np.isfinite(mean)).all():
                mean = np.where(fits, mean, np.add.reduceat(values / n.repeat(n), starts))
            is_constant = low == high
            mean[is_constant] = low[is_constant]  # a sum would round, and give a constant some spread
            deviations = mean.repeat(n)
            deviations -= values
            deviations *= deviations
            squares = np.add.reduceat(deviations, starts)
        squares[is_constant] = 0.0
        return list(map(cls, n.tolist(), mean.tolist(), squares.tolist(), low.tolist(), high.tolist()))

    @classmethod
    def counting(cls, values: Floats, counts: Floats) -> "Moments":
        """Take the moments of values that each came so many times."""
        n, low, high = int(counts.sum()), float(values.min()), float(values.max())
        mean = float(values @ counts) / n if low < high else low
        return cls(n, mean, float(np.square(values - mean) @ counts), low, high)

    @classmethod
    def merge(cls, batches: Iterable["Moments"]) -> "Moments":
        """Merge moments by the pairwise update of Chan, Golub and LeVeque."""
        others = iter(batches)
        n, mean, squares, low, high = structs.astuple(next(others))
        for one in others:
            step, share = one.mean - mean, one.n / (n + one.n)
            # Every evaluation merges dozens of these, and `isfinite`, `min` and `max` would take half of that time.
            mean = mean + step * share if step - step == 0.0 else mean * (1 - share) + one.mean * share
            squares += one.squares + step * step * n * share
            n += one.n
            if one.low < low:
                low = one.low
            if one.high > high:
                high = one.high
        return cls(n, mean, squares, low, high)

    @property
    def variance(self) -> float | None:
        """Return the sample variance, or None for one value and where it overflows."""
        return self.squares / (self.n - 1) if self.n > 1 and math.isfinite(self.squares) else None

    def mirrored(self) -> "Moments":
        return Moments(self.n, 0.0 - self.mean, self.squares, 0.0 - self.high, 0.0 - self.low)

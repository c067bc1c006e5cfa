"""The mean and variance of a statistic in a baseline, which no single wild value can set."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

_RANK = 3  # An interval is measured against the third largest, so two wild ones cannot vouch for a third.
_WILD = 3.0  # times that size


class Level(Struct):
    """An interval's size is the root mean square of its events' deviations from the level."""

    mean: float
    variance: float  # of one event
    weight: float
    largest: list[float]  # sizes, descending

    @classmethod
    def of(cls, intervals: Sequence[tuple[float, float, float]]) -> "Level":
        """Learn from each interval's weight, mean and variance of one event."""
        middle = statistics.median(mean for _, mean, _ in intervals)
        sizes = [math.hypot(mean - middle, math.sqrt(variance)) for _, mean, variance in intervals]
        largest = sorted(sizes, reverse=True)[:_RANK]
        level, most = cls(middle, 0.0, 0.0, largest), _WILD * largest[-1]
        for interval, size in zip(intervals, sizes, strict=True):
            if size <= most:
                level._include(*interval)
        level.largest = [min(size, most) for size in largest]
        return level

    @property
    def most(self) -> float:
        """The size beyond which an interval is wild."""
        return _WILD * self.largest[-1]

    def add(self, weight: float, mean: float, variance: float, rounding: float) -> None:
        """Learn an interval unless it is wild. Sizes up to `rounding` count as none."""
        size, most = math.sqrt((mean - self.mean) ** 2 + variance), self.most
        if size <= max(most, rounding):
            self._include(weight, mean, variance)
        if size > self.largest[-1]:
            # Wild intervals that keep coming raise the limit step by step, until they are part of the baseline.
            self.largest = sorted([*self.largest[:-1], min(size, most) if most > rounding else size])[::-1]

    def _include(self, weight: float, mean: float, variance: float) -> None:
        self.weight += weight
        share, step = weight / self.weight, mean - self.mean
        self.mean += share * step
        self.variance += share * (variance + (1 - share) * step * step - self.variance)

"""How a statistic varies from one healthy interval to the next."""

import math

from msgspec import Struct

from streamwatch.monitor.readings import WARM_UP_EVENTS, WARM_UP_INTERVALS

_DOUBT = 2.0  # standard deviations of the baseline's own error, or of its slow swings, that are no decay
_CHANCE = 1.5  # standard errors of the covariance of neighbouring intervals that are put down to chance


class Spread(Struct, frozen=True):
    """A running one-way analysis of variance, with intervals as the groups."""

    intervals: int = 0
    n: int = 0
    n_squared: float = 0.0  # summed over intervals, like the next four
    total: float = 0.0  # n * value
    noise: float = 0.0  # n^2 * sampling variance
    squares: float = 0.0  # of residuals: each value less the mean before it, scaled to one event's variance
    products: float = 0.0  # of neighbouring residuals
    residual: float = 0.0  # the last

    def plus(self, n: int, value: float, variance: float | None) -> "Spread":
        residual = (value - self.mean) * math.sqrt(n * self.n / (n + self.n))
        return Spread(
            self.intervals + 1,
            self.n + n,
            self.n_squared + n * n,
            self.total + n * value,
            self.noise + (n * residual * residual if variance is None else n * n * variance),
            self.squares + residual * residual,
            self.products + residual * self.residual,
            residual,
        )

    @property
    def mean(self) -> float:
        return self.total / self.n if self.n else 0.0

    @property
    def per_event(self) -> float:
        """Return n times the sampling variance of n events."""
        return self.noise / self.n

    @property
    def _weight(self) -> float:
        return self.n - self.n_squared / self.n

    @property
    def between(self) -> float:
        return max(self.squares - (self.intervals - 1) * self.per_event, 0.0) / self._weight

    def progress(self) -> float:
        return min(self.intervals / WARM_UP_INTERVALS, self.n / WARM_UP_EVENTS, 1.0)

    def beyond_sampling(self) -> tuple[float, float]:
        """Return the variance that intervals add independently, and how far off the mean a healthy stretch can be.

        What neighbouring intervals have in common, such as a daily cycle, does not average out as evidence
        accumulates. Nor does the error of the baseline. So both go into the second, and widen the margin.
        """
        gaps = self.intervals - 1
        if not gaps:
            return 0.0, _DOUBT * math.sqrt(self.per_event / self.n)
        weight, between = self._weight, self.between
        slow = min(max(self.products - _CHANCE * self.squares / math.sqrt(gaps), 0.0) / weight, between)
        error = self.per_event / self.n + between * self.n_squared / self.n**2
        return between - slow, _DOUBT * math.sqrt(slow + error)

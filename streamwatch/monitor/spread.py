"""How a statistic varies from one healthy interval to the next."""

import math

from msgspec import Struct

from streamwatch.times import DAY, Millis

WARM_UP_INTERVALS = 12
WARM_UP_EVENTS = 200

_DOUBT = 2.0  # standard deviations of the baseline's own error, or of its slow swings, that are no decay
# Past its first peak, a daily cycle falls by up to 2.6 standard deviations of the swings seen until then.
_EARLY_DOUBT = 3.0
_EARLY_MOST = (
    0.15  # standard deviations of one event; or a steady decline would go on widening its own margin
)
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

    def plus(self, n: int, value: float, variance: float | None, expected: float | None = None) -> "Spread":
        """`expected` stands in for the mean so far, where the value is a share at a threshold that moves."""
        surprise = value - (self.mean if expected is None else expected)
        residual = surprise * math.sqrt(n * self.n / (n + self.n))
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
        """n times the sampling variance of n events."""
        return self.noise / self.n

    @property
    def swing(self) -> float:
        """How far the true value of an interval strays from the mean, at two standard deviations."""
        return _DOUBT * math.sqrt(self._between) if self.intervals > 1 else 0.0

    @property
    def _weight(self) -> float:
        return self.n - self.n_squared / self.n

    @property
    def _between(self) -> float:
        return max(self.squares - (self.intervals - 1) * self.per_event, 0.0) / self._weight

    def progress(self, events: float = WARM_UP_EVENTS) -> float:
        return min(self.intervals / WARM_UP_INTERVALS, self.n / events, 1.0)

    def beyond_sampling(self, span: Millis, persistence: float = 0.0) -> tuple[float, float]:
        """The variance that intervals add independently, and how far off the mean a healthy stretch can be.

        What neighbouring intervals have in common, such as a daily cycle, does not average out as evidence
        accumulates. Nor does the error of the baseline. So both go into the second, and widen the margin.
        `span` is the time that the intervals stand for. `persistence` is the share of its sampling variance that
        an interval has in common with the next.
        """
        gaps = self.intervals - 1
        if not gaps:
            return 0.0, _DOUBT * math.sqrt(self.per_event / self.n)
        weight, between = self._weight, self._between
        slow = min(max(self.products - _CHANCE * self.squares / math.sqrt(gaps), 0.0) / weight, between)
        error = self.per_event / self.n + between * self.n_squared / self.n**2
        lingering = persistence * self.per_event * self.intervals / self.n  # a slow swing too
        doubt = _DOUBT * math.sqrt(slow + lingering + error)
        if span < DAY:
            early = math.sqrt(_EARLY_DOUBT**2 * slow + _DOUBT**2 * error)
            doubt = max(doubt, min(early, _EARLY_MOST * math.sqrt(self.per_event)))
        return between - slow, doubt

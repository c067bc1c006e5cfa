"""Estimates the mean of d, the paired difference. Take it from `Summary.differences(higher_is_better)`."""

import math

from scipy.special.cython_special import stdtr

from streamwatch.results import Estimate
from streamwatch.stats.variance import INDEPENDENT, Design, Measured, critical, design, estimate
from streamwatch.summary import Differences
from streamwatch.summary.histogram import Floats, Histogram
from streamwatch.summary.moments import Moments


def mean_design(differences: Differences) -> Design:
    """Estimate the design effect of repeated units on the variance of the mean."""
    if differences.units is None:
        return INDEPENDENT
    sizes = differences.units.histogram.sums.sum(axis=1)
    return design(differences.units.totals, sizes, differences.d.variance or 0.0, differences.n)


def mean_lift(differences: Differences) -> Measured:
    """Measure the mean of d and its variance. The means of the arms are `differences.a.mean` and `.b.mean`."""
    d = differences.d
    variance = d.variance
    return mean_design(differences).measured(d.mean, None if variance is None else variance / d.n, d.n - 1)


def t_test(differences: Differences) -> float | None:
    """Return the two-sided p-value of the paired t-test, or None where d has no spread."""
    mean = mean_lift(differences)
    if not mean.variance or not math.isfinite(mean.value):
        return None
    return float(2 * stdtr(float(mean.freedom), -abs(mean.value) / math.sqrt(mean.variance)))


def mean_interval(differences: Differences, confidence: float, span: float) -> Estimate | None:
    """Compute Student's interval, widened for the two kinds of data on which that covers too seldom.

    `span` is the width of the scores' range. Both sides are open if it is 0, or if the variance is unknown.
    """
    mean = mean_lift(differences)
    underflowed = not differences.d.squares and differences.d.low < differences.d.high
    if mean.variance is None or underflowed or not span:
        return mean.interval(confidence)
    t, error = critical(confidence, mean.freedom), math.sqrt(mean.variance)
    worth = differences.n / mean_design(differences).effect
    reaches = _lumpy_reaches(differences, t * t / worth, span)
    if not reaches:
        skew = skewness(differences.histogram, differences.histogram.sums[0], differences.d) / math.sqrt(
            worth
        )
        down, up = skewed_reaches(t, skew)
        reaches = error * down, error * up
    down, up = reaches
    return estimate(mean.value, mean.value - max(down, t * error), mean.value + max(up, t * error))


def skewness(histogram: Histogram, counts: Floats, moments: Moments) -> float:
    """Estimate the skewness of values from their bins, or return 0 if it is within chance of that."""
    middles = histogram.low if histogram.top is None else histogram.low / 2 + histogram.top / 2
    z = (middles - moments.mean) * (math.sqrt(moments.n) / math.sqrt(moments.squares))
    skew = float((counts * z).dot(z * z)) / moments.n
    return skew if abs(skew) > 2 * math.sqrt(6 / moments.n) else 0.0


def skewed_reaches(t: float, skew: float) -> tuple[float, float]:
    """Return an interval's lengths down and up in standard errors, by Hall's transformation of a skewed estimate."""
    if not (lean := abs(skew)):
        return t, t
    reach = 3 / lean * (1 - math.cbrt(1 - lean * (t + lean / 6)))
    return (t, reach) if skew > 0 else (reach, t)


def _lumpy_reaches(differences: Differences, weight: float, span: float) -> tuple[float, float] | None:
    """Find how far down and up the mean may be, if d is mostly one value or takes at most three.

    There the spread rests on a few events, and is smallest just when the mean is furthest off. So each side
    is where a score test would reject, had the mean got there by more of the largest steps seen (for 0/1
    values that is Wilson's interval). If no step was seen, `span` stands for one.
    """
    d, histogram = differences.d, differences.histogram
    counts = histogram.sums[0]
    if len(counts) > max(3, d.n // 2 + 1):
        return None
    mode = counts.argmax()
    common = float(histogram.low[mode])
    if len(counts) > 3 and (2 * counts[mode] <= d.n or common != histogram.high[mode]):
        return None
    if d.low == d.high:
        return (_score_reach(span, 0.0, weight),) * 2
    step = max(d.high - common, common - d.low)
    rooms = d.mean - max(common - step, -span), min(common + step, span) - d.mean
    return _score_reach(rooms[0], d.squares / d.n, weight), _score_reach(rooms[1], d.squares / d.n, weight)


def _score_reach(room: float, variance: float, weight: float) -> float:
    """Solve for a score interval's length x: x^2 = weight * (variance after moving x / room of events by `room`)."""
    if room <= 0:
        return 0.0
    half = weight * (room - variance / room) / 2
    return (half + math.sqrt(half * half + (1 + weight) * weight * variance)) / (1 + weight)

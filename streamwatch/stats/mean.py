"""The mean of d. Take the `Differences` from `Summary.differences(higher_is_better)`."""

import math

from scipy.special import stdtr

from streamwatch.results import Estimate
from streamwatch.stats.variance import INDEPENDENT, Design, Measured, critical, design, estimate
from streamwatch.summary import Differences


def mean_design(differences: Differences) -> Design:
    """What repeated units do to the variance of the mean."""
    if differences.units is None:
        return INDEPENDENT
    sizes = differences.units.histogram.sums.sum(axis=1)
    return design(differences.units.totals, sizes, differences.d.variance or 0.0, differences.n)


def mean_lift(differences: Differences) -> Measured:
    """The mean of d and its variance. The means of the arms are `differences.a.mean` and `.b.mean`."""
    d = differences.d
    variance = d.variance
    return mean_design(differences).measured(d.mean, None if variance is None else variance / d.n, d.n - 1)


def t_test(differences: Differences) -> float | None:
    """The two-sided p-value of the paired t-test; None where d has no spread."""
    mean = mean_lift(differences)
    if not mean.variance or not math.isfinite(mean.value):
        return None
    return float(2 * stdtr(mean.freedom, -abs(mean.value) / math.sqrt(mean.variance)))


def mean_interval(differences: Differences, confidence: float, span: float) -> Estimate | None:
    """Student's interval, widened where d is mostly one value or takes at most three.

    There the spread rests on a few events, and is smallest just when the mean is furthest off. So each side
    is where a score test would reject, had the mean got there by more of the largest steps seen (for 0/1
    values that is Wilson's interval). If no step was seen, `span`, the width of the scores' range, is one.
    """
    mean, d, histogram = mean_lift(differences), differences.d, differences.histogram
    counts = histogram.sums[0]
    mode = counts.argmax()
    common = float(histogram.low[mode])
    lumpy = len(counts) <= 3 or (2 * counts[mode] > d.n and common == histogram.high[mode])
    step = max(d.high - common, common - d.low) or span
    if not lumpy or mean.variance is None or not step:
        return mean.interval(confidence)
    t = critical(confidence, mean.freedom)
    weight = t * t * mean_design(differences).effect / d.n
    student = t * math.sqrt(mean.variance)
    down, up = (
        max(student, _score_reach(room, d.squares / d.n, weight))
        for room in (d.mean - max(common - step, -span), min(common + step, span) - d.mean)
    )
    if not mean.variance:  # the observed range may end at the one value seen, which proves no limit
        down = up = max(down, up)
    return estimate(d.mean, d.mean - down, d.mean + up)


def _score_reach(room: float, variance: float, weight: float) -> float:
    """The x with x^2 = weight * (the variance after moving a share x / room of the events by `room`)."""
    if room <= 0:
        return 0.0
    half = weight * (room - variance / room) / 2
    return (half + math.sqrt(half * half + (1 + weight) * weight * variance)) / (1 + weight)

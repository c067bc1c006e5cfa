"""Estimates quantiles and tail shares of d. Take it from `Summary.differences(higher_is_better)`."""

import math
from bisect import bisect_right
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special.cython_special import betainc, ndtri

from streamwatch.results import Estimate
from streamwatch.stats.variance import INDEPENDENT, Design, Measured, critical, design, estimate
from streamwatch.summary import Differences
from streamwatch.summary.histogram import Floats, Histogram

_FEW_BINS = 1000


def rank_of(n: int, level: float) -> int:
    """Return the rank, from 1, of the smallest value with at least `level` of `n` values at or below it."""
    return min(max(math.ceil(n * level), 1), n)


def values_at(differences: Differences, ranks: ArrayLike) -> Floats:
    """Return the order statistics of d at ranks from 1 to n. The values within a bin are spaced evenly."""
    return _locate(differences, np.asarray(ranks, np.float64))[1]


def quantile(differences: Differences, level: float) -> float:
    """Return a quantile of d as NumPy's `inverted_cdf` does: the UE at 1 - alpha, the floor at alpha."""
    return float(values_at(differences, [rank_of(differences.n, level)])[0])


def quantile_interval(
    differences: Differences, level: float, confidence: float, span: float
) -> Estimate | None:
    """Bound a quantile between two order statistics, rounded outward to the edges of their bins.

    A side that so few events cannot bound is at `span`, the width of the scores' range; open if that is 0.
    """
    n = worth = differences.n
    if differences.units:
        # The few busy units that decide the effect may all have missed a thin tail, so a wider tail counts too.
        wider = min(max(0.5, 1 - 2 * level), 2 * (1 - level))
        effect, freedom = max(tail_design(differences, share) for share in (1 - level, wider))
        # Korn and Graubard's effective size, which also pays for having estimated the effect.
        penalty = (critical(confidence, math.inf) / critical(confidence, freedom)) ** 2 if freedom else 0.0
        worth = int(n / effect * penalty)
    ranks, has_low, has_high = _interval_ranks(n, worth, level, confidence)
    if len(values := differences.histogram.low) == n:  # As in thin traffic, each value has a bin of its own.
        low, value, high = values.item(ranks[0] - 1), values.item(ranks[1] - 1), values.item(ranks[2] - 1)
    else:
        lowest, values, highest = _locate(differences, np.array(ranks, np.float64))
        low, value, high = lowest.item(0), values.item(1), highest.item(2)
    return estimate(value, low if has_low else -span or None, high if has_high else span or None)


def share_above(differences: Differences, threshold: float) -> Measured:
    """Measure the share of d at or above `threshold`."""
    n = differences.n
    over, equal = _split(differences.histogram, threshold)
    share = (over + equal) / n
    spread = max(share - share * share, 0.0)
    return tail_design(differences, share).measured(share, spread / (n - 1) if n > 1 else None, n - 1)


def tail_design(differences: Differences, share: float) -> Design:
    """Estimate the design effect of repeated units on the share of d in an upper tail of about that size.

    It is measured at the two nearest edges of the units' coarse histogram, and interpolated.
    """
    if differences.units is None:
        return INDEPENDENT
    tails = differences.units.histogram.sums[:, ::-1].cumsum(axis=1)
    sizes = tails[:, -1]
    edges = tails.sum(axis=0) / sizes.sum()
    last = max(len(edges) - 2, 0)  # the edge after it has every event above it
    after = int(edges.searchsorted(share))
    near = sorted({min(max(after - 1, 0), last), min(after, last)})
    found = [design(tails[:, at], sizes, float(edges[at] * (1 - edges[at])), differences.n) for at in near]
    effect = float(np.interp(share, edges[near], [each.effect for each in found]))
    return Design(effect, min(each.freedom for each in found))


def _locate(differences: Differences, ranks: Floats) -> tuple[Floats, Floats, Floats]:
    """Return for each rank the least that its value can be, the estimate, and the most."""
    histogram = differences.histogram
    counts = histogram.sums[0]
    if len(counts) == differences.n:
        values = histogram.low[ranks.astype(np.int64) - 1]
        return values, values, values
    first, before = 0, 0.0
    if len(counts) > _FEW_BINS:
        # No bin is empty, so a rank's bin lies in a narrow range, and a running sum of the others can be spared.
        wanted = ranks.ravel().tolist()
        first = max(int(min(wanted)) - (differences.n - len(counts)) - 1, 0)
        counts, before = counts[first : math.ceil(max(wanted))], np.add.reduce(counts[:first])
    ends = counts.cumsum()
    found = ends.searchsorted(ranks - before if first else ranks)
    low = histogram.low[first:].take(found)
    if histogram.top is None:
        return low, low, low
    high = histogram.top[first:].take(found)
    to_go = (ends[found] + before - ranks) / np.maximum(counts[found] - 1, 1)
    with np.errstate(invalid="ignore"):
        return low, np.where(low == high, low, high - (high - low) * to_go), high


def _split(histogram: Histogram, threshold: float) -> tuple[float, float]:
    """Count the values above the threshold, and those equal to it."""
    counts = histogram.sums[0]
    at = int(histogram.low.searchsorted(threshold, "right")) - 1
    over = float(np.add.reduce(counts[at + 1 :]))
    if at < 0 or threshold > histogram.high[at]:
        return over, 0.0
    low, high, count = float(histogram.low[at]), float(histogram.high[at]), float(counts[at])
    if low == high:
        return over, count
    if threshold in (low, high):
        return over + (count - 1) * (threshold == low), 1.0
    inside = (high - threshold) / (high - low)
    return over + 1 + (count - 2) * (inside if math.isfinite(inside) else 0.5), 0.0


@lru_cache(maxsize=4096)
def _interval_ranks(
    n: int, worth: int, level: float, confidence: float
) -> tuple[tuple[int, int, int], bool, bool]:
    """Find the ranks of a quantile's lower bound, value and upper bound, and whether each bound exists.

    The bounds are the closest that each miss with half the allowed chance, if the `n` values are `worth` so many.
    """
    miss, below, above = (1 - confidence) / 2, 0, 1
    if worth:
        below, above = _lower_rank(worth, level, miss), worth + 1 - _lower_rank(worth, 1 - level, miss)
    rank, scale = rank_of(n, level), n / max(worth, 1)
    ranks = min(max(math.floor(below * scale), 1), rank), rank, max(min(math.ceil(above * scale), n), rank)
    return ranks, below >= 1, above <= worth


def _lower_rank(n: int, level: float, miss: float) -> int:
    """Find the highest rank whose value lies above the quantile with a chance of at most `miss`, or else 0."""
    z = ndtri(miss)
    guess = n * level + z * math.sqrt(n * level * (1 - level))
    slack = 3 + z * z  # more than skew can move the binomial quantile from the normal one
    ranks = range(max(int(guess - slack), 1), min(int(guess + slack), n) + 1)
    safe = bisect_right(ranks, miss, key=lambda rank: betainc(n - rank + 1.0, float(rank), 1.0 - level))
    return ranks[safe - 1] if safe else 0

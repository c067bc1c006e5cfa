"""Finds wild values: the few outliers that dwarf all other differences or outcomes, such as a sentinel of -999."""

import math

import numpy as np
from msgspec import structs

from streamwatch.summary import Differences, Uplift
from streamwatch.summary.histogram import Floats, Histogram
from streamwatch.summary.moments import Moments

FACTOR = 20  # A wild value is this many times the size of the largest that is not.
_FEWEST_OTHERS = 5  # Fewer non-zero values than this do not show the usual size.
_MOST, _MOST_SHARE = 2, 0.01  # Extreme values are wild only up to this count or this share.
# Gains so far off are wild even if many, as when A's failures score -999.
_FLOOD_FACTOR, _FLOOD_SHARE = 1000, 0.25
_LOOKED_AT = 32  # Bins at each end


def difference_limit(differences: Differences) -> float | None:
    """Find the size above which a difference is wild, or None if none is."""
    if flood := _flood_limit(differences):
        return flood
    d = differences.d
    largest = max(-d.low, d.high)
    # The squares of a few wild values, and of the rest at a twentieth of their size, add up to no more than this.
    if largest * largest * (_MOST + 2 * _MOST_SHARE * d.n) < d.squares:
        return None
    # More values than can be wild are at least as large as the bin that is so far from either end.
    values, inward = differences.histogram.low, int(max(_MOST, _MOST_SHARE * d.n))
    if inward < min(len(values), _LOOKED_AT) and largest / FACTOR < max(-values[inward], values[-1 - inward]):
        return None
    counts = differences.histogram.sums[0]
    if len(values) > 2 * _LOOKED_AT:
        values, counts = (np.append(each[:_LOOKED_AT], each[-_LOOKED_AT:]) for each in (values, counts))
    return _limit(np.abs(values), counts, differences.n, differences.wins + differences.losses)


def within(differences: Differences, low: float, high: float) -> Differences | None:
    """Keep the differences from `low` to `high`. The arms' moments stay as they are, and units are dropped."""
    histogram = differences.histogram
    kept = (histogram.low >= low) & (histogram.low <= high)
    if kept.all() or not kept.any():
        return differences if kept.all() else None
    lows, highs, counts = histogram.low[kept], histogram.high[kept], histogram.sums[0][kept]
    middles = lows / 2 + highs / 2
    return structs.replace(
        differences,
        d=_moments(lows, highs, counts),
        wins=int(counts[middles > 0].sum()),
        losses=int(counts[middles < 0].sum()),
        histogram=Histogram(lows, None if histogram.top is None else highs, counts[None], histogram.shift),
        units=None,
    )


def outcome_limit(unpaired: Uplift) -> float | None:
    """Find the size above which an outcome of a plain test is wild, or None if none is."""
    if (histogram := unpaired.by_outcome) is None:
        return None
    sizes, counts = np.maximum(-histogram.low, histogram.high), histogram.sums[:2].sum(axis=0)
    return _limit(sizes, counts, unpaired.n, int(counts[sizes > 0].sum()))


def outcomes_within(unpaired: Uplift, limit: float) -> Uplift | None:
    """Keep the events of a plain test whose outcomes are no larger than `limit`. If any go, so do the units."""
    histogram = unpaired.by_outcome
    if histogram is None or (kept := np.maximum(-histogram.low, histogram.high) <= limit).all():
        return unpaired
    if not kept.any():
        return None
    sums = histogram.sums[:, kept]
    outcome = _moments(histogram.low[kept], histogram.high[kept], sums[:2].sum(axis=0))
    return Uplift(
        int(sums[1].sum()), outcome, unpaired.histogram.with_sums(sums.sum(axis=1, keepdims=True)), None
    )


@np.errstate(over="ignore")
def _moments(lows: Floats, highs: Floats, counts: Floats) -> Moments:
    """Take moments from bins, since subtracting a wild value from them would leave only rounding error."""
    moments = Moments.counting(lows / 2 + highs / 2, counts)
    return structs.replace(moments, low=float(lows[0]), high=float(highs[-1]))


@np.errstate(over="ignore", invalid="ignore")
def without_wild_outcomes(uplift: Uplift) -> Uplift | None:
    """Leave the wild outcomes out, or return None if there are none.

    Events with scores are kept only in cells of score and arm, so a cell that holds one gets its arm's average.
    """
    if uplift.is_unpaired:
        return outcomes_within(uplift, limit) if (limit := outcome_limit(uplift)) else None
    outcome = uplift.outcome
    largest = max(-outcome.low, outcome.high)
    if largest * largest * max(_MOST, _MOST_SHARE * outcome.n) < outcome.squares / 2:
        return None
    sums = uplift.histogram.sums
    sizes = np.sqrt(sums[4:6])
    limit = _limit(sizes.ravel(), np.ones(sizes.size), sizes.size, int(np.count_nonzero(sizes)))
    if limit is None or largest <= limit:
        return None
    is_wild, counts, sums = sizes > limit, sums[:2], sums.copy()
    others = np.where(is_wild, 0, counts).sum(axis=1, keepdims=True).clip(1)
    for row in (2, 4, 10)[: 2 + uplift.weighted]:  # The sums that have an outcome in them; see `ArmSums`
        average = np.where(is_wild, 0, sums[row : row + 2]).sum(axis=1, keepdims=True) / others
        np.multiply(average, counts, out=sums[row : row + 2], where=is_wild)
    mean, usual = float(sums[2:4].sum()) / uplift.n, limit / FACTOR
    squares = max(float(sums[4:6].sum()) - uplift.n * mean * mean, 0.0)
    moments = Moments(uplift.n, mean, squares, max(outcome.low, -usual), min(outcome.high, usual))
    return Uplift(uplift.treated, moments, uplift.histogram.with_sums(sums), None)


def wild_value(differences: Differences | None, uplift: Uplift | None) -> float | None:
    """Find the score or outcome behind the wildest value, as the event had it."""
    if differences and difference_limit(differences):
        return max(differences.observed_range, key=abs)
    if uplift and without_wild_outcomes(uplift):
        return max(uplift.outcome.low, uplift.outcome.high, key=abs)
    return None


def _flood_limit(differences: Differences) -> float | None:
    d = differences.d
    if d.high <= _FLOOD_FACTOR * max(-d.low, 0.0):
        return None
    values, counts = differences.histogram.low, differences.histogram.sums[0]
    sizes = np.maximum(values[:-1], -d.low)  # Of the largest difference up to each bin
    for at in np.flatnonzero((values[1:] / _FLOOD_FACTOR > sizes) & (sizes > 0)):
        gains = counts[at + 1 :].sum()
        if gains <= min(_FLOOD_SHARE * d.n, differences.wins + differences.losses - _FEWEST_OTHERS):
            return FACTOR * float(sizes[at])
    return None


def _limit(sizes: Floats, counts: Floats, n: int, nonzero: int) -> float | None:
    order = sizes.argsort()[::-1]
    sizes = sizes[order]
    gaps = np.flatnonzero(sizes[:-1] / FACTOR > sizes[1:])
    if not len(gaps):
        return None
    most = min(max(_MOST, _MOST_SHARE * n), nonzero - _FEWEST_OTHERS)
    gaps = gaps[counts[order].cumsum()[gaps] <= most]
    limit = FACTOR * float(sizes[gaps[-1] + 1]) if len(gaps) else 0.0
    return limit if 0 < limit < math.inf else None

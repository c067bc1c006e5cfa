"""Estimates the UE and floor of sparse click counts, from Beta posteriors that share one prior."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, digamma, expit, gammaincinv, gammaln, logit, ndtr, ndtri

_Floats: TypeAlias = NDArray[np.float64]

_FEW_UNITS = 4
_MIN_POINTS, _MAX_POINTS = 1 << 14, 1 << 19
_NORMAL_GRID = np.linspace(-5, 5, 81)
_LARGE_SHAPE = 12.0  # From here on, the cube root of a Gamma variable is normal to within 0.5% of its s.d.
# Steps of a Kronecker sequence, which spreads points evenly over the four-dimensional unit cube:
# powers of the root of x^5 = x + 1, which is to four dimensions what the golden ratio is to one.
_STEPS = 1.1673039782614187 ** -np.arange(1.0, 5.0)


@dataclass(frozen=True)
class BetaBinomial:
    ue: float
    floor: float
    prior: tuple[float, float]


def beta_binomial(
    clicks_a: ArrayLike,
    impressions_a: ArrayLike,
    clicks_b: ArrayLike,
    impressions_b: ArrayLike,
    alpha: float = 0.05,
    prior: tuple[float, float] | None = None,
) -> BetaBinomial:
    """Find quantiles of B's rate minus A's, pooled over the posteriors of one or more units.

    The integral over units and rates is taken at fixed points, so there is no seed.
    """
    counts = np.array([clicks_a, impressions_a, clicks_b, impressions_b], dtype=np.float64).reshape(4, -1)
    counts = counts[:, np.lexsort((counts[3], counts[1], counts[2], counts[0]))]
    prior = prior or fit_prior(counts[::2].ravel(), counts[1::2].ravel())
    differences = (_on_grid if counts.shape[1] <= _FEW_UNITS else _at_points)(counts, prior)
    floor, ue = np.quantile(differences, [alpha, 1 - alpha])
    return BetaBinomial(float(ue), float(floor), prior)


def fit_prior(clicks: _Floats, impressions: _Floats) -> tuple[float, float]:
    """Fit the Beta prior with the highest marginal likelihood. Without any impression it is uniform."""
    from scipy.optimize import minimize

    if not impressions.any():
        return 1.0, 1.0
    # The likelihood is a sum of terms in clicks, misses and impressions alone, which repeat a lot.
    terms = [np.unique(values, return_counts=True) for values in (clicks, impressions - clicks, impressions)]
    signs = np.array([-1.0, -1.0, 1.0]) / np.count_nonzero(impressions)

    def shapes(point: _Floats) -> _Floats:
        shares: _Floats = np.array([expit(point[0]), expit(-point[0]), 1.0])
        return shares * float(np.exp(point[1]))

    def loss(point: _Floats) -> tuple[float, _Floats]:
        at = shapes(point)
        value, slope = signs * np.transpose(
            [
                [times @ (f(shape + values) - f(shape)) for f in (gammaln, digamma)]
                for shape, (values, times) in zip(at, terms, strict=True)
            ]
        )
        return value.sum(), np.array([(slope[0] - slope[1]) * at[0] * at[1] / at[2], slope @ at])

    rate = (clicks.sum() + 0.5) / (impressions.sum() + 1)
    start = [logit(rate), min(-np.log(rate * (1 - rate)), 18)]
    limits = [(-25, 25), (-3, 18)]
    best = minimize(loss, start, jac=True, bounds=limits, method="L-BFGS-B", options={"gtol": 1e-7})
    a, b, _ = shapes(best.x)
    return float(a), float(b)


def _on_grid(counts: _Floats, prior: tuple[float, float]) -> _Floats:
    """Subtract each of a grid of A's posterior quantiles from each of B's: more exact, but slow per unit."""
    nodes = 512 // counts.shape[1]
    clicks, misses = counts[::2, :, None], (counts[1::2] - counts[::2])[:, :, None]
    rate_a, rate_b = betaincinv(prior[0] + clicks, prior[1] + misses, (np.arange(nodes) + 0.5) / nodes)
    differences: _Floats = rate_b[:, None, :] - rate_a[:, :, None]
    return differences


def _at_points(counts: _Floats, prior: tuple[float, float]) -> _Floats:
    """Evaluate the difference of the rates at quasi-random points, equally many for each unit."""
    units = counts.shape[1]
    per_unit = -(-min(max(_MIN_POINTS, 4 * units), _MAX_POINTS) // units)
    first, second = _normal_points(1 << (units * per_unit - 1).bit_length())[:, :, : units * per_unit]
    # Each point serves both ways round, so that identical arms give a floor of exactly minus the UE.
    points = np.stack([first, second], axis=1).reshape(2, 2, units, per_unit)
    return _rates(counts[2], counts[3], prior, points) - _rates(counts[0], counts[1], prior, points)[::-1]


@lru_cache(maxsize=2)
def _normal_points(count: int) -> _Floats:
    """Make quasi-random standard normal scores, as [arm, clicks or misses, point]."""
    uniform = (np.outer(_STEPS, np.arange(count)) + 0.5) % 1
    scores: _Floats = ndtri(uniform).clip(-4.99, 4.99)[[0, 2, 1, 3]].reshape(2, 2, count)
    return scores


def _rates(clicks: _Floats, impressions: _Floats, prior: tuple[float, float], points: _Floats) -> _Floats:
    hits = _gamma(prior[0] + clicks, points[0])
    return hits / (hits + _gamma(prior[1] + impressions - clicks, points[1]))


def _gamma(shapes: _Floats, scores: _Floats) -> _Floats:
    """Find the Gamma quantiles at normal scores, whose middle axis runs over `shapes`."""
    column = shapes[:, None]
    roots: _Floats = np.cbrt(column) * (1 - 1 / (9 * column)) + scores * (column ** (-1 / 6) / 3)
    if (small := shapes < _LARGE_SHAPE).any():
        distinct, row = np.unique(shapes[small], return_inverse=True)
        table = np.cbrt(gammaincinv(distinct[:, None], ndtr(_NORMAL_GRID)) + 1e-300).ravel()
        place = (scores[:, small] - _NORMAL_GRID[0]) / (_NORMAL_GRID[1] - _NORMAL_GRID[0])
        place += row[:, None] * len(_NORMAL_GRID)
        cell = place.astype(np.intp)
        roots[:, small] = table[cell] + np.diff(table)[cell] * (place - cell)
    return roots * roots * roots

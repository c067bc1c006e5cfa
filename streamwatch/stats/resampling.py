"""Computes the bootstrap distribution of a quantile exactly, without resampling.

The k-th smallest of n draws with replacement is the sorted value at rank ceil(n * Beta(k, n - k + 1)).
"""

import math

import numpy as np
from scipy.special import betainc, betaincinv

from streamwatch.stats.quantiles import rank_of, tail_design, values_at
from streamwatch.stats.records.pairs import Bootstrap, Resampled
from streamwatch.summary import Differences
from streamwatch.summary.histogram import Floats

_NEGLIGIBLE = 1e-9  # the chance of the ranks that the standard error leaves out, on each side


def resampled_tails(
    differences: Differences, alpha: float, confidence: float, values: int = 0, seed: int = 0
) -> Bootstrap:
    return Bootstrap(
        ue=resampled(differences, 1 - alpha, confidence, values, seed),
        floor=resampled(differences, alpha, confidence, values, seed),
    )


def resampled(
    differences: Differences, level: float, confidence: float, values: int = 0, seed: int = 0
) -> Resampled:
    """Bootstrap one quantile. With repeated units, the ranks spread as for the effective number of events."""
    n = differences.n
    k, effect = rank_of(n, level), tail_design(differences, 1 - level).effect
    shape = k / effect, (n - k + 1) / effect

    def ranks(shares: Floats) -> Floats:
        return np.ceil(n * shares).clip(1, n)

    chances = [0.5, (1 - confidence) / 2, (1 + confidence) / 2, 0.95, _NEGLIGIBLE, 1 - _NEGLIGIBLE]
    *wanted, first, last = ranks(betaincinv(*shape, chances))
    median, low, high, p95 = values_at(differences, wanted)
    reachable = np.arange(first - 1, last + 1)
    weights = np.diff(betainc(*shape, reachable / n))
    offsets = values_at(differences, reachable[1:]) - median
    drawn = ranks(np.random.default_rng(seed).beta(*shape, values)) if values else None
    return Resampled(
        median=median,
        low=low,
        high=high,
        p95=p95,
        standard_error=math.sqrt(weights @ (offsets - weights @ offsets) ** 2),
        values=None if drawn is None else values_at(differences, drawn).tolist(),
    )

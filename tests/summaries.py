"""Builds summaries straight from arrays, unchecked and without rows, for tests and simulations."""

import numpy as np
import polars as pl
import polars_hash

from streamwatch.events.batch import Events
from streamwatch.summary import Differences, Summary, Uplift, summarize
from streamwatch.summary.units import BUCKETS, buckets_of


def of_pairs(a, b, unit=None, exact=False, segments=None):
    """Summarise pairs of finite scores. `unit` holds labels of any type, and `segments` the `Labels` of each field."""
    scores = _floats(a)
    if not len(scores):
        return Summary()
    return Summary(
        len(scores), Differences.of(scores, _floats(b), _buckets(unit), exact, segments), exact=exact
    )


def of_uplift(score, treatment, outcome, propensity=None, unit=None, exact=False):
    """Summarise uplift events. NaN stands for a missing score or propensity."""
    scores, chance = _floats(score), None if propensity is None else _floats(propensity)
    if not len(scores):
        return Summary()
    uplift = Uplift.of(scores, np.asarray(treatment, bool), _floats(outcome), chance, _buckets(unit), exact)
    return Summary(len(scores), uplift=uplift, exact=exact)


def _floats(values):
    return np.asarray(values, np.float64)


def _buckets(unit):
    """Find each row's bucket. Whole numbers are hashed without a call into Polars, which is slow."""
    if unit is None:
        return None
    units = np.asarray(unit)
    if units.dtype.kind not in "iu":
        labels = pl.DataFrame({"unit": pl.Series(units.tolist(), strict=False).cast(pl.String)})
        return buckets_of(labels.select(polars_hash.col("unit").nchash.xxh3_64()).to_series())
    mixed = units.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
        mixed ^= mixed >> np.uint64(32)
    return (mixed % np.uint64(BUCKETS)).astype(np.int64)


def of_disagreement(a, b):
    """Summarise the disagreement of two models' predictions."""
    rows = pl.DataFrame({"score_a": _floats(a), "distance": np.abs(_floats(b) - _floats(a))})
    return summarize(Events(disagreements=rows), reservoir=0)

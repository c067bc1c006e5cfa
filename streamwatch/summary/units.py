"""Events of one unit (a user, say) are not independent, so sums are also kept per hash bucket of units.

A unit stays in its bucket for ever, so buckets are independent of each other in a window of any length.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars_hash
from numpy.typing import NDArray

from streamwatch.summary.histogram import Integers

BUCKETS = 64
NO_UNIT = -1


class Known(NamedTuple):
    rows: Integers | slice
    buckets: Integers


def buckets_of(units: pl.Series) -> Integers:
    """Each row's bucket, from the stable hash of its unit; `NO_UNIT` for a null."""
    return (units % BUCKETS).cast(pl.Int64).fill_null(NO_UNIT).to_numpy()


def buckets_of_labels(units: NDArray[Any]) -> Integers:
    """Each row's bucket, from the unit itself. Whole numbers are hashed without a call into Polars."""
    if units.dtype.kind not in "iu":
        labels = pl.DataFrame({"unit": pl.Series(units.tolist(), strict=False).cast(pl.String)})
        return buckets_of(labels.select(polars_hash.col("unit").nchash.xxh3_64()).to_series())
    mixed = units.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
        mixed ^= mixed >> np.uint64(32)
    return (mixed % np.uint64(BUCKETS)).astype(np.int64)


def known(buckets: Integers) -> Known | None:
    """The rows that name a unit. The others count as independent."""
    if buckets.min() != NO_UNIT:
        return Known(slice(None), buckets)
    rows = np.flatnonzero(buckets != NO_UNIT)
    return Known(rows, buckets[rows]) if len(rows) else None

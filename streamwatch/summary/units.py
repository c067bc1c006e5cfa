"""Events of one unit (a user, say) are not independent, so sums are also kept per hash bucket of units.

A unit stays in its bucket for ever, so buckets are independent of each other in a window of any length.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from streamwatch.summary.histogram import Integers

BUCKETS = 64
NO_UNIT = -1


class Known(NamedTuple):
    rows: Integers | slice
    buckets: Integers


def buckets_of(units: pl.Series) -> Integers:
    """Find each row's bucket from the stable hash of its unit. A null gives `NO_UNIT`."""
    return (units % BUCKETS).cast(pl.Int64).fill_null(NO_UNIT).to_numpy()


def known(buckets: Integers) -> Known | None:
    """Select the rows that name a unit. The others count as independent."""
    if buckets.min() != NO_UNIT:
        return Known(slice(None), buckets)
    rows = np.flatnonzero(buckets != NO_UNIT)
    return Known(rows, buckets[rows]) if len(rows) else None

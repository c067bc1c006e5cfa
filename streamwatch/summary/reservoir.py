"""A reservoir is a bottom-k sample: the rows with the smallest hashes, which stay uniform when merged."""

import numpy as np
import polars as pl

from streamwatch.summary.histogram import Hashes, Integers

RESERVOIR = 2048


def smallest(keys: Hashes, size: int) -> Integers:
    """Find the positions of the `size` smallest keys, and of any that tie with the last of them."""
    if len(keys) <= size:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, size - 1)[size - 1])


def in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort rows by key, and ties by their other columns, so that the order of arrival leaves no trace."""
    return rows.sort("key", *sorted(set(rows.columns) - {"key"}))


def trimmed(rows: pl.DataFrame, size: int) -> pl.DataFrame:
    if rows.height > size:
        rows = rows[smallest(rows["key"].to_numpy(), size)]
    return in_order(rows).head(size) if rows.height > size else rows

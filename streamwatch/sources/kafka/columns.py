"""Builds Polars columns from arrays and spans."""

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.sources.kafka.compiled import BUFFER, BYTES, INTEGERS, Bytes, compiled
from streamwatch.sources.spans import Integers, Spans


def with_nulls(column: pl.Series, is_null: npt.NDArray[np.bool_]) -> pl.Series:
    return column.scatter(np.flatnonzero(is_null), None) if is_null.any() else column


def texts(spans: Spans) -> pl.Series:
    """Return the spans as a column of text. Raises Polars' `ComputeError` if one is not UTF-8."""
    sizes = spans.sizes.clip(0)
    # Polars copies what it is given, and the spans are mostly a small part of their buffer.
    packed = np.empty(sizes.sum(), np.uint8)
    _pack(np.frombuffer(spans.data, np.uint8), spans.starts, sizes, packed)
    whole, starts = (
        pl.Series([packed.tobytes()]),
        with_nulls(pl.Series(sizes.cumsum() - sizes), spans.sizes < 0),
    )
    sliced = pl.lit(whole).first().bin.slice(pl.lit(starts), pl.lit(pl.Series(sizes)))
    return pl.select(sliced).to_series().cast(pl.String)


@compiled(BYTES, INTEGERS, INTEGERS, BUFFER)
def _pack(data: Bytes, starts: Integers, sizes: Integers, packed: Bytes) -> None:
    filled = 0
    for row in range(len(starts)):
        for at in range(sizes[row]):
            packed[filled + at] = data[starts[row] + at]
        filled += sizes[row]

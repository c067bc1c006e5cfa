"""Builds Polars columns from arrays and spans."""

import nanoarrow
import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.sources.kafka.compiled import BUFFER, BYTES, INTEGERS, Bytes, compiled
from streamwatch.sources.spans import Integers, Spans

_BINARY = nanoarrow.c_schema(nanoarrow.large_binary())


def with_nulls(column: pl.Series, is_null: npt.NDArray[np.bool_]) -> pl.Series:
    return column.scatter(np.flatnonzero(is_null), None) if is_null.any() else column


def texts(spans: Spans) -> pl.Series:
    """Return the spans as a column of text. Raises Polars' `ComputeError` if one is not UTF-8."""
    bounds = np.zeros(len(spans) + 1, np.int64)
    np.maximum(spans.sizes, 0).cumsum(out=bounds[1:])
    packed = np.empty(bounds[-1], np.uint8)
    _pack(np.frombuffer(spans.data, np.uint8), spans.starts, bounds, packed)
    is_valid = np.packbits(spans.sizes >= 0, bitorder="little")
    array = nanoarrow.c_array_from_buffers(_BINARY, len(spans), [is_valid, bounds, packed])
    return pl.Series(array).cast(pl.String)


@compiled(BYTES, INTEGERS, INTEGERS, BUFFER)
def _pack(data: Bytes, starts: Integers, bounds: Integers, packed: Bytes) -> None:
    for row in range(len(starts)):
        shift = starts[row] - bounds[row]
        for at in range(bounds[row], bounds[row + 1]):
            packed[np.uint64(at)] = data[np.uint64(at + shift)]

"""Takes a frame apart into Arrow's buffers for the way between processes, and puts it together again.

Polars' own formats for that copy each column several times and check its text anew.
"""

from functools import cache
from pickle import PickleBuffer
from typing import Any, NamedTuple

import nanoarrow
import numpy as np
import polars as pl


class Column(NamedTuple):
    name: str
    dtype: pl.DataType  # Not a nested one
    length: int
    offset: int
    null_count: int
    buffers: list[PickleBuffer | None]


def taken_apart(frame: pl.DataFrame) -> list[Column]:
    columns = []
    for column in frame.rechunk():
        (array,) = nanoarrow.c_array_stream(column)
        buffers = [
            PickleBuffer(np.frombuffer(buffer, np.uint8).data) if buffer.size_bytes else None
            for buffer in array.view().buffers
        ]
        columns.append(
            Column(column.name, column.dtype, array.length, array.offset, array.null_count, buffers)
        )
    return columns


def put_together(columns: list[Column]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(_array(column)).alias(column.name) for column in columns])


def _array(column: Column) -> Any:
    schema, counts = _schema(column.dtype), (column.null_count, column.offset)
    return nanoarrow.c_array_from_buffers(
        schema, column.length, column.buffers, *counts, validation_level="none"
    )


@cache
def _schema(dtype: pl.DataType) -> Any:
    return nanoarrow.c_array_stream(pl.Series(dtype=dtype)).get_schema()

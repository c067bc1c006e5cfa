"""Builds Polars columns from arrays and spans."""

import nanoarrow
import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.sources.kafka.compiled import BUFFER, BYTES, INTEGERS, WORDS, Bytes, Words, compiled, inlined
from streamwatch.sources.spans import Integers, Spans

_TEXT, _BINARY = map(nanoarrow.c_schema, (nanoarrow.string_view(), nanoarrow.binary_view()))
# Arrow's view of a value is four words: its size, and then its bytes if they fit. For a longer value they are its
# first four bytes, the number of a buffer, and its place in that.
_VIEW_WORDS, _INLINE_BYTES, _PREFIX_BYTES = 4, 12, 4


def with_nulls(column: pl.Series, is_null: npt.NDArray[np.bool_]) -> pl.Series:
    return column.scatter(np.flatnonzero(is_null), None) if is_null.any() else column


def texts(spans: Spans) -> pl.Series:
    """Return the spans as a column of text. Raises Polars' `ComputeError` if one is not UTF-8."""
    views = np.zeros(_VIEW_WORDS * len(spans), np.uint32)
    long = np.empty(spans.sizes.sum(where=spans.sizes > _INLINE_BYTES), np.uint8)
    data = np.frombuffer(spans.data, np.uint8)
    is_ascii = _view(data, spans.starts, spans.sizes, views, views.view(np.uint8), long)
    is_valid = np.packbits(spans.sizes >= 0, bitorder="little")
    buffers = [is_valid, views, long, np.array([len(long)])]
    array = nanoarrow.c_array_from_buffers(
        _TEXT if is_ascii else _BINARY, len(spans), buffers, validation_level="none"
    )
    return pl.Series(array).cast(pl.String)


@inlined
def _copy(source: Bytes, start: int, target: Bytes, to: int, size: int) -> int:
    """Copy some bytes, and return the bits that are set in any of them."""
    bits = 0
    for at in range(size):
        target[np.uint64(to + at)] = byte = source[np.uint64(start + at)]
        bits |= byte
    return bits


@compiled(BYTES, INTEGERS, INTEGERS, WORDS, BUFFER, BUFFER)
def _view(data: Bytes, starts: Integers, sizes: Integers, words: Words, views: Bytes, long: Bytes) -> bool:
    """Fill in the views, which are given as `words` too, and the `long` values. Tell whether all bytes are ASCII."""
    end, bits = 0, 0
    for row in range(len(starts)):
        start, size, word = starts[row], max(sizes[row], 0), _VIEW_WORDS * row
        words[word] = size
        if size <= _INLINE_BYTES:
            bits |= _copy(data, start, views, 4 * word + 4, size)
        else:
            _copy(data, start, views, 4 * word + 4, _PREFIX_BYTES)
            bits |= _copy(data, start, long, end, size)
            words[word + 3], end = end, end + size
    return bits < 0x80

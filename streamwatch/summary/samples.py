"""Turns the rows of reservoirs into columns of bytes and back, many reservoirs at a time.

A call into Polars costs as much as a thousand rows, so frames are stacked, converted once, and cut apart as arrays.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import nanoarrow
import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamwatch.events.hashing import hash_text
from streamwatch.summary.histogram import Integers
from streamwatch.summary.packing import PackedIntegers, PackedNumbers, PackedText, packed

_TEXT = "text"
_STRINGS = nanoarrow.c_schema(nanoarrow.large_string())


class Plain(Struct, array_like=True, tag=3):
    """These values are quick to write and read. Integers are narrowed, and take no bytes if all are `base`."""

    dtype: str
    content: memoryview
    base: int = 0

    def unpacked(self, size: int) -> NDArray[Any]:
        values = np.frombuffer(self.content, self.dtype) if self.content else np.zeros(size, self.dtype)
        return values.astype(np.int64) + self.base if self.base else values


class Column(Struct, array_like=True):
    name: str
    dtype: str  # NumPy's, or `_TEXT`
    end: str  # It follows each string, and is in none.
    values: Plain | PackedNumbers | PackedText  # With 0 or the empty string for a null
    nulls: Plain | PackedIntegers | None


class Table(Struct, array_like=True):
    height: int
    columns: list[Column]


# Bytes are Arrow IPC, as in stores of format 1. It also takes a frame with a type that `Column` does not know.
EncodedRows: TypeAlias = Table | bytes


def encode_rows(frames: Sequence[pl.DataFrame], *, compress: bool) -> list[EncodedRows]:
    """Encode each frame. To `compress` takes longer, and puts the rows in order of time."""
    alike, encoded = defaultdict(list), dict[int, EncodedRows]()
    for at, frame in enumerate(frames):
        alike[*frame.columns, *frame.dtypes, bool(frame.height)].append(at)
    for places in alike.values():
        own = [frames[at] for at in places]
        if own[0].height and all(map(_is_known, own[0].dtypes)):
            encoded.update(zip(places, _tables(own, compress), strict=True))
        else:
            encoded.update({at: frames[at].write_ipc_stream(None).getvalue() for at in places})
    return [encoded[at] for at in range(len(frames))]


def decode_rows(encoded: Sequence[EncodedRows]) -> list[pl.DataFrame]:
    alike, frames = defaultdict(list), {}
    for at, one in enumerate(encoded):
        if isinstance(one, Table):
            alike[tuple((column.name, column.dtype, column.end) for column in one.columns)].append((at, one))
        else:
            frames[at] = pl.read_ipc_stream(one)
    for numbered in alike.values():
        heights = [table.height for _, table in numbered]
        pieces = zip(*(table.columns for _, table in numbered), strict=True)
        rows = _with_keys_toggled(pl.DataFrame([_series(columns, heights) for columns in pieces]))
        for (at, table), start in zip(numbered, accumulate(heights, initial=0), strict=False):
            frames[at] = rows.slice(start, table.height)
    return [frames[at] for at in range(len(encoded))]


def _is_known(dtype: pl.DataType) -> bool:
    return dtype in (pl.Int64, pl.UInt64, pl.UInt8, pl.Float64, pl.Boolean, pl.String)


def _with_keys_toggled(rows: pl.DataFrame) -> pl.DataFrame:
    """A key is nearly always the hash of the id. XOR with that makes it 0, and a second XOR brings it back."""
    if "id" not in rows.columns or "key" not in rows.columns:
        return rows
    return rows.with_columns(pl.col("key") ^ hash_text(pl.col("id")).fill_null(0))


def _tables(frames: list[pl.DataFrame], compress: bool) -> Iterator[Table]:
    heights = [frame.height for frame in frames]
    edges, rows = np.cumsum([0, *heights]), pl.concat(frames, rechunk=True)
    if compress and "time" in rows.columns:
        times = rows["time"].fill_null(0).to_numpy()
        rows = rows[np.lexsort((times, np.arange(len(frames)).repeat(heights)))]
    columns = [_columns(series, edges, compress) for series in _with_keys_toggled(rows)]
    return map(Table, heights, map(list, zip(*columns, strict=True)))


def _columns(series: pl.Series, edges: Integers, compress: bool) -> list[Column]:
    """Encode each piece of a column."""
    nulls: Sequence[Any] = [None] * (len(edges) - 1)
    if series.has_nulls():
        nulls = _numbers(series.is_null().to_numpy(), edges, compress)
        series = series.fill_null("") if series.dtype == pl.String else series.fill_null(strategy="zero")
    values: Sequence[Plain | PackedNumbers | PackedText]
    if series.dtype == pl.String:
        dtype, (end, values) = _TEXT, _strings(series, edges, compress)
    else:
        array = series.to_numpy()
        dtype, end, values = array.dtype.str, "", _numbers(array, edges, compress)
    name = series.name
    return [Column(name, dtype, end, *piece) for piece in zip(values, nulls, strict=True)]


def _numbers(values: NDArray[Any], edges: Integers, compress: bool) -> Sequence[Plain | PackedNumbers]:
    pieces = list(pairwise(edges.tolist()))
    if compress:
        return [packed(values[start:stop]) for start, stop in pieces]
    bases = np.zeros(len(pieces), np.int64)
    if values.dtype.kind != "f":
        values = values.view(np.int64) if values.itemsize == 8 else values.astype(np.int64)
        bases = np.minimum.reduceat(values, edges[:-1])
        widest = int((np.maximum.reduceat(values, edges[:-1]) - bases).view(np.uint64).max())
        narrow = np.min_scalar_type(widest)
        values = values.astype(narrow) - bases.astype(narrow).repeat(np.diff(edges)) if widest else values[:0]
    dtype, content = values.dtype.str, values.data
    return [
        Plain(dtype, content[start:stop], base)
        for (start, stop), base in zip(pieces, bases.tolist(), strict=True)
    ]


def _strings(series: pl.Series, edges: Integers, compress: bool) -> tuple[str, Sequence[Plain | PackedText]]:
    end, text = "\0", _joined(series, "\0")
    if len(text) - np.count_nonzero(text) != len(series):
        end += secrets.token_hex(8)
        text = _joined(series, end)
    lengths = series.str.len_bytes().to_numpy().astype(np.int64) + len(end)
    cuts = pairwise(accumulate(np.add.reduceat(lengths, edges[:-1]).tolist(), initial=0))
    if not compress:
        return end, [Plain("u1", text.data[start:stop]) for start, stop in cuts]
    pieces = zip(cuts, np.split(lengths, edges[1:-1]), strict=True)
    return end, [PackedText.of(text[start:stop], own) for (start, stop), own in pieces]


def _joined(series: pl.Series, end: str) -> NDArray[np.uint8]:
    return np.frombuffer(series.extend_constant("", 1).str.join(end).cast(pl.Binary).item(), np.uint8)


def _split(text: NDArray[np.uint8], end: str) -> pl.Series:
    """Undo `_joined`. Polars' own `split` takes twice as long, and several copies of the text."""
    stops = np.flatnonzero(text == 0) + 1
    for byte in end[1:].encode():
        stops = stops[text[stops] == byte] + 1
    array = nanoarrow.c_array_from_buffers(_STRINGS, len(stops), [None, np.append(0, stops), text])
    return pl.Series(array).str.head(-len(end))


def _series(pieces: Sequence[Column], heights: list[int]) -> pl.Series:
    name, dtype, end = pieces[0].name, pieces[0].dtype, pieces[0].end
    sized = list(zip(pieces, heights, strict=True))
    arrays = [piece.values.unpacked(height) for piece, height in sized]
    if dtype == _TEXT:
        series = _split(np.concatenate(arrays), end).alias(name)
    else:
        series = pl.Series(name, np.concatenate(arrays, dtype=dtype, casting="unsafe"))
    if any(piece.nulls for piece in pieces):
        nulls = [piece.nulls.unpacked(height) if piece.nulls else np.zeros(height) for piece, height in sized]
        return series.set(pl.Series(np.concatenate(nulls) != 0), None)
    return series

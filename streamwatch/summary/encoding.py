"""Encodes summaries as bytes: a version byte, MessagePack, and a CRC-32C of both.

The body holds all that evaluation needs. The sample holds the reservoirs' rows, in columns.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import lz4.block
import numpy as np
import polars as pl
from crc32c import crc32c
from msgspec import DecodeError, convert, msgpack, structs

from streamwatch.errors import StreamwatchError
from streamwatch.summary.packing import PackedNumbers, packed
from streamwatch.summary.samples import EncodedRows, decode_rows, encode_rows
from streamwatch.summary.whole import Summary

VERSION = 1

_T = TypeVar("_T")


class DamagedSummaryError(StreamwatchError):
    """Stored bytes are not a summary that this version can read."""


def encode(summary: Summary) -> tuple[bytes, bytes]:
    """Encode a summary as its body and its sample, which is empty where no rows are kept."""
    return encode_all([summary])[0]


def encode_all(summaries: Sequence[Summary], *, compress: bool = False) -> list[tuple[bytes, bytes]]:
    """Encode summaries, which is far quicker than one by one if they keep rows.

    To `compress` them leaves about a third of the bytes, and is worth the time for those that are kept for long.
    """
    frames = [rows for summary in summaries for rows in summary.rows.values()]
    rows = iter(encode_rows(frames, compress=compress) if frames else ())
    encoder = _COMPRESSING_ENCODER if compress else _ENCODER
    return [
        (
            _sealed(structs.replace(one, reservoir=0, rows={}), encoder),
            _sealed((one.reservoir, {kind: next(rows) for kind in one.rows}), encoder) if one.rows else b"",
        )
        for one in summaries
    ]


def decode(body: bytes, sample: bytes | None = None) -> Summary:
    """Decode a summary. Without its sample it has no rows, but gives the same figures."""
    return decode_all([(body, sample)])[0] if sample else _opened(body, _BODY)


def decode_all(encoded: Iterable[tuple[bytes, bytes | None]]) -> list[Summary]:
    """Decode bodies with their samples, which is far quicker than one by one."""
    summaries, samples = list[Summary](), {}
    for body, sample in encoded:
        if sample:
            samples[len(summaries)] = _opened(sample, _SAMPLE)
        summaries.append(_opened(body, _BODY))
    if samples:
        frames = iter(decode_rows([rows for _, kinds in samples.values() for rows in kinds.values()]))
        for at, (reservoir, kinds) in samples.items():
            rows = {kind: next(frames) for kind in kinds}
            summaries[at] = structs.replace(summaries[at], reservoir=reservoir, rows=rows)
    return summaries


def encode_frames(frames: Sequence[pl.DataFrame]) -> list[bytes]:
    """Encode frames by themselves, in the form of a sample's rows."""
    return [_sealed(rows, _ENCODER) for rows in encode_rows(frames, compress=False)]


def decode_frames(encoded: Iterable[bytes]) -> list[pl.DataFrame]:
    return decode_rows([_opened(one, _ROWS) for one in encoded])


def _sealed(content: object, encoder: msgpack.Encoder) -> bytes:
    buffer = bytearray([VERSION])
    encoder.encode_into(content, buffer, 1)
    buffer += crc32c(buffer).to_bytes(4)
    return bytes(buffer)


def _opened(sealed: bytes, decoder: msgpack.Decoder[_T]) -> _T:
    view = memoryview(sealed)
    if len(view) < 6 or crc32c(view[:-4]) != int.from_bytes(view[-4:]):
        raise DamagedSummaryError(
            "a stored summary is damaged (wrong checksum); restore the store from a backup"
        )
    if view[0] != VERSION:
        raise DamagedSummaryError(
            f"a stored summary has format {view[0]}, and this streamwatch reads format {VERSION}; "
            "run the version that wrote it, or start with a new store"
        )
    try:
        return decoder.decode(view[1:-4])
    except DecodeError as error:
        raise DamagedSummaryError(f"a stored summary is damaged ({error})") from error


def _pack(array: Any) -> tuple[str, tuple[int, ...], bytes | memoryview]:
    """Pack an array. Tables of sums are mostly small whole numbers and shrink well; values and keys do not."""
    if array.ndim == 1:
        return array.dtype.str, array.shape, np.ascontiguousarray(array).data
    # On the usual small table, `min`, `max` and `all` would take most of a summary's time.
    if array.size and array.item(array.argmin()) >= 0 and (largest := array.item(array.argmax())) < 2**32:
        narrow = array.astype(np.min_scalar_type(int(largest)))
        if not np.count_nonzero(narrow != array):
            array = narrow
    return array.dtype.str, array.shape, lz4.block.compress(array.tobytes())


def _pack_tightly(array: Any) -> tuple[str, tuple[int, ...], PackedNumbers]:
    return array.dtype.str, array.shape, packed(array.ravel())


def _unpack(_: type, stored: Any) -> Any:
    dtype, shape, content = stored
    if isinstance(content, list):
        return convert(content, PackedNumbers).unpacked(math.prod(shape)).astype(dtype).reshape(shape)
    if len(shape) == 1:
        return np.frombuffer(content, dtype)
    return np.ndarray(shape, dtype, lz4.block.decompress(content)).astype(np.float64, copy=False)


_ENCODER = msgpack.Encoder(enc_hook=_pack)
_COMPRESSING_ENCODER = msgpack.Encoder(enc_hook=_pack_tightly)
_BODY = msgpack.Decoder(Summary, dec_hook=_unpack)
_ROWS: msgpack.Decoder[EncodedRows] = msgpack.Decoder(EncodedRows)
_SAMPLE = msgpack.Decoder(tuple[int, dict[str, EncodedRows]])

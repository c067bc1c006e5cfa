"""Encodes summaries as bytes: a version byte, MessagePack, and a CRC-32C of both.

The body holds all that evaluation needs. The sample holds the reservoirs' rows, as Arrow IPC.
"""

import io
from typing import Any, TypeVar

import lz4.block
import numpy as np
import polars as pl
from crc32c import crc32c
from msgspec import DecodeError, msgpack, structs

from streamwatch.errors import StreamwatchError
from streamwatch.summary.whole import Summary

VERSION = 1

_T = TypeVar("_T")


class DamagedSummaryError(StreamwatchError):
    """Stored bytes are not a summary that this version can read."""


def encode(summary: Summary, *, compress: bool = False) -> tuple[bytes, bytes]:
    """Encode a summary as its body and its sample, which is empty where no rows are kept.

    To `compress` the sample halves it, and is worth the time for one that is kept for long.
    """
    body = _sealed(structs.replace(summary, reservoir=0, rows={}))
    if not summary.rows:
        return body, b""
    return body, _sealed(
        (summary.reservoir, {kind: _ipc(rows, compress) for kind, rows in summary.rows.items()})
    )


def decode(body: bytes, sample: bytes | None = None) -> Summary:
    """Decode a summary. Without its sample it has no rows, but gives the same figures."""
    summary = _opened(body, _BODY)
    if not sample:
        return summary
    reservoir, frames = _opened(sample, _SAMPLE)
    rows = {kind: pl.read_ipc_stream(frame) for kind, frame in frames.items()}
    return structs.replace(summary, reservoir=reservoir, rows=rows)


def _sealed(content: object) -> bytes:
    buffer = bytearray([VERSION])
    _ENCODER.encode_into(content, buffer, 1)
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


def _ipc(rows: pl.DataFrame, compress: bool) -> memoryview:
    buffer = io.BytesIO()
    rows.write_ipc_stream(buffer, compression="zstd" if compress else "uncompressed")
    return buffer.getbuffer()


def _pack(array: Any) -> tuple[str, tuple[int, ...], bytes | memoryview]:
    """Pack an array. Tables of sums are mostly small whole numbers and shrink well; values and keys do not."""
    if array.ndim == 1:
        return array.dtype.str, array.shape, np.ascontiguousarray(array).data
    if array.size and array.min() >= 0 and (largest := array.max()) < 2**32:
        narrow = array.astype(np.min_scalar_type(int(largest)))
        if (narrow == array).all():
            array = narrow
    return array.dtype.str, array.shape, lz4.block.compress(array.tobytes())


def _unpack(_: type, packed: Any) -> Any:
    dtype, shape, content = packed
    if len(shape) == 1:
        return np.frombuffer(content, dtype)
    return np.ndarray(shape, dtype, lz4.block.decompress(content)).astype(np.float64, copy=False)


_ENCODER = msgpack.Encoder(enc_hook=_pack)
_BODY = msgpack.Decoder(Summary, dec_hook=_unpack)
_SAMPLE = msgpack.Decoder(tuple[int, dict[str, bytes]])

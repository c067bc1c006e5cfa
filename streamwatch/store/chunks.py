"""The encodings inside a chunk of pending rows."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import zstandard

# Packing and unpacking release the interpreter's lock, and while joins run, the reader's core has time to spare.
in_parallel = ThreadPoolExecutor(2, "chunks").map


def pack(rows: pl.DataFrame) -> bytes:
    plain = rows.write_ipc_stream(None, compression="uncompressed").getbuffer()
    return zstandard.ZstdCompressor(level=-5, write_checksum=True).compress(plain)


def unpack(packed: bytes) -> pl.DataFrame | None:
    """Return the rows, or None if the bytes are damaged."""
    try:
        return pl.read_ipc_stream(io.BytesIO(zstandard.decompress(packed)))
    except zstandard.ZstdError:
        return None


def pack_census(owners: pl.Series) -> bytes:
    """Encode each series or scope with the number of its rows."""
    return np.column_stack(np.unique(owners.to_numpy(), return_counts=True)).astype("<i8").tobytes()

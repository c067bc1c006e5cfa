"""The encodings inside a chunk of pending rows."""

import io
from collections.abc import Sequence

import numpy as np
import polars as pl
import zstandard

from streamwatch.summary.encoding import DamagedSummaryError, decode_frames


def unpack_all(packed: Sequence[bytes]) -> Sequence[pl.DataFrame | None]:
    """Return the rows of each chunk, or None where the bytes are damaged."""
    try:
        return decode_frames(packed)
    except DamagedSummaryError:
        return list(map(unpack, packed))


def unpack(packed: bytes) -> pl.DataFrame | None:
    try:
        if packed.startswith(zstandard.FRAME_HEADER):  # As in stores of format 1
            return pl.read_ipc_stream(io.BytesIO(zstandard.decompress(packed)))
        return decode_frames([packed])[0]
    except (DamagedSummaryError, zstandard.ZstdError):
        return None


def pack_census(owners: pl.Series) -> bytes:
    """Encode each series or scope with the number of its rows."""
    return np.column_stack(np.unique(owners.to_numpy(), return_counts=True)).astype("<i8").tobytes()

"""Hashes that are the same in every process and release. Python's and Polars' own are not."""

import hashlib
import zlib
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import polars as pl
import polars_hash


def hash_text(text: pl.Expr) -> pl.Expr:
    hashed: pl.Expr = polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64()
    return hashed


def lanes(origin: str, partitions: npt.ArrayLike) -> npt.NDArray[np.uint32]:
    """Return a number for each partition of a topic. A file is one partition."""
    return np.asarray(partitions).astype(np.uint32) + np.uint32(zlib.crc32(origin.encode(errors="replace")))


def hash_positions(lane: npt.NDArray[np.uint32], offsets: npt.NDArray[np.int64]) -> npt.NDArray[np.uint64]:
    return _scramble(_scramble(lane.astype(np.uint64)) + offsets.astype(np.uint64))


def hash_word(word: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest()))


def hash_values(rows: pl.DataFrame, names: Iterable[str]) -> npt.NDArray[np.uint32]:
    """Hash each row's numbers in these columns, never to 0. A null is the same as an absent column."""
    # All steps are in place, since fresh memory costs more than the arithmetic.
    total, mixed, upper = (np.zeros(rows.height, np.uint64) for _ in range(3))
    for column in (rows[name] for name in names if name in rows.columns):
        into = mixed.view(np.float64) if column.dtype.is_float() else mixed
        chunks = column.fill_null(strategy="zero").get_chunks()
        np.concatenate([chunk.to_numpy() for chunk in chunks], out=into, casting="unsafe")
        into += 0  # -0.0 becomes 0.0.
        mixed += hash_word(column.name)
        mixed ^= np.right_shift(mixed, np.uint64(32), out=upper)
        mixed *= hash_word(column.name) | np.uint64(1)
        if column.has_nulls():
            mixed *= column.is_not_null().to_numpy()
        total += mixed
    total >>= np.uint64(32)
    return total.astype(np.uint32) | np.uint32(1)


def _scramble(values: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """Apply the finaliser of SplitMix64, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values

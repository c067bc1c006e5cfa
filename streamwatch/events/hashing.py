"""Hashes that are the same in every process and release. Python's and Polars' own are not."""

import zlib

import numpy as np
import numpy.typing as npt
import polars as pl
import polars_hash


def hash_text(text: pl.Expr) -> pl.Expr:
    hashed: pl.Expr = polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64()
    return hashed


def lanes(origin: str, partitions: npt.ArrayLike) -> npt.NDArray[np.uint32]:
    """A number for each partition of a topic. A file is one partition."""
    return np.asarray(partitions).astype(np.uint32) + np.uint32(zlib.crc32(origin.encode(errors="replace")))


def hash_positions(lane: npt.NDArray[np.uint32], offsets: npt.NDArray[np.int64]) -> npt.NDArray[np.uint64]:
    return _scramble(_scramble(lane.astype(np.uint64)) + offsets.astype(np.uint64))


def _scramble(values: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """The finaliser of SplitMix64, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values

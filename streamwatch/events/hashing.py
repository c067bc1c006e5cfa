"""Hashes that are the same in every process and release. Python's and Polars' own are not."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
import polars_hash

from streamwatch.events.grouping import in_cache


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
    hashes = np.empty(rows.height, np.uint32)
    columns = [_numbers(rows[name]) for name in names if name in rows.columns]
    for part in in_cache(rows.height):
        total = np.zeros(len(hashes[part]), np.uint64)
        for salt, values, is_given in columns:
            # -0.0 becomes 0.0.
            mixed = (
                (values[part] + 0.0).view(np.uint64)
                if values.dtype.kind == "f"
                else values[part].astype(np.uint64)
            )
            mixed += salt
            mixed ^= mixed >> np.uint64(32)
            mixed *= salt | np.uint64(1)
            if is_given is not None:
                mixed *= is_given[part]
            total += mixed
        hashes[part] = total >> np.uint64(32)
    hashes |= np.uint32(1)
    return hashes


def _numbers(column: pl.Series) -> tuple[np.uint64, npt.NDArray[Any], npt.NDArray[np.bool_] | None]:
    """Return a hash of the column's name, its values, and which of those are not null if any is."""
    if not column.has_nulls():
        return hash_word(column.name), column.to_numpy(), None
    return (
        hash_word(column.name),
        column.fill_null(strategy="zero").to_numpy(),
        column.is_not_null().to_numpy(),
    )


def _scramble(values: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """Apply the finaliser of SplitMix64, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values

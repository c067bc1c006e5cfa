"""Groups and joins the rows of arrays by their values, in about half the time that Polars takes for a million."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Positions: TypeAlias = NDArray[np.int64]

_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it mixes the bits of a value and loses none.
_EMPTY, _SHARED = -1, -2  # In a slot, in place of a row
CACHED_ROWS = 1 << 15  # A few arrays of this length stay in the processor's cache.


def in_cache(size: int) -> list[slice]:
    """Cut a range of rows into parts of `CACHED_ROWS`."""
    return [slice(start, start + CACHED_ROWS) for start in range(0, size, CACHED_ROWS)]


def _slots(values: NDArray[np.uint64], bits: int) -> Positions:
    """Give each value its slot in a hash table that has `2**bits`."""
    slots = values * _ODD
    slots >>= np.uint64(64 - bits)
    return slots.view(np.int64)


def factorize(values: NDArray[np.uint64], *, first: bool = True) -> tuple[Positions, Positions]:
    """Number the distinct values, in no particular order. Return the first row of each, and each row's number.

    Without `first` it returns any row of each, in half the time.
    """
    # A sample fills a hash table, and each slot goes to the first value that asks for it.
    step = 1 if first else len(values) // CACHED_ROWS + 1
    sample = np.arange(0, len(values), step)
    bits = max(len(sample).bit_length(), 8)
    table = np.full(1 << bits, len(values))
    np.minimum.at(table, _slots(values[::step], bits), sample)
    taken = np.flatnonzero(table < len(values))
    rows, table[taken] = table[taken], np.arange(len(taken))
    distinct, codes, is_missed = values[rows], np.empty(len(values), np.int64), np.empty(len(values), bool)
    for part in in_cache(len(values)):
        table.take(_slots(values[part], bits), out=codes[part], mode="clip")
        np.not_equal(distinct.take(codes[part], mode="clip"), values[part], out=is_missed[part])
    if not len(missed := np.flatnonzero(is_missed)):
        return rows, codes
    # The other values get a table of their own, in which they have other slots.
    more, numbers = factorize(values[missed] * _ODD)
    codes[missed] = numbers + len(rows)
    return np.concatenate([rows, missed[more]]), codes


def matching(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> tuple[Positions, Positions]:
    """Return the two rows of every pair of equal values, as an inner join would."""
    bits = len(right).bit_length() + 2
    slots, rows = _slots(right, bits), np.arange(len(right), dtype=np.int32)
    table = np.full(1 << bits, _EMPTY, np.int32)
    table[slots] = rows
    table[slots.compress(table.take(slots) != rows)] = _SHARED
    found = table.take(_slots(left, bits))
    asking = np.flatnonzero(found >= 0)
    asking = asking.compress(left.take(asking) == right.take(found.take(asking)))
    # The few values that share a slot, and so all that recur on the right, are left to Polars.
    ours, theirs = np.flatnonzero(found == _SHARED), np.flatnonzero(table.take(slots) == _SHARED)
    met = pl.DataFrame({"value": left[ours], "left": ours}).join(
        pl.DataFrame({"value": right[theirs], "right": theirs}), on="value"
    )
    return np.append(asking, met["left"].to_numpy()), np.append(found.take(asking), met["right"].to_numpy())


def ranked(codes: Positions, order: NDArray[np.integer[Any]]) -> NDArray[np.integer[Any]]:
    """Replace each code by its place in `order`, in the narrowest type, which is the quickest to sort and gather."""
    ranks = np.empty(len(order), np.min_scalar_type(len(order)))
    ranks[order] = np.arange(len(order))
    return ranks.take(codes)


def slices(edges: Positions) -> list[slice]:
    """List the parts of an array that lie between neighbouring edges."""
    return [slice(*ends) for ends in pairwise(edges.tolist())]


class Groups(NamedTuple):
    """These are the rows of some groups, one group after another. Within a group they keep their order."""

    rows: Positions | slice  # A slice takes all rows as they are.
    edges: Positions  # Where each group starts among `rows`, and where the last ends

    @classmethod
    def single(cls, size: int) -> Self:
        return cls(slice(None), np.array([0, size]))

    @classmethod
    def by(cls, hashes: Positions, numbers: Positions) -> Self:
        """Group rows by a hash and a small number, in ascending order of both."""
        mixed = hashes.view(np.uint64) * _ODD
        mixed += numbers.view(np.uint64)
        examples, codes = factorize(mixed, first=False)
        order = np.lexsort((numbers[examples], hashes[examples]))
        edges = np.concatenate([[0], np.bincount(codes)[order].cumsum()])
        return cls(ranked(codes, order).argsort(kind="stable"), edges)

    @property
    def positions(self) -> Positions:
        return np.arange(self.edges[-1]) if isinstance(self.rows, slice) else self.rows

    def runs(self) -> Iterator["Groups"]:
        """Yield the groups a few at a time: about `CACHED_ROWS` rows, or one group that has more."""
        if isinstance(self.rows, slice):
            yield self
            return
        cuts = self.edges.searchsorted([*range(0, len(self.rows), CACHED_ROWS), len(self.rows)])
        for first, last in pairwise(dict.fromkeys(cuts.tolist())):
            edges = self.edges[first : last + 1]
            yield Groups(self.rows[edges[0] : edges[-1]], edges - edges[0])

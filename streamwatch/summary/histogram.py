"""This histogram needs no range, and is the same however its values were split and merged.

Each distinct value has a bin of its own until there are too many. Then values are numbered in order by
64-bit ordinals, and those that agree but for their last `shift` bits share a bin, with the smallest
shift that fits. A bin keeps the lowest and highest value that it has seen, so a bin of one value is exact.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamwatch.events.grouping import slices

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Hashes: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
# Each row's class, the number of classes, and each row's amount or None for 1.
Summand: TypeAlias = tuple[Integers | Flags, int, Floats | None]

_INT64 = np.iinfo(np.int64)
_FEW_RUNS = (
    4  # A stable sort merges so few ascending runs several times quicker than a quicksort orders them.
)
_BINS_A_COLUMN = 50  # With more, adding up a column at a time is quicker than a bin at a time.


def relative(values: Floats) -> Integers:
    """Map values to ordered integers, so that a bin's width is in proportion to its distance from zero."""
    bits = values.view(np.int64)
    return bits ^ ((bits >> 63) & _INT64.max)


def saturating(values: Floats) -> Integers:
    """Map values to ordered integers as fine just short of 1 and 100 as near 0, since probabilities pile up there.

    Minus infinity is put so far off that it never shares a bin.
    """
    size = np.abs(values)
    ordinals = size.view(np.int64) >> 1
    for ceiling in (1.0, 100.0):
        gap = np.clip(ceiling - size, ceiling * 2.0**-54, ceiling / 2)
        ordinals += (np.float64(ceiling / 2).view(np.int64) - gap.view(np.int64)) >> 1
    ordinals ^= values.view(np.int64) >> 63
    ordinals[values == -np.inf] = _INT64.min
    return ordinals


class Grid(NamedTuple):
    """A grid says how values are binned."""

    limit: int | None
    ordinals: Callable[[Floats], Integers]

    def unlimited(self, exact: bool) -> "Grid":
        return Grid(None, self.ordinals) if exact else self

    def cut(self, ordered: Floats, shift: int = 0) -> tuple[Flags, int]:
        """Find the values that start a bin, and the smallest shift from `shift` up that keeps to the limit."""
        first = np.empty(len(ordered), np.bool_)
        first[0] = True
        np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
        if self.limit and (shift or (len(first) > self.limit and np.count_nonzero(first) > self.limit)):
            ordinals = self.ordinals(ordered).view(np.uint64)
            changed = ordinals[1:] ^ ordinals[:-1]  # neighbours are apart while a bit of this is left
            if len(changed) >= self.limit:
                shift = max(shift, int(np.partition(changed, -self.limit)[-self.limit]).bit_length(), 1)
            np.greater_equal(changed, np.uint64(1 << shift), out=first[1:])
        return first, shift


class Histogram(Struct, frozen=True, array_like=True):
    """A histogram has ascending bins, none empty. `sums[column, bin]` is whatever its owner adds up."""

    low: Floats
    top: Floats | None  # read `high`; None while each bin holds one value
    sums: Floats
    shift: int

    @property
    def high(self) -> Floats:
        return self.low if self.top is None else self.top

    @classmethod
    def counting(cls, ordered: Floats, grid: Grid) -> "Histogram":
        """Build a histogram of ascending values, with their count as the only column."""
        low, top, sizes, shift = _bins(ordered, grid)
        return cls(
            low, top, np.ones((1, len(low))) if sizes is None else sizes[None].astype(np.float64), shift
        )

    @classmethod
    def counting_each(cls, values: Floats, edges: Integers, grid: Grid) -> list["Histogram"]:
        """Build the histogram of `counting` for the ascending values between each two edges."""
        if len(edges) == 2 or (grid.limit and np.diff(edges).max() > grid.limit):
            return [cls.counting(values[part], grid) for part in slices(edges)]
        # No part can have too many bins, so all are cut at once.
        first = grid.unlimited(True).cut(values)[0]
        first[edges[:-1]] = True
        starts = first.nonzero()[0]
        low, counts = values.take(starts), np.diff(starts, append=len(values)).astype(np.float64)
        return [cls(low[bins], None, counts[None, bins], 0) for bins in slices(starts.searchsorted(edges))]

    @classmethod
    def summing(cls, ordered: Floats, grid: Grid, columns: Sequence[Summand]) -> "Histogram":
        """Build a histogram of ascending values, with a column of sums for each class of each of `columns`."""
        low, top, sizes, shift = _bins(ordered, grid)
        size = len(low)
        sums = np.empty((sum(classes for _, classes, _ in columns), size))
        row, previous, cells = 0, None, None
        for labels, classes, amounts in columns:
            block = sums[row : row + classes]
            row += classes
            if (
                sizes is None
            ):  # Nothing to add up. At millions of bins, temporaries would take most of the time.
                np.multiply(
                    labels == np.arange(classes)[:, None], 1 if amounts is None else amounts, out=block
                )
                continue
            if cells is None or labels is not previous:
                previous, cells = labels, labels * np.int64(size) + np.arange(size).repeat(sizes)
            block[:] = np.bincount(cells, amounts, classes * size).reshape(classes, size)
        return cls(low, top, sums, shift)

    @classmethod
    def merge_counts(
        cls, histograms: Sequence["Histogram"], sizes: Sequence[int], parts: Sequence[slice], grid: Grid
    ) -> list["Histogram"]:
        """Merge each part of a row of histograms, whose only column counts their `sizes` of values."""
        lows, before = [one.low for one in histograms], [0, *accumulate(sizes)]
        n, bins = before[-1], sum(map(len, lows))
        if n > bins and (n > 2 * bins or any(one.shift for one in histograms)):
            return [cls.merge(histograms[part], grid) for part in parts]
        # Sorting the values themselves is several times quicker than ordering bins.
        values = np.concatenate(lows)
        if n > bins:
            values = values.repeat(np.concatenate([one.sums[0] for one in histograms]).astype(np.int64))
        own = [values[before[part.start] : before[part.stop]] for part in parts]
        values, edges = np.concatenate(own), np.array([0, *accumulate(map(len, own))])
        for part in slices(edges):
            values[part].sort()
        return cls.counting_each(values, edges, grid)

    @classmethod
    def merge(cls, histograms: Sequence["Histogram"], grid: Grid) -> "Histogram":
        low = np.concatenate([one.low for one in histograms])
        sums = np.concatenate([one.sums for one in histograms], axis=1)
        shift = max([one.shift for one in histograms])
        order = low.argsort(kind="stable" if len(histograms) <= _FEW_RUNS else "quicksort")
        low = low[order]
        first, shift = grid.cut(low, shift)
        starts, top = first.nonzero()[0], None
        if shift:
            top = np.maximum.reduceat(np.concatenate([one.high for one in histograms])[order], starts)
        if len(sums) > len(starts) / _BINS_A_COLUMN:
            return cls(low[starts], top, np.add.reduceat(sums.take(order, axis=1), starts, axis=1), shift)
        bins = np.empty_like(order)
        bins[order] = first.cumsum() - 1
        return cls(low[starts], top, np.array([np.bincount(bins, column) for column in sums]), shift)

    def with_sums(self, sums: Floats) -> "Histogram":
        return Histogram(self.low, self.top, sums, self.shift)

    def mirrored(self) -> "Histogram":
        """Return the histogram of the negated values, for reading only."""
        top = None if self.top is None else 0.0 - self.low[::-1]
        return Histogram(0.0 - self.high[::-1], top, self.sums[:, ::-1], self.shift)


def _bins(ordered: Floats, grid: Grid) -> tuple[Floats, Floats | None, Integers | None, int]:
    """Bin ascending values. Return `low`, `top`, each bin's count (None if always one), and `shift`."""
    first, shift = grid.cut(ordered)
    if not shift and np.count_nonzero(first) == len(first):
        return ordered, None, None, 0
    starts = first.nonzero()[0]
    ends = np.empty_like(starts)
    ends[:-1], ends[-1] = starts[1:], len(ordered)
    return ordered[starts], ordered[ends - 1] if shift else None, ends - starts, shift

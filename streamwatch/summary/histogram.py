"""A histogram that needs no range and is the same however its values were split and merged.

Each distinct value has a bin of its own until there are too many. Then values are numbered in order by
64-bit ordinals, and those that agree but for their last `shift` bits share a bin, with the smallest
shift that fits. A bin keeps the lowest and highest value that it has seen, so a bin of one value is exact.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Hashes: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]

_INT64 = np.iinfo(np.int64)


def relative(values: Floats) -> Integers:
    """Ordinals under which a bin's width is in proportion to its distance from zero."""
    bits = values.view(np.int64)
    return bits ^ ((bits >> 63) & _INT64.max)


def saturating(values: Floats) -> Integers:
    """Ordinals that are as fine just short of 1 and 100 as near zero, since probabilities pile up there.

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
    """How values are binned."""

    limit: int | None
    ordinals: Callable[[Floats], Integers]

    def unlimited(self, exact: bool) -> "Grid":
        return Grid(None, self.ordinals) if exact else self

    def cut(self, ordered: Floats, shift: int = 0) -> tuple[Integers, int]:
        """Where each bin starts, and the smallest shift from `shift` up that keeps to the limit."""
        first = np.empty(len(ordered), np.bool_)
        first[0] = True
        np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
        if self.limit and (shift or np.count_nonzero(first) > self.limit):
            ordinals = self.ordinals(ordered).view(np.uint64)
            changed = ordinals[1:] ^ ordinals[:-1]  # neighbours are apart while a bit of this is left
            if len(changed) >= self.limit:
                shift = max(shift, int(np.partition(changed, -self.limit)[-self.limit]).bit_length(), 1)
            np.greater_equal(changed, np.uint64(1 << shift), out=first[1:])
        return first.nonzero()[0], shift


class Histogram(Struct, frozen=True, array_like=True):
    """Bins in ascending order, none empty. `sums[column, bin]` is whatever the owner adds up."""

    low: Floats
    top: Floats | None  # read `high`; None while each bin holds one value
    sums: Floats
    shift: int

    @property
    def high(self) -> Floats:
        return self.low if self.top is None else self.top

    @classmethod
    def counting(cls, ordered: Floats, grid: Grid) -> "Histogram":
        """Of ascending values, with their count as the only column."""
        starts, shift = grid.cut(ordered)
        if len(starts) == len(ordered):
            return cls(ordered, ordered if shift else None, np.ones((1, len(ordered))), shift)
        ends = np.append(starts[1:], len(ordered))
        counts = (ends - starts).astype(np.float64)
        return cls(ordered[starts], ordered[ends - 1] if shift else None, counts[None], shift)

    @classmethod
    def summing(
        cls, ordered: Floats, grid: Grid, columns: Sequence[tuple[Integers, int, Floats | None]]
    ) -> "Histogram":
        """Of ascending values. Each of `columns` is (each row's class, classes, each row's amount or None
        for 1), and gives one column of sums per class."""
        plain = cls.counting(ordered, grid)
        size = len(plain.low)
        bins = np.arange(size)
        if size < len(ordered):
            bins = bins.repeat(plain.sums[0].astype(np.int64))
        sums = np.empty((sum(classes for _, classes, _ in columns), size))
        row, previous, cells = 0, None, bins
        for labels, classes, amounts in columns:
            if labels is not previous:
                previous, cells = labels, labels * size + bins
            sums[row : row + classes] = np.bincount(cells, amounts, classes * size).reshape(classes, size)
            row += classes
        return cls(plain.low, plain.top, sums, plain.shift)

    @classmethod
    def merge(cls, parts: Sequence["Histogram"], grid: Grid) -> "Histogram":
        low = np.concatenate([part.low for part in parts])
        sums = np.concatenate([part.sums for part in parts], axis=1)
        shift = max(part.shift for part in parts)
        if not shift and len(sums) == 1 and (total := sums.sum()) <= 2 * len(low):
            # Sorting the values themselves is several times quicker than ordering bins.
            values = low if total == len(low) else low.repeat(sums[0].astype(np.int64))
            values.sort()
            return cls.counting(values, grid)
        order = low.argsort()
        low = low[order]
        starts, shift = grid.cut(low, shift)
        top = None
        if shift:
            top = np.maximum.reduceat(np.concatenate([part.high for part in parts])[order], starts)
        return cls(low[starts], top, np.add.reduceat(sums.take(order, axis=1), starts, axis=1), shift)

    def with_sums(self, sums: Floats) -> "Histogram":
        return Histogram(self.low, self.top, sums, self.shift)

    def mirrored(self) -> "Histogram":
        """Of the negated values, for reading only."""
        top = None if self.top is None else 0.0 - self.low[::-1]
        return Histogram(0.0 - self.high[::-1], top, self.sums[:, ::-1], self.shift)

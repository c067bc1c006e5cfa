"""Chooses the values of a segment field that a summary keeps, and breaks paired scores down by them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from msgspec import Struct, structs
from numpy.typing import NDArray

from streamwatch.events.grouping import factorize, ranked
from streamwatch.summary.histogram import Flags, Floats, Integers
from streamwatch.summary.units import known

Value: TypeAlias = str | None  # None for the events that lack the field

MOST_VALUES = 500  # of one field in one summary
UNIT_BUCKETS = 16  # It divides the number of the whole's buckets, so a unit stays in one.


class Labels(NamedTuple):
    """The value of a segment field in each row, as a position in `values`."""

    codes: NDArray[np.integer[Any]]  # narrow, since they are gathered at random
    values: NDArray[np.object_]  # sorted, None last

    @classmethod
    def of(cls, column: pl.Series) -> "Labels":
        examples, codes = factorize(column.hash().to_numpy(), first=False)
        values = column[pl.Series(examples)]
        order = values.arg_sort(nulls_last=True)
        return cls(ranked(codes, order.to_numpy()), np.array(values[order].to_list(), object))

    def taken(self, rows: Integers | slice) -> "Labels":
        return Labels(self.codes[rows], self.values)

    def counted(self) -> "Counted":
        codes = self.codes.astype(np.int64)
        present = np.arange(len(self.values) * (len(self.values) <= len(codes)))
        if not len(present):
            present, codes = np.unique(codes, return_inverse=True)
        n = np.bincount(codes, minlength=len(present)).astype(np.float64)
        kept = commonest(n)
        return Counted(codes, n, kept, self.values[present[kept]].tolist())


class Counted(NamedTuple):
    """The values of some rows, and those of them that a breakdown keeps."""

    codes: Integers  # of each row
    n: Floats  # of each code
    kept: Integers  # codes
    values: list[Value]  # of those

    @property
    def left_out(self) -> int:
        return len(self.codes) - int(self.n[self.kept].sum())

    def largest(self, amounts: Floats) -> Floats:
        """Find the largest size of an amount for each code."""
        found = np.zeros(len(self.n))
        np.maximum.at(found, self.codes, np.abs(amounts))
        return found

    def totals(
        self, rows: Integers | slice, groups: Integers | Flags, size: int, amounts: Floats | None
    ) -> Floats:
        """Add up the amounts of these rows, or count them, as [group, kept value]. There are `size` groups."""
        width = len(self.kept) + 1  # The values that are left out share one more column.
        places = np.full(len(self.n), width - 1)
        places[self.kept] = np.arange(width - 1)
        sums = np.bincount(groups * width + places[self.codes[rows]], amounts, size * width)
        return sums.astype(np.float64).reshape(size, width)[:, :-1]


class Cells(NamedTuple):
    """The rows of a breakdown's table, each with an entry for every value."""

    n: Floats
    mean: Floats  # of d
    squares: Floats  # of d's deviations from that mean, summed
    mean_a: Floats
    squares_a: Floats
    wins: Floats
    losses: Floats
    largest: Floats  # of the sizes of d


class Breakdown(Struct, frozen=True, array_like=True):
    """A breakdown holds moments for each value of one field.

    It is exact, whatever the order of merging, up to `MOST_VALUES` values. Of more it keeps the commonest and counts
    the events of the others. Which are kept never depends on the scores, so the means stay unbiased.
    """

    values: list[Value]  # sorted, None last
    table: Floats  # [row of Cells, value]
    left_out: int = 0  # events
    units: Floats | None = None  # [totals of d and then sizes, by bucket; value]

    @property
    def cells(self) -> Cells:
        return Cells(*self.table)

    @property
    def sizes(self) -> Floats:
        return self.cells.n

    @classmethod
    def of(cls, labels: Labels, a: Floats, d: Floats, buckets: Integers | None) -> "Breakdown":
        counted, units = labels.counted(), None
        codes, n, kept, values = counted
        cells = codes * 3
        cells += (d > 0).view(np.int8) + (d >= 0).view(np.int8)
        losses, _, wins = np.bincount(cells, minlength=3 * len(n)).reshape(-1, 3).T
        table = np.array(
            [n, *_moments(codes, d, n), *_moments(codes, a, n), wins, losses, counted.largest(d)]
        )
        if buckets is not None and (named := known(buckets)):
            rows, groups = named.rows, named.buckets % UNIT_BUCKETS
            units = np.concatenate(
                [counted.totals(rows, groups, UNIT_BUCKETS, each) for each in (d[rows], None)]
            )
        return cls(values, table[:, kept], counted.left_out, units)

    @classmethod
    def merge(cls, batches: Sequence["Breakdown"]) -> "Breakdown":
        values, places = aligned([one.values for one in batches])
        size = len(values)
        codes, parts = np.concatenate(places), Cells(*np.concatenate([one.table for one in batches], axis=1))
        counts = [np.bincount(codes, each, size) for each in (parts.n, parts.wins, parts.losses)]
        n, wins, losses = np.array(counts, np.float64)
        largest, units = np.zeros(size), None
        np.maximum.at(largest, codes, parts.largest)
        of_d = _moments(codes, parts.mean, n, parts.n, parts.squares)
        of_a = _moments(codes, parts.mean_a, n, parts.n, parts.squares_a)
        for one, own in zip(batches, places, strict=True):
            if one.units is not None:
                units = np.zeros((2 * UNIT_BUCKETS, size)) if units is None else units
                units[:, own] += one.units
        kept = commonest(n)
        return cls(
            [values[at] for at in kept],
            np.array([n, *of_d, *of_a, wins, losses, largest], np.float64)[:, kept],
            sum(one.left_out for one in batches) + int(n.sum() - n[kept].sum()),
            None if units is None else units[:, kept],
        )

    def mirrored(self) -> "Breakdown":
        """Return a view with d = a - b."""
        cells, units = self.cells, self.units
        turned = cells._replace(mean=0.0 - cells.mean, wins=cells.losses, losses=cells.wins)
        if units is not None:
            units = np.concatenate([-units[:UNIT_BUCKETS], units[UNIT_BUCKETS:]])
        return structs.replace(self, table=np.array(turned), units=units)


def _moments(
    codes: Integers, means: Floats, n: Floats, sizes: Floats | None = None, squares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Pool single values, or parts with their own sizes and squares, into a mean and squares for each code."""
    mean = np.bincount(codes, means if sizes is None else means * sizes, len(n)) / np.maximum(n, 1)
    off = mean.take(codes)
    off -= means
    off *= off
    if sizes is not None and squares is not None:
        off = off * sizes + squares
    return mean, np.asarray(np.bincount(codes, off, len(n)), np.float64)


def aligned(batches: Sequence[list[Value]]) -> tuple[list[Value], list[Integers]]:
    """Sort the values of all batches, and give the places of each batch's own among them."""
    if all(one == batches[0] for one in batches):  # As is usual, and each batch's own are sorted.
        return batches[0], [np.arange(len(batches[0]))] * len(batches)
    values = sorted({value for one in batches for value in one}, key=lambda value: (value is None, value))
    place = {value: at for at, value in enumerate(values)}
    return values, [np.array([place[value] for value in one], np.int64) for one in batches]


def commonest(n: Floats) -> Integers:
    """Choose the values to keep. All that tie at the limit are dropped, so a field of ids keeps none."""
    least = np.partition(n, -MOST_VALUES - 1)[-MOST_VALUES - 1] if len(n) > MOST_VALUES else 0
    return np.flatnonzero(n > least)

"""Breaks paired scores down by the values of a segment field, over all events."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from msgspec import Struct, structs

from streamwatch.summary.histogram import Floats, Integers
from streamwatch.summary.units import known

Value: TypeAlias = str | None  # None for the events that lack the field

MOST_VALUES = 500  # of one field in one summary
UNIT_BUCKETS = 16  # It divides the number of the whole's buckets, so a unit stays in one.
_MOST_FOR_ENUM = 4096  # values; a Polars Enum of more takes longer to build than it saves


class Labels(NamedTuple):
    """The value of a segment field in each row, as a position in `values`."""

    codes: Integers
    values: pl.Series

    @classmethod
    def of(cls, column: pl.Series) -> "Labels":
        values = column.unique().drop_nulls()
        if len(values) > _MOST_FOR_ENUM:
            firsts = column.to_frame("value").with_row_index().select(pl.first("index").over("value"))
            return cls(firsts.to_series().cast(pl.Int64).to_numpy(), column)
        codes = column.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(len(values))
        return cls(codes.to_numpy(), values.extend_constant(None, 1))

    def taken(self, rows: Integers | slice) -> "Labels":
        return Labels(self.codes[rows], self.values)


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

    @classmethod
    def of(cls, labels: Labels, a: Floats, d: Floats, buckets: Integers | None) -> "Breakdown":
        codes, present = labels.codes, np.arange(len(labels.values) * (len(labels.values) <= len(d)))
        if not len(present):
            present, codes = np.unique(codes, return_inverse=True)
        size = len(present)
        n = np.bincount(codes, minlength=size).astype(np.float64)
        kept, largest = _commonest(n), np.zeros(size)
        np.maximum.at(largest, codes, np.abs(d))
        signs = (np.bincount(codes, each, size) for each in (d > 0, d < 0))
        table = np.array([n, *_moments(codes, d, n), *_moments(codes, a, n), *signs, largest])
        values = labels.values.gather(present[kept]).to_list()
        order = _order(values)
        kept, units = kept[order], None
        if buckets is not None and (named := known(buckets)):
            places = np.full(size, len(kept))  # The values that are left out share one more column.
            places[kept] = np.arange(len(kept))
            cells = named.buckets % UNIT_BUCKETS * (len(kept) + 1) + places[codes[named.rows]]
            sums = [
                np.bincount(cells, each, UNIT_BUCKETS * (len(kept) + 1)) for each in (d[named.rows], None)
            ]
            units = np.concatenate(sums, dtype=np.float64).reshape(2 * UNIT_BUCKETS, -1)[:, :-1]
        return cls([values[at] for at in order], table[:, kept], len(d) - int(n[kept].sum()), units)

    @classmethod
    def merge(cls, batches: Sequence["Breakdown"]) -> "Breakdown":
        values = list({value for one in batches for value in one.values})
        values = [values[at] for at in _order(values)]
        size, place = len(values), {value: at for at, value in enumerate(values)}
        places = [np.array([place[value] for value in one.values], np.int64) for one in batches]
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
        kept = _commonest(n)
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
    codes: Integers, means: Floats, n: Floats, sizes: Floats | float = 1.0, squares: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Pool single values, or parts with their own sizes and squares, into a mean and squares for each code."""
    mean = np.bincount(codes, means * sizes, len(n)) / np.maximum(n, 1)
    off = means - mean[codes]
    return mean, np.asarray(np.bincount(codes, off * off * sizes + squares, len(n)), np.float64)


def _commonest(n: Floats) -> Integers:
    """Choose the values to keep. All that tie at the limit are dropped, so a field of ids keeps none."""
    least = np.partition(n, -MOST_VALUES - 1)[-MOST_VALUES - 1] if len(n) > MOST_VALUES else 0
    return np.flatnonzero(n > least)


def _order(values: list[Value]) -> list[int]:
    return sorted(range(len(values)), key=lambda at: (values[at] is None, values[at]))

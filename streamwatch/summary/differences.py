"""Summarises paired scores."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, structs

from streamwatch.events.grouping import slices
from streamwatch.summary.breakdown import UNIT_BUCKETS, Breakdown, Cells, Labels
from streamwatch.summary.histogram import Floats, Grid, Histogram, Integers, relative
from streamwatch.summary.moments import Moments
from streamwatch.summary.units import BUCKETS, known

GRID = Grid(8192, relative)
UNIT_GRID = Grid(128, relative)


class UnitDifferences(Struct, frozen=True, array_like=True):
    totals: Floats  # of d, per bucket
    histogram: Histogram  # coarse, with a column of counts per bucket

    @classmethod
    def of(cls, d: Floats, buckets: Integers) -> "UnitDifferences | None":
        order = d.argsort()
        if not (named := known(buckets[order])):
            return None
        ordered = d[order[named.rows]]
        return cls(
            np.bincount(named.buckets, ordered, BUCKETS).astype(np.float64),
            Histogram.summing(ordered, UNIT_GRID, [(named.buckets, BUCKETS, None)]),
        )

    @classmethod
    def merge(cls, batches: Sequence["UnitDifferences | None"]) -> "UnitDifferences | None":
        if not (named := [one for one in batches if one]):
            return None
        totals = np.sum([one.totals for one in named], axis=0)
        return cls(totals, Histogram.merge([one.histogram for one in named], UNIT_GRID))


class Differences(Struct, frozen=True, array_like=True):
    """Differences summarise the scores a and b of one or more pairs, and d = b - a."""

    a: Moments
    b: Moments
    d: Moments
    wins: int
    losses: int
    histogram: Histogram  # of d, with counts as its only column
    units: UnitDifferences | None
    segments: dict[str, Breakdown] = {}  # by field

    @property
    def n(self) -> int:
        return self.d.n

    @property
    def ties(self) -> int:
        return self.d.n - self.wins - self.losses

    @property
    def observed_range(self) -> tuple[float, float]:
        return min(self.a.low, self.b.low) + 0.0, max(self.a.high, self.b.high) + 0.0  # never -0.0

    def breakdown(self, field: str) -> Breakdown:
        """Break these pairs down by a segment field. If none of them has it, they are all of the value None."""
        if field in self.segments:
            return self.segments[field]
        a, d, units = self.a, self.d, None
        if self.units:
            sums = np.array([self.units.totals, self.units.histogram.sums.sum(axis=1)])
            units = sums.reshape(2, -1, UNIT_BUCKETS).sum(axis=1).reshape(-1, 1)
        cell = [d.n, d.mean, d.squares, a.mean, a.squares, self.wins, self.losses, max(d.high, -d.low)]
        return Breakdown([None], np.array(cell).reshape(len(Cells._fields), 1), 0, units)

    @classmethod
    def of(
        cls,
        a: Floats,
        b: Floats,
        buckets: Integers | None = None,
        exact: bool = False,
        labels: Mapping[str, Labels] | None = None,
    ) -> "Differences":
        return cls.of_each(a, b, np.array([0, len(a)]), buckets, exact, labels)[0]

    @classmethod
    def of_each(
        cls,
        a: Floats,
        b: Floats,
        edges: Integers,
        buckets: Integers | None = None,
        exact: bool = False,
        labels: Mapping[str, Labels] | None = None,
    ) -> list["Differences"]:
        """Summarise the pairs between each two edges."""
        units, segments = [], []
        with np.errstate(over="ignore", invalid="ignore"):
            d = b - a
            d += 0.0  # -0.0 has other bits than 0.0
            for part in slices(edges):
                own, named = d[part], None if buckets is None else buckets[part]
                units.append(None if named is None else UnitDifferences.of(own, named))
                segments.append(
                    {
                        field: Breakdown.of(one.taken(part), a[part], own, named)
                        for field, one in labels.items()
                    }
                    if labels
                    else {}
                )
                own.sort()
        moments = (Moments.of_each(values, edges) for values in (a, b, d))
        signs = (np.add.reduceat(flags, edges[:-1], dtype=np.int64).tolist() for flags in (d > 0, d < 0))
        histograms = Histogram.counting_each(d, edges, GRID.unlimited(exact))
        return list(map(cls, *moments, *signs, histograms, units, segments))

    @classmethod
    def merge(cls, batches: Sequence["Differences"], exact: bool) -> "Differences":
        return cls.merge_each(batches, [slice(0, len(batches))], exact)[0]

    @classmethod
    def merge_each(
        cls, batches: Sequence["Differences"], parts: Sequence[slice], exact: bool
    ) -> list["Differences"]:
        """Merge each part of a row of batches. Parts may overlap, and none is empty."""
        a, b, d, wins, losses, histograms, units, segments = zip(*map(structs.astuple, batches), strict=True)
        merged = Histogram.merge_counts(histograms, [one.n for one in d], parts, GRID.unlimited(exact))
        has_units, has_segments = any(units), any(segments)
        return [
            cls(
                Moments.merge(a[part]),
                Moments.merge(b[part]),
                Moments.merge(d[part]),
                sum(wins[part]),
                sum(losses[part]),
                histogram,
                UnitDifferences.merge(units[part]) if has_units else None,
                _merged_segments(batches[part]) if has_segments else {},
            )
            for part, histogram in zip(parts, merged, strict=True)
        ]

    def mirrored(self) -> "Differences":
        """Return a view with d = a - b, for reading only. The moments of a and b stay as they are."""
        units = self.units and UnitDifferences(-self.units.totals, self.units.histogram.mirrored())
        return structs.replace(
            self,
            d=self.d.mirrored(),
            wins=self.losses,
            losses=self.wins,
            histogram=self.histogram.mirrored(),
            units=units,
            segments={field: one.mirrored() for field, one in self.segments.items()},
        )


def _merged_segments(batches: Sequence[Differences]) -> dict[str, Breakdown]:
    fields = sorted({field for one in batches for field in one.segments})
    return {field: Breakdown.merge([one.breakdown(field) for one in batches]) for field in fields}

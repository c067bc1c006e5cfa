"""Summarises uplift events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from streamwatch.summary.breakdown import UNIT_BUCKETS, Labels, Value, aligned, commonest
from streamwatch.summary.histogram import (
    Flags,
    Floats,
    Grid,
    Histogram,
    Integers,
    Summand,
    relative,
    saturating,
)
from streamwatch.summary.moments import Moments
from streamwatch.summary.units import BUCKETS, Known, known

GRID = Grid(2048, saturating)
UNIT_GRID = Grid(64, saturating)
OUTCOME_GRID = Grid(256, relative)
UNSCORED = -np.inf  # the score under which events without one are filed

_UNIT_BLOCKS = 5  # of `UnitSums`: the events, and each arm's weights and outcomes


class ArmSums(NamedTuple):
    """These are the sums of outcome y and weight w, each as [arm, bin] with control first."""

    n: Floats
    wy: Floats
    wwyy: Floats
    w: Floats
    ww: Floats
    wwy: Floats

    @classmethod
    def of(cls, sums: Floats) -> "ArmSums":
        """Read the sums from a histogram's columns, which leave out the last three while every weight is 1."""
        n, wy, wwyy, *weighted = (sums[row : row + 2] for row in range(0, len(sums), 2))
        return cls(n, wy, wwyy, *(weighted or (n, n, wy)))


class UnitSums(NamedTuple):
    n: Floats  # [bucket, bin]
    w: Floats  # [arm, bucket, bin]
    wy: Floats

    @classmethod
    def of(cls, sums: Floats) -> "UnitSums":
        blocks = sums.reshape(_UNIT_BLOCKS, BUCKETS, -1)
        return cls(blocks[0], blocks[1:3], blocks[3:])


class ArmBreakdown(Struct, frozen=True, array_like=True):
    """This holds the sums of a plain test for each value of one segment field. It keeps values as `Breakdown` does."""

    values: list[Value]
    sums: Floats  # [all the columns of `ArmSums`, value]
    largest: Floats  # of the sizes of the outcomes
    left_out: int = 0  # events
    units: Floats | None = None  # [the columns of `UnitSums`, in fewer buckets; value]

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.sums[0] + self.sums[1])

    @classmethod
    def of(
        cls,
        labels: Labels,
        y: Floats,
        by_arm: Sequence[Summand],
        by_unit: Sequence[Summand],
        named: Known | None,
    ) -> "ArmBreakdown":
        counted, units = labels.counted(), None
        sums = np.concatenate([counted.totals(slice(None), *column) for column in by_arm])
        if named:
            units = _in_fewer_buckets(
                np.concatenate([counted.totals(named.rows, *column) for column in by_unit])
            )
        largest = counted.largest(y)[counted.kept]
        return cls(counted.values, np.concatenate(ArmSums.of(sums)), largest, counted.left_out, units)

    @classmethod
    def merge(cls, batches: Sequence["ArmBreakdown"]) -> "ArmBreakdown":
        values, places = aligned([one.values for one in batches])
        sums, largest = np.zeros((len(batches[0].sums), len(values))), np.zeros(len(values))
        units = None
        for one, own in zip(batches, places, strict=True):
            sums[:, own] += one.sums
            largest[own] = np.maximum(largest[own], one.largest)
            if one.units is not None:
                units = np.zeros((len(one.units), len(values))) if units is None else units
                units[:, own] += one.units
        kept = commonest(n := sums[0] + sums[1])
        return cls(
            [values[at] for at in kept],
            sums[:, kept],
            largest[kept],
            sum(one.left_out for one in batches) + int(n.sum() - n[kept].sum()),
            None if units is None else units[:, kept],
        )


def _in_fewer_buckets(sums: Floats) -> Floats:
    fewer = sums.reshape(_UNIT_BLOCKS, BUCKETS // UNIT_BUCKETS, UNIT_BUCKETS, sums.shape[1]).sum(axis=1)
    return np.asarray(fewer.reshape(_UNIT_BLOCKS * UNIT_BUCKETS, sums.shape[1]))


class Uplift(Struct, frozen=True, array_like=True):
    """This summarises one or more uplift events by ascending score.

    An event weighs 0.5 / (the chance of the arm that it got), and 1 without a propensity.
    """

    treated: int
    outcome: Moments
    histogram: Histogram  # columns as `ArmSums` reads them
    units: Histogram | None  # coarse; columns as `UnitSums` reads them
    # Where no event has a score: the histogram's columns by outcome, which shows the outcomes that are wild.
    by_outcome: Histogram | None = None
    segments: dict[str, ArmBreakdown] = {}  # by field; only where no event has a score

    @property
    def unscored(self) -> int:
        return int(self.histogram.sums[:2, 0].sum()) if self.histogram.low[0] == UNSCORED else 0

    @property
    def is_unpaired(self) -> bool:
        """Tell whether no event has a score, as in a plain randomised test."""
        return bool(self.histogram.high[-1] == UNSCORED)

    @property
    def n(self) -> int:
        return self.outcome.n

    @property
    def control(self) -> int:
        return self.n - self.treated

    @property
    def weighted(self) -> bool:
        return len(self.histogram.sums) == 2 * len(ArmSums._fields)

    def breakdown(self, field: str) -> ArmBreakdown:
        """Break a plain test down by a segment field. If none of its events has it, they are all of the value None."""
        if field in self.segments:
            return self.segments[field]
        sums, largest = ArmSums.of(self.histogram.sums), np.array([max(self.outcome.high, -self.outcome.low)])
        units = _in_fewer_buckets(self.units.sums) if self.units else None
        return ArmBreakdown([None], np.concatenate(sums), largest, 0, units)

    def segment(self, arms: ArmBreakdown, at: int) -> "Uplift":
        """Give one value of a breakdown as a plain test of its own. Its `outcome` is scaled from the whole."""
        sums, n, units = arms.sums[:, at : at + 1], int(arms.sizes[at]), None
        if self.units and arms.units is not None and arms.units[:, at].any():
            blocks = np.zeros((_UNIT_BLOCKS, BUCKETS))
            blocks[:, :UNIT_BUCKETS] = arms.units[:, at].reshape(_UNIT_BLOCKS, -1)
            units = self.units.with_sums(blocks.reshape(-1, 1))
        outcome = structs.replace(self.outcome, n=n, squares=self.outcome.squares * n / self.n)
        return Uplift(int(sums[1, 0]), outcome, self.histogram.with_sums(sums), units)

    @classmethod
    def of(
        cls,
        score: Floats,
        treatment: Flags,
        outcome: Floats,
        propensity: Floats | None = None,
        buckets: Integers | None = None,
        exact: bool = False,
        labels: Mapping[str, Labels] | None = None,
    ) -> "Uplift":
        """Summarise arrays of uplift events. NaN stands for a missing score or propensity."""
        score = np.fmax(score, UNSCORED)
        score += 0.0  # -0.0 has other bits than 0.0
        is_unpaired = score.max() == UNSCORED
        order = (outcome if is_unpaired else score).argsort()
        score, arm, y = score[order], treatment[order], outcome[order]
        with np.errstate(all="ignore"):
            w, wy = None, y
            if propensity is not None and not np.isnan(propensity).all():
                chance = np.nan_to_num(propensity[order], nan=0.5)
                w = 0.5 / np.where(arm, chance, 1 - chance)
                wy = w * y
            amounts = [None, wy, wy * wy, *(() if w is None else (w, w * w, w * wy))]
            by_arm: list[Summand] = [(arm, 2, each) for each in amounts]
            histogram = Histogram.summing(score, GRID.unlimited(exact), by_arm)
            by_outcome = Histogram.summing(y + 0.0, OUTCOME_GRID, by_arm) if is_unpaired else None
            units, named = None, None if buckets is None else known(buckets[order])
            columns: list[Summand] = []
            if named:
                cells = arm[named.rows] * BUCKETS + named.buckets
                columns = [
                    (named.buckets, BUCKETS, None),
                    (cells, 2 * BUCKETS, None if w is None else w[named.rows]),
                    (cells, 2 * BUCKETS, wy[named.rows]),
                ]
                units = Histogram.summing(score[named.rows], UNIT_GRID, columns)
            segments = {
                field: ArmBreakdown.of(one.taken(order), y, by_arm, columns, named)
                for field, one in (labels.items() if labels and is_unpaired else ())
            }
            return cls(
                int(np.count_nonzero(treatment)), Moments.of(y), histogram, units, by_outcome, segments
            )

    @classmethod
    def merge(cls, batches: Sequence["Uplift"], exact: bool) -> "Uplift":
        is_weighted = any(one.weighted for one in batches)

        def merged(histograms: list[Histogram], grid: Grid) -> Histogram:
            if is_weighted:
                histograms = [each.with_sums(np.concatenate(ArmSums.of(each.sums))) for each in histograms]
            return Histogram.merge(histograms, grid)

        units = [one.units for one in batches if one.units]
        by_outcome = [one.by_outcome for one in batches if one.by_outcome]
        fields = {field for one in batches for field in one.segments}
        if fields and not all(one.is_unpaired for one in batches):
            fields = set()
        return cls(
            sum(one.treated for one in batches),
            Moments.merge([one.outcome for one in batches]),
            merged([one.histogram for one in batches], GRID.unlimited(exact)),
            Histogram.merge(units, UNIT_GRID) if units else None,
            merged(by_outcome, OUTCOME_GRID) if len(by_outcome) == len(batches) else None,
            {
                field: ArmBreakdown.merge([one.breakdown(field) for one in batches])
                for field in sorted(fields)
            },
        )

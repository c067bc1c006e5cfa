"""Summarises uplift events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamwatch.summary.histogram import Flags, Floats, Grid, Histogram, Integers, relative, saturating
from streamwatch.summary.moments import Moments
from streamwatch.summary.units import BUCKETS, known

GRID = Grid(2048, saturating)
UNIT_GRID = Grid(64, saturating)
OUTCOME_GRID = Grid(256, relative)
UNSCORED = -np.inf  # the score under which events without one are filed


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
        blocks = sums.reshape(5, BUCKETS, -1)
        return cls(blocks[0], blocks[1:3], blocks[3:])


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

    @classmethod
    def of(
        cls,
        score: Floats,
        treatment: Flags,
        outcome: Floats,
        propensity: Floats | None = None,
        buckets: Integers | None = None,
        exact: bool = False,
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
            by_arm = [(arm, 2, each) for each in amounts]
            histogram = Histogram.summing(score, GRID.unlimited(exact), by_arm)
            by_outcome = Histogram.summing(y + 0.0, OUTCOME_GRID, by_arm) if is_unpaired else None
            units = None
            if buckets is not None and (named := known(buckets[order])):
                cells = arm[named.rows] * BUCKETS + named.buckets
                columns = [
                    (named.buckets, BUCKETS, None),
                    (cells, 2 * BUCKETS, None if w is None else w[named.rows]),
                    (cells, 2 * BUCKETS, wy[named.rows]),
                ]
                units = Histogram.summing(score[named.rows], UNIT_GRID, columns)
            return cls(int(np.count_nonzero(treatment)), Moments.of(y), histogram, units, by_outcome)

    @classmethod
    def merge(cls, batches: Sequence["Uplift"], exact: bool) -> "Uplift":
        is_weighted = any(one.weighted for one in batches)

        def merged(histograms: list[Histogram], grid: Grid) -> Histogram:
            if is_weighted:
                histograms = [each.with_sums(np.concatenate(ArmSums.of(each.sums))) for each in histograms]
            return Histogram.merge(histograms, grid)

        units = [one.units for one in batches if one.units]
        by_outcome = [one.by_outcome for one in batches if one.by_outcome]
        return cls(
            sum(one.treated for one in batches),
            Moments.merge([one.outcome for one in batches]),
            merged([one.histogram for one in batches], GRID.unlimited(exact)),
            Histogram.merge(units, UNIT_GRID) if units else None,
            merged(by_outcome, OUTCOME_GRID) if len(by_outcome) == len(batches) else None,
        )

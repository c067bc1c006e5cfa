"""Measures event time in each lane of a table. A lane is a partition or a file."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from streamwatch.events.grouping import Positions
from streamwatch.times import Millis

SETTLED_ROWS = 1000


class Reach(NamedTuple):
    """How far the events of one table have got in a lane."""

    lane: int
    latest: Millis
    settled: Millis  # Nine in ten of the last rows have got this far, so a few fast clocks do not move it.
    rows: int


class LaneTimes:
    """These are the times of a table's good rows, lane by lane."""

    def __init__(self, lanes: pl.Series, times: pl.Series, good: pl.Series) -> None:
        self._lanes = lanes.to_numpy()
        self._times = (times.fill_null(0) if times.has_nulls() else times).to_numpy()
        rows = self._lanes.argsort(kind="stable")  # This is quick, since a lane's rows come in runs.
        if times.has_nulls() or not good.all():
            rows = rows[(good & times.is_not_null()).to_numpy()[rows]]
        ordered = self._lanes.take(rows)
        starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
        self._members: list[Positions] = np.split(rows, starts) if len(rows) else []

    def reached(self) -> Iterator[Reach]:
        for rows in self._members:
            times = self._times.take(rows)
            last = np.sort(times[-SETTLED_ROWS:])
            yield Reach(
                int(self._lanes[rows[0]]), int(times.max()), int(last[(len(last) - 1) // 10]), len(rows)
            )

    def lags(self) -> pl.Series:
        """Measure how far each row is behind the latest event before it in its lane."""
        lags = np.zeros(len(self._times), np.int64)
        for rows in self._members:
            times = self._times.take(rows)
            lags[rows] = np.maximum.accumulate(times) - times
        return pl.Series("lag", lags)

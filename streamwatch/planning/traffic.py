"""The healthy traffic of a series at any time: its own history, or steady draws from its events."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from streamwatch.planning.tables import Table
from streamwatch.store import Slice
from streamwatch.summary import Summary, merge
from streamwatch.times import DAY, HOUR, MINUTE, Millis

WEEK = 7 * DAY


class Steady:
    """Events drawn at random, at a constant rate. Those that share units are drawn as fewer independent ones."""

    start = 0
    length = None
    longest_healthy_step = HOUR

    def __init__(self, table: Table, per_day: float) -> None:
        self._table, self._rate = table, per_day / DAY / table.design_effect
        self._ends = table.counts.cumsum()
        self._shares = table.counts / self._ends[-1]

    def busy_from(self, time: Millis) -> Millis:
        return time

    def between(self, start: Millis, end: Millis, rng: Generator) -> Summary:
        n, size = rng.poisson(self._rate * (end - start)), len(self._ends)
        if n > size:
            return self._table.summary(rng.multinomial(n, self._shares))
        rows = np.sort(rng.integers(self._ends[-1], size=n))
        return self._table.summary(np.bincount(self._ends.searchsorted(rows, "right"), minlength=size))


class History:
    """A series' own intervals in order. After the last, its latest whole weeks, or else days, come round again."""

    longest_healthy_step = 5 * MINUTE  # Longer steps would smooth its swings over.

    def __init__(self, slices: Sequence[Slice], kind: type[Table], every: Millis, rng: Generator) -> None:
        self._intervals = dict(one for each in slices for one in _intervals(each, kind, every, rng))
        self._every, self.start, self._end = every, slices[0].start, slices[-1].end
        self.length = self._end - self.start
        cycle = WEEK if self.length >= WEEK else DAY
        self._period = max(self.length // cycle * cycle // every, 1) * every

    def busy_from(self, time: Millis) -> Millis:
        """Find the start of the next interval that has events."""
        times = range(time, time + self.length, self._every)
        return next((start for start in times if self._at(start)), time)

    def between(self, start: Millis, end: Millis, _: Generator) -> Summary:
        return merge(filter(None, map(self._at, range(start, end, self._every))))

    def _at(self, start: Millis) -> Summary | None:
        if start >= self._end:
            start = self._end - self._period + (start - self._end) % self._period
        return self._intervals.get(start)


Traffic: TypeAlias = Steady | History


def _intervals(
    one: Slice, kind: type[Table], every: Millis, rng: Generator
) -> Iterator[tuple[Millis, Summary]]:
    """Yield the events of one kind by interval. Those of an old slice, which spans a window, are dealt at random."""
    if (table := kind.of(one.summary)) is None:
        return
    starts = range(one.start, one.end, every)
    if len(starts) == 1:
        yield one.start, table.summary(table.counts, keeps_units=True)
        return
    # As in steady traffic, events that share units become fewer independent ones. The last place takes the rest.
    share = 1 / len(starts) / table.design_effect
    dealt = rng.multinomial(table.counts, [share] * len(starts) + [0.0])
    for start, counts in zip(starts, dealt.T, strict=False):
        if counts.any():
            yield start, table.summary(counts)

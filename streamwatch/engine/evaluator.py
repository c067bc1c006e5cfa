"""Closes the intervals that the watermark has passed, and steps their series' monitors."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.watch import Decisions, Watch
from streamwatch.settings.root import Settings
from streamwatch.store import parts, pending, series
from streamwatch.store.parts import OpenInterval
from streamwatch.store.series import Entry
from streamwatch.times import Millis

_MAX_STEPS = 10_000  # Per pass, which bounds its memory
_MAX_STARTS = 128
_MAX_OPEN_PARTS = 16
# A series waits for its pending rows unless they are so few that they are probably strays: one uplift event
# that lacks its outcome must not hold the alerts back for a day. Strays join their interval late.
_STRAY_SHARE = 0.05


@dataclass
class Pass:
    """One bounded round of evaluation, in the transaction of whoever leads."""

    db: Connection
    settings: Settings
    now: Millis
    problems: list[str]
    keeps_history: bool = True
    deadline: float = math.inf  # On the monotonic clock

    def __post_init__(self) -> None:
        self.decisions = Decisions()
        self._entries = series.entries(self.db)
        self._versions = defaultdict(list)
        for id, entry in self._entries.items():
            self._versions[entry.key[:2]].append(id)

    def run(self, watermark: Millis | None) -> bool:
        """Returns whether all that is due has been done."""
        intervals = [one for one in parts.open_intervals(self.db) if one.series in self._entries]
        blocked = _blocked_from(pending.census(self.db), intervals, self._entries)
        due, crowded = [], []
        for one in intervals:
            if one.start < (self._entries[one.series].closed_until or 0):
                self._take_late(one)
            elif one.start + self.settings.evaluate_every <= min(
                watermark or 0, blocked.get(one.series, math.inf)
            ):
                due.append(one)
            elif one.parts > _MAX_OPEN_PARTS:
                crowded.append(one)
        chosen = _earliest(due)
        for family in self._families(chosen):
            self._evaluate(family)
            if time.monotonic() > self.deadline:
                return False
        if watermark is not None:
            reached = watermark if len(chosen) == len(due) else chosen[-1].start
            self._notice_silence(reached, {one.series for one in set(intervals) - set(chosen)}.union(blocked))
        for one in crowded:
            self._compact(one.series, one.start, self.settings.evaluate_every, closed=False)
            if time.monotonic() > self.deadline:
                return False
        return len(chosen) == len(due)

    def _take_late(self, interval: OpenInterval) -> None:
        stored = parts.load(self.db, interval.series, interval.start, interval.start + 1)
        late = [part for part in stored if not part.closed]
        self.decisions.late += sum(part.n for part in late)
        if len(stored) > _MAX_OPEN_PARTS:
            parts.compact(self.db, stored, interval.start, max(part.span for part in stored), closed=True)
        else:
            parts.close(self.db, late)

    def _families(self, intervals: Sequence[OpenInterval]) -> Iterable[list[OpenInterval]]:
        """The versions of one experiment and metric go together, in order of time, as one hands over to the next."""
        families = defaultdict(list)
        for one in intervals:
            families[self._entries[one.series].key[:2]].append(one)
        return families.values()

    def _evaluate(self, family: list[OpenInterval]) -> None:
        watches: dict[int, Watch] = {}
        last = {one.series: one.start for one in family}
        for one in family:
            watch = watches.get(one.series) or watches.setdefault(one.series, self._watch(one.series))
            if not watch.evaluations:
                watch.prepare(one.start, last[one.series])
            if one.n or watch.entry.first_end is None:
                self._hand_over(watch, one, watches)
            watch.step(one.start, self.now, self.problems)
        for id, watch in watches.items():
            watch.save()
            if watch.evaluations:
                self._retain(watch, self._entries[id])
            self._entries[id] = watch.entry

    def _hand_over(self, active: Watch, interval: OpenInterval, watches: dict[int, Watch]) -> None:
        """While one version has events, the silence of the others is expected. A new one inherits a baseline."""
        ids = (id for id in self._versions[active.entry.key[:2]] if id != interval.series)
        others = [watches[id].entry if id in watches else self._entries[id] for id in ids]
        earlier = [one for one in others if one.first_end is not None and one.first_end <= interval.start]
        inherits = active.entry.first_end is None
        had_last_interval = active.entry.closed_until == interval.start
        for entry in sorted(earlier, key=lambda entry: (entry.first_end, entry.key), reverse=True):
            # The active version's last interval has already told this older one that it is superseded, and it
            # has had no events since, or it would be watching for silence again.
            if had_last_interval and entry.idle_at is None:
                continue
            other = watches.get(entry.id) or watches.setdefault(entry.id, self._watch(entry.id))
            if interval.n and (entry.closed_until or 0) <= interval.start:
                other.supersede()
            if inherits and other.monitor.has_baseline:
                active.monitor.inherit(other.monitor)
                inherits = False

    def _retain(self, watch: Watch, before: Entry) -> None:
        """Record the evaluations and, once per window, merge and drop what has grown old."""
        id, window, end = before.id, self.settings.window, watch.entry.closed_until or 0
        if not self.keeps_history:
            parts.drop_before(self.db, id, end - window)
            return
        series.record(self.db, id, watch.evaluations)
        if end // window > (before.closed_until or 0) // window:
            series.trim_history(self.db, id, self.settings.retention.evaluations)
            parts.drop_before(self.db, id, (end // window - self.settings.retention.windows) * window)
            for start in parts.scattered(self.db, id, end - window, window):
                self._compact(id, start, window, closed=True)

    def _compact(self, id: int, start: Millis, span: Millis, *, closed: bool) -> None:
        stored = [part for part in parts.load(self.db, id, start, start + span) if part.closed == closed]
        parts.compact(self.db, stored, start, span, closed=closed)

    def _notice_silence(self, reached: Millis, busy: set[int]) -> None:
        for id, entry in self._entries.items():
            if id not in busy and entry.idle_at is not None and entry.idle_at <= reached:
                watch = self._watch(id)
                watch.send(watch.monitor.idle(reached))
                watch.save()

    def _watch(self, id: int) -> Watch:
        return Watch(self.db, self._entries[id], self.settings, self.decisions)


def _blocked_from(
    waiting: pl.DataFrame, intervals: Sequence[OpenInterval], entries: Mapping[int, Entry]
) -> Mapping[int, Millis]:
    """For each series that has one, the start of its first interval that has to wait for a join."""
    if not waiting.height:
        return {}
    closed = {id: entry.closed_until or 0 for id, entry in entries.items()}
    waiting = waiting.filter(pl.col("start") >= pl.col("series").replace_strict(closed, default=None))
    counted = pl.DataFrame(intervals, schema=dict.fromkeys(OpenInterval._fields, pl.Int64), orient="row")
    both = waiting.join(counted, on=["series", "start"], how="full", coalesce=True).fill_null(0)
    excess = pl.col("rows") - _STRAY_SHARE * (pl.col("rows") + pl.col("n"))
    # In a thin series, a stray shows as one only beside the intervals that pile up behind it.
    blocking = both.filter(excess > 0, excess.sum().over("series") > 0)
    return dict(blocking.group_by("series").agg(pl.col("start").min()).iter_rows())


def _earliest(due: list[OpenInterval]) -> list[OpenInterval]:
    """The first of the intervals in order of time, with all or none of those that start together."""
    ordered = sorted(due, key=lambda one: (one.start, one.series))
    starts = sorted({one.start for one in ordered[:_MAX_STEPS]})[:_MAX_STARTS]
    return [one for one in ordered if one.start <= starts[-1]]

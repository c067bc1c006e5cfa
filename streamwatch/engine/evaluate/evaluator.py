"""Closes the intervals that their series' clocks have passed, and steps the monitors."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import polars as pl
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from streamwatch.engine.evaluate.bursts import in_bursts
from streamwatch.engine.evaluate.labels import awaited
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.engine.progress import STRAY_SHARE, StreamTime, closing
from streamwatch.errors import StreamwatchError
from streamwatch.settings.root import Settings
from streamwatch.store import history, monitors, savepoints, summaries
from streamwatch.store.monitors import Entry
from streamwatch.store.summaries import OpenInterval
from streamwatch.times import Millis

log = logging.getLogger(__name__)

_MAX_STEPS = 10_000  # Per round, which bounds its memory
_MAX_STARTS = 128  # Distinct interval starts per round
_MAX_OPEN_SUMMARIES = 16  # An open interval with more stored summaries is compacted.


class _Step(NamedTuple):
    """A step is one evaluation that is due. Without an `interval`, it evaluates only late events."""

    start: Millis
    series: int
    delay: Millis
    interval: OpenInterval | None


class _SetAsideError(Exception):
    """A series has failed and has been marked as broken."""


@dataclass
class EvaluationRound:
    """A round does a bounded amount of evaluation, inside the leader's transaction."""

    db: Connection
    settings: Settings
    now: Millis
    problems: list[str]
    keeps_history: bool = True
    deadline: float = math.inf  # On the monotonic clock
    is_joining: bool = False  # A join is under way, so even a few pending rows are about to come.

    def __post_init__(self) -> None:
        self.decisions = Decisions()
        self._entries = monitors.entries(self.db)
        self._late: dict[int, list[OpenInterval]] = {}
        self._versions = defaultdict(list)
        for id, entry in self._entries.items():
            self._versions[entry.key.family].append(id)

    def run(self, stream: StreamTime) -> bool:
        """Evaluate the intervals that can close, and return whether none is left for another round."""
        intervals = [one for one in summaries.open_intervals(self.db) if one.series in self._entries]
        # The series of a burst of stray names are not expected to go on, nor to take over from another version.
        self._burst = in_bursts(self._entries, (one[:3] for one in intervals), self.settings.evaluate_every)
        strays = 0.0 if self.is_joining else STRAY_SHARE
        blocked = _blocked_from(
            awaited(self.db, self._entries, self.settings), intervals, self._entries, strays
        )
        due = [
            step
            for id, own in groupby(intervals, lambda one: one.series)
            for step in self._due(self._entries[id], list(own), stream, blocked.get(id, math.inf))
        ]
        chosen = _earliest(due)
        is_done = len(chosen) == len(due)
        families = defaultdict(list)  # The versions of a series go together, as one hands over to the next.
        for step in chosen:
            families[self._entries[step.series].key.family].append(step)
        for family in families.values():
            try:
                self._evaluate(family)
            except _SetAsideError:
                is_done = False  # Its other versions still have to be evaluated.
            if time.monotonic() > self.deadline:
                return False
        taken = {step.interval for step in chosen}.union(*(self._late[step.series] for step in chosen))
        waiting = [one for one in intervals if one not in taken]
        busy = {one.series for one in waiting if self._is_current(one)}.union(blocked, self._burst)
        # The alerts of a superseded version end even in the midst of a backlog, so that they end in their place.
        watched = [id for id, one in self._entries.items() if (is_done or one.retired) and id not in busy]
        self._notice_silence(stream, watched)
        for one in waiting:
            if one.stored > _MAX_OPEN_SUMMARIES:
                with suppress(_SetAsideError), self._isolating(one.series):
                    self._compact(one.series, one.start, self.settings.evaluate_every, closed=False)
                if time.monotonic() > self.deadline:
                    return False
        return is_done

    def _due(
        self, entry: Entry, intervals: list[OpenInterval], stream: StreamTime, blocked_from: float
    ) -> list[_Step]:
        """List a series' due steps. Late events join its next interval, or go alone if none closes in time."""
        every, closed_until = self.settings.evaluate_every, entry.closed_until or 0
        late = [one for one in intervals if one.start < closed_until]
        self._late[entry.id] = late[:_MAX_STARTS]
        if entry.broken and self.now < entry.active_at + every:  # It is tried again once an interval.
            return []
        closable = closing(intervals[len(late) :], entry, stream, self.settings)
        steps = [
            _Step(one.start, entry.id, delay, one)
            for one, delay in islice(closable, _MAX_STARTS + 1)
            if one.start + every <= blocked_from
        ]
        has_waited = self.now >= entry.active_at + every + self.settings.grace
        if not steps and late and (has_waited or len(late) > _MAX_STARTS):
            return [_Step(closed_until - every, entry.id, entry.delay or 0, None)]
        return steps

    def _is_current(self, interval: OpenInterval) -> bool:
        """Tell whether an interval shows the series' producer at work. Older ones may come from a backfill."""
        closed_until = self._entries[interval.series].closed_until or 0
        return interval.start + self.settings.evaluate_every >= closed_until

    def _evaluate(self, family: list[_Step]) -> None:
        decisions, watches = Decisions(), dict[int, Watch]()

        def watch_of(id: int) -> Watch:
            if id not in watches:
                with self._isolating(id):
                    watches[id] = Watch(self.db, self._entries[id], self.settings, decisions)
            return watches[id]

        for step in family:
            watch = watch_of(step.series)
            with self._isolating(step.series):
                if not watch.evaluations:
                    starts = [one.start for one in family if one.series == step.series and one.interval]
                    watch.prepare(starts, self._late[step.series])
                if step.interval and (step.interval.n or watch.entry.first_end is None):
                    others = self._earlier_versions(watch, step.start, watches)
                    _hand_over(watch, step.interval, map(watch_of, others), step.series in self._burst)
                watch.step(step.interval, self.now, self.problems, step.delay)
        self.decisions.extend(decisions)
        for id, watch in watches.items():
            watch.save()
            before, self._entries[id] = self._entries[id], watch.entry
            if watch.evaluations:
                with suppress(_SetAsideError), self._isolating(id):
                    self._retain(watch, before)

    def _earlier_versions(self, active: Watch, start: Millis, watches: dict[int, Watch]) -> list[int]:
        """List, newest first, the other versions that began before an interval and that it may supersede."""
        ids = (id for id in self._versions[active.entry.key.family] if id != active.entry.id)
        others = (watches[id].entry if id in watches else self._entries[id] for id in ids)
        is_new = active.entry.first_end is None  # It may inherit from one that is retired.
        earlier = [
            one
            for one in others
            if one.first_end is not None and one.first_end <= start
            if not one.broken and (is_new or not one.retired)
        ]
        return [one.id for one in sorted(earlier, key=lambda one: (one.first_end, one.key), reverse=True)]

    def _retain(self, watch: Watch, before: Entry) -> None:
        """Record the evaluations and, once per window, take a savepoint and merge and drop what has grown old."""
        id, window, end = before.id, self.settings.window, watch.entry.closed_until or 0
        if not self.keeps_history:
            summaries.drop_before(self.db, id, end - window)
            return
        history.append(self.db, id, watch.evaluations)
        is_new_window = end // window > (before.closed_until or 0) // window
        if is_new_window and before.first_end:
            savepoints.take(self.db, id)
            savepoints.thin(self.db, id, end, window, self.settings.retention.windows)
        if is_new_window or end == before.closed_until:
            history.compact(self.db, id, self.settings.retention.evaluations)
            summaries.drop_before(self.db, id, (end // window - self.settings.retention.windows) * window)
            for start in summaries.scattered(self.db, id, end - window, window):
                self._compact(id, start, window, closed=True, judged_by=end - window)

    def _compact(self, id: int, start: Millis, span: Millis, *, closed: bool, judged_by: Millis = 0) -> None:
        """Merge the stored summaries of a span into one, apart from late ones that are still in a window."""
        stored = [
            one._replace(judged=None)
            for one in summaries.load(self.db, id, start, start + span)
            if one.closed == closed and (one.judged or 0) <= judged_by
        ]
        if len(stored) > 1:
            summaries.replace(self.db, stored, [summaries.merged(self.db, stored, start, span)])

    def _notice_silence(self, stream: StreamTime, ids: list[int]) -> None:
        if (reached := stream.bounded(self.settings)) is None:
            return
        # A series whose backlog has just been read may be behind and flowing, which only its next events can show.
        heard_by = math.inf if stream.complete_at is None else stream.complete_at - self.settings.grace
        for id in ids:
            entry = self._entries[id]
            own = reached - (entry.delay or 0)
            is_due = entry.idle_at is not None and entry.idle_at <= own and entry.active_at <= heard_by
            if entry.broken or entry.retired == "ended":
                continue
            # A loss is silent for lack of labels if its predictions, which its disagreement shows, have gone on.
            predicted = self._entries.get(entry.key.disagreement.id) if entry.key.loss else None
            until = (predicted and predicted.closed_until) or 0
            if is_due:
                with suppress(_SetAsideError), self._isolating(id):
                    watch = Watch(self.db, entry, self.settings, self.decisions)
                    watch.send(watch.monitor.idle(own, until))
                    watch.save()
            elif predicted and predicted.first_end and entry.first_end is None:
                self._await_first_label(entry, predicted.first_end - self.settings.evaluate_every, until)

    def _await_first_label(self, entry: Entry, since: Millis, until: Millis) -> None:
        if until >= (due := since + self.settings.rules(entry.key).health.first_label_within):
            with suppress(_SetAsideError), self._isolating(entry.id):
                watch = Watch(self.db, entry, self.settings, self.decisions)
                if messages := watch.monitor.lacks_labels(due, since):
                    watch.send(messages)
                    watch.save()

    @contextmanager
    def _isolating(self, id: int) -> Iterator[None]:
        """Mark the series as broken if the block fails, for any cause but the database, so that others go on."""
        try:
            yield
        except (SQLAlchemyError, _SetAsideError):
            raise
        except Exception as error:
            entry, is_expected = self._entries[id], isinstance(error, StreamwatchError)
            # The message of another error may hold stored values, which are not for every reader of a page.
            why = (
                getattr(error, "cause", str(error)) if is_expected else f"{type(error).__name__}; see the log"
            )
            if why != entry.broken:
                log.error("%r is set aside as broken: %s", str(entry.key), why, exc_info=not is_expected)
            monitors.set_aside(self.db, id, why, self.now)
            kept = self.settings.retention.windows * self.settings.window
            summaries.drop_all(
                self.db, id, before=self.now - (entry.delay or 0) - kept if entry.broken else 0
            )
            self._entries[id] = entry._replace(broken=why)
            raise _SetAsideError from error


def _hand_over(active: Watch, interval: OpenInterval, earlier: Iterable[Watch], is_stray: bool) -> None:
    """Supersede the earlier versions, whose silence is now expected, and let a new version inherit a baseline."""
    inherits = active.entry.first_end is None
    for other in earlier:
        if interval.n and not is_stray and (other.entry.closed_until or 0) <= interval.start:
            other.supersede(interval)
        if inherits and other.monitor.has_baseline:
            active.monitor.inherit(other.monitor)
            inherits = False


def _blocked_from(
    waiting: pl.DataFrame, intervals: Sequence[OpenInterval], entries: Mapping[int, Entry], strays: float
) -> Mapping[int, Millis]:
    """Find, for each series, the start of its first interval that has to wait for a join.

    Pending rows under the share `strays` are not waited for, and join their interval late: one uplift event that
    lacks its outcome must not hold the alerts back for a day.
    """
    if not waiting.height:
        return {}
    closed = {id: entry.closed_until or 0 for id, entry in entries.items()}
    waiting = waiting.filter(pl.col("start") >= pl.col("series").replace_strict(closed, default=None))
    schema = dict.fromkeys(("series", "start", "n"), pl.Int64)
    counted = pl.DataFrame([one[:3] for one in intervals], schema=schema, orient="row")
    both = waiting.join(counted, on=["series", "start"], how="full", coalesce=True).fill_null(0)
    excess = pl.col("rows") - strays * (pl.col("rows") + pl.col("n"))
    # In a thin series, a stray shows as one only beside the intervals that pile up behind it.
    # The rows of a few late hosts are strays beside the later intervals that have been joined in full.
    joined = (pl.col("n") * (pl.col("rows") == 0)).cum_sum(reverse=True).over("series")
    is_overtaken = pl.col("rows") <= strays * joined
    blocking = both.sort("start").filter(excess > 0, excess.sum().over("series") > 0, ~is_overtaken)
    return dict(blocking.group_by("series").agg(pl.col("start").min()).iter_rows())


def _earliest(due: list[_Step]) -> list[_Step]:
    """Choose the earliest steps that fit in a round, with all or none of those that start together."""
    ordered = sorted(due, key=lambda step: step[:2])
    starts = sorted({step.start for step in ordered[:_MAX_STEPS]})[:_MAX_STARTS]
    return [step for step in ordered if step.start <= starts[-1]]

"""Closes the intervals that their series' clocks have passed, and steps the monitors."""

import heapq
import logging
import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, groupby, zip_longest
from typing import NamedTuple, TypeAlias

import polars as pl
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from streamwatch.engine.evaluate import upkeep
from streamwatch.engine.evaluate.bursts import in_bursts
from streamwatch.engine.evaluate.dropped import left_behind
from streamwatch.engine.evaluate.labels import awaited
from streamwatch.engine.evaluate.watch import Decisions, Watch, save_all, window_range
from streamwatch.engine.progress import STRAY_SHARE, StreamTime, closing
from streamwatch.errors import StreamwatchError
from streamwatch.monitor.lockstep import Staged, in_lockstep
from streamwatch.settings.root import Settings
from streamwatch.store import history, monitors, summaries
from streamwatch.store.monitors import Entry
from streamwatch.store.summaries import OpenInterval, StoredSummary
from streamwatch.summary import Summary
from streamwatch.times import Millis

log = logging.getLogger(__name__)

_MAX_STEPS = 10_000  # Per round, which bounds its memory
_MAX_STARTS = 128  # Distinct interval starts per round
_FAMILIES_AT_ONCE = (
    32  # So many are loaded, stepped in lockstep and saved together, unless their events are too many.
)
# To bound a batch's memory, a summary is taken to grow with its events between these numbers.
_SMALLEST, _LARGEST, _MOST_EVENTS = 256, 8192, 1 << 20
_MAX_OPEN_SUMMARIES = 16  # An open interval with more stored summaries is compacted.

_ByStart: TypeAlias = Mapping[int, Mapping[Millis, Summary]]  # By series, and by the start of the interval


class _Step(NamedTuple):
    """A step is one evaluation that is due. Without an `interval`, it evaluates only late events."""

    start: Millis
    series: int
    delay: Millis
    interval: OpenInterval | None


@dataclass
class _Family:
    """The versions of a series take their steps in turn, since one hands over to the next."""

    steps: list[_Step]
    has_versions: bool
    watches: dict[int, Watch] = field(default_factory=dict)
    decisions: Decisions = field(default_factory=Decisions)
    has_failed: bool = False


class _Loaded(NamedTuple):
    """This is what some series need for their steps, by their ids."""

    starts: Mapping[int, list[Millis]]
    states: Mapping[int, monitors.StoredState]
    windows: dict[int, list[StoredSummary]]
    unstored: _ByStart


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
    # Those of each series, of which a round removes what it closes. Whoever alone writes to a store can keep them.
    open_intervals: dict[int, list[OpenInterval]] | None = None
    # Gives the events of those that are not in the store, for some series, from a first start to a last.
    unstored: Callable[[Collection[int], Millis, Millis], _ByStart] | None = None

    def __post_init__(self) -> None:
        self.decisions = Decisions()
        self._entries = monitors.entries(self.db)
        listed = summaries.open_by_series(self.db) if self.open_intervals is None else self.open_intervals
        self._open = {id: intervals for id, intervals in listed.items() if id in self._entries}
        self._late: dict[int, list[OpenInterval]] = {}
        self._versions = defaultdict(list)
        for id, entry in self._entries.items():
            self._versions[entry.key.family].append(id)

    def run(self, stream: StreamTime) -> bool:
        """Evaluate the intervals that can close, and return whether none is left for another round."""
        every, strays = self.settings.evaluate_every, 0.0 if self.is_joining else STRAY_SHARE
        # The series of a burst of stray names are not expected to go on, nor to take over from another version.
        self._burst = in_bursts(self._entries, (one[:3] for one in self._waiting()), every)
        blocked = _blocked_from(
            awaited(self.db, self._entries, self.settings), self._waiting(), self._entries, strays
        )
        due = (self._due(self._entries[id], stream, blocked.get(id, math.inf)) for id in self._open)
        chosen, is_done = _earliest(heapq.merge(*due))
        for families in self._batches(chosen):
            is_done &= self._evaluate(families)
            if time.monotonic() > self.deadline:
                return False
        busy = {id for id, own in self._open.items() if own and self._is_current(own[-1])}
        busy.update(blocked, self._burst)
        # The alerts of a superseded version end even in the midst of a backlog, so that they end in their place.
        watched = [id for id, one in self._entries.items() if (is_done or one.retired) and id not in busy]
        self._notice_silence(stream, watched)
        for one in self._waiting() if is_done else ():
            if one.stored > _MAX_OPEN_SUMMARIES:
                with self._passing_over(one.series):
                    upkeep.merge_open(self.db, one.series, one.start, every)
                if time.monotonic() > self.deadline:
                    return False
        return is_done

    def _waiting(self) -> Iterator[OpenInterval]:
        return chain.from_iterable(self._open.values())

    def _due(self, entry: Entry, stream: StreamTime, blocked_from: float) -> Iterator[_Step]:
        """Yield a series' due steps. Late events join its next interval, or go alone if none closes in time."""
        every, closed_until = self.settings.evaluate_every, entry.closed_until or 0
        intervals, has_steps = self._open[entry.id], False
        late = _count_before(intervals, closed_until)
        self._late[entry.id] = intervals[: min(late, _MAX_STARTS)]
        if entry.broken and self.now < entry.active_at + every:  # It is tried again once an interval.
            return
        for one, delay in closing(intervals[late:], entry, stream, self.settings):
            if one.start + every > blocked_from:
                break
            has_steps = True
            yield _Step(one.start, entry.id, delay, one)
        has_waited = self.now >= entry.active_at + every + self.settings.grace
        if not has_steps and late and (has_waited or late > _MAX_STARTS):
            yield _Step(closed_until - every, entry.id, entry.delay or 0, None)

    def _batches(self, steps: list[_Step]) -> Iterator[list[_Family]]:
        """Group steps by family, and the families into batches."""
        firsts = {id: ids[0] for ids in self._versions.values() for id in ids}
        families = defaultdict(list)
        for step in steps:
            families[firsts[step.series]].append(step)
        batch, events = [], 0
        for first, own in families.items():
            batch.append(_Family(own, len(self._versions[self._entries[first].key.family]) > 1))
            events += sum(min(max(step.interval.n, _SMALLEST), _LARGEST) for step in own if step.interval)
            if len(batch) == _FAMILIES_AT_ONCE or events >= _MOST_EVENTS:
                yield batch
                batch, events = [], 0
        if batch:
            yield batch

    def _is_current(self, interval: OpenInterval) -> bool:
        """Tell whether an interval shows the series' producer at work. Older ones may come from a backfill."""
        closed_until = self._entries[interval.series].closed_until or 0
        return interval.start + self.settings.evaluate_every >= closed_until

    def _evaluate(self, families: list[_Family]) -> bool:
        """Load, step and save some families. Return False if one was cut short by a series that broke."""
        loaded = self._load(families)
        for steps in zip_longest(*(family.steps for family in families)):
            in_lockstep(
                self._step(family, step, loaded)
                for family, step in zip(families, steps, strict=True)
                if step and not family.has_failed
            )
            if time.monotonic() > self.deadline:
                break
        sound = [family for family in families if not family.has_failed]
        for family in sound:
            self.decisions.extend(family.decisions)
        watches = [watch for family in sound for watch in family.watches.values()]
        save_all(self.db, watches)
        if self.keeps_history:
            history.append(self.db, {watch.entry.id: watch.evaluations for watch in watches})
        evaluated = []
        for watch in watches:
            id = watch.entry.id
            before, self._entries[id] = self._entries[id], watch.entry
            if watch.evaluations:
                intervals = self._open[id]
                late, taken = (
                    _count_before(intervals, one.closed_until or 0) for one in (before, watch.entry)
                )
                del intervals[late:taken], intervals[: len(self._late[id])]
                evaluated.append((before, watch.entry))
        self._retain(evaluated)
        # The other versions of a broken series still have to be evaluated.
        return len(sound) == len(families)

    def _load(self, families: list[_Family]) -> _Loaded:
        starts = defaultdict[int, list[Millis]](list)
        for step in chain.from_iterable(family.steps for family in families):
            starts[step.series] += [step.start] if step.interval else []
        ranges = {id: window_range(self._entries[id], own, self.settings) for id, own in starts.items()}
        first, last = (
            min(one.steps[0].start for one in families),
            max(one.steps[-1].start for one in families),
        )
        return _Loaded(
            starts,
            monitors.states(self.db, list(starts)),
            summaries.in_windows(self.db, ranges),
            self.unstored(list(starts), first, last) if self.unstored else {},
        )

    def _step(self, family: _Family, step: _Step, loaded: _Loaded) -> Staged[None]:
        _, id, delay, interval = step
        try:
            watch = family.watches.get(id) or self._watch(family, id, loaded)
            if not watch.evaluations:
                stored, unstored = loaded.windows.pop(id, []), loaded.unstored.get(id, {})
                watch.prepare(loaded.starts[id], stored, unstored, self._late[id])
            if family.has_versions and interval and (interval.n or watch.entry.first_end is None):
                others = self._earlier_versions(watch, interval.start, family.watches)
                earlier = (family.watches.get(one) or self._watch(family, one, loaded) for one in others)
                _hand_over(watch, interval, earlier, id in self._burst)
            yield from watch.step(interval, self.now, self.problems, delay)
        except Exception:
            family.has_failed = True
            with self._passing_over(id):
                raise

    def _watch(self, family: _Family, id: int, loaded: _Loaded) -> Watch:
        """Add the watch of one of its versions to a family."""
        with self._isolating(id):
            family.watches[id] = Watch(
                self.db, self._entries[id], self.settings, family.decisions, loaded.states.get(id)
            )
        return family.watches[id]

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

    def _retain(self, evaluated: list[tuple[Entry, Entry]]) -> None:
        if self.keeps_history:
            upkeep.retain(self.db, self.settings, evaluated, self._passing_over)
        else:
            starts = {one.id: (one.closed_until or 0) - self.settings.window for _, one in evaluated}
            summaries.drop_before(self.db, starts)

    def _notice_silence(self, stream: StreamTime, ids: list[int]) -> None:
        if (reached := stream.bounded(self.settings)) is None:
            return
        # A series whose backlog has just been read may be behind and flowing, which only its next events can show.
        heard_by = math.inf if stream.complete_at is None else stream.complete_at - self.settings.grace
        dropped = left_behind(self._entries.values(), {*ids}, self.settings.evaluate_every)
        for id in ids:
            entry = self._entries[id]
            own = reached - (entry.delay or 0)
            is_due = entry.idle_at is not None and entry.idle_at <= own and entry.active_at <= heard_by
            if entry.broken or entry.retired == "ended":
                continue
            # A loss is silent for lack of labels if its predictions, which its disagreement shows, have gone on.
            predicted = self._entries.get(entry.key.disagreement.id) if entry.key.loss else None
            until = (predicted and predicted.closed_until) or 0
            if is_due or (id in dropped and entry.idle_at is None):  # Or its silence has been alerted on.
                with self._passing_over(id):
                    watch = Watch(self.db, entry, self.settings, self.decisions)
                    if id in dropped:
                        watch.monitor.presence.give_way(dropped[id])
                    watch.send(watch.monitor.presence.idle(own, until))
                    watch.save()
            elif predicted and predicted.first_end and entry.first_end is None:
                self._await_first_label(entry, predicted.first_end - self.settings.evaluate_every, until)

    def _await_first_label(self, entry: Entry, since: Millis, until: Millis) -> None:
        if until >= (due := since + self.settings.rules(entry.key).health.first_label_within):
            with self._passing_over(entry.id):
                watch = Watch(self.db, entry, self.settings, self.decisions)
                if messages := watch.monitor.presence.lacks_labels(due, since):
                    watch.send(messages)
                    watch.save()

    @contextmanager
    def _passing_over(self, id: int) -> Iterator[None]:
        """Go on after the block, even if it fails and its series is set aside."""
        with suppress(_SetAsideError), self._isolating(id):
            yield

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
    waiting: pl.DataFrame, intervals: Iterable[OpenInterval], entries: Mapping[int, Entry], strays: float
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


def _count_before(intervals: Sequence[OpenInterval], time: Millis) -> int:
    return bisect_left(intervals, time, key=lambda one: one.start)


def _earliest(due: Iterable[_Step]) -> tuple[list[_Step], bool]:
    """Take the steps that fit in a round, with all or none of those that start together. Tell if they were all."""
    chosen: list[_Step] = []
    for starts, (_, together) in enumerate(groupby(due, lambda step: step.start)):
        if starts == _MAX_STARTS or len(chosen) >= _MAX_STEPS:
            return chosen, False
        chosen += together
    return chosen, True

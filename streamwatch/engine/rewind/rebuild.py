"""Rebuilds an experiment in a temporary store, with the daemon's own intake, joins and evaluation."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.evaluate.evaluator import EvaluationRound
from streamwatch.engine.evaluate.joiner import Joiner
from streamwatch.engine.evaluate.labels import hasten_sweep
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.engine.flows import JoinTime
from streamwatch.engine.ingest.intake import Intake, Work
from streamwatch.engine.progress import Arrival, StreamTime
from streamwatch.engine.rewind.reading import ExperimentParser, Pass, Rereadable, tables_in
from streamwatch.engine.rewind.scope import RewindScope, entries_of
from streamwatch.errors import StreamwatchError
from streamwatch.events import wanted
from streamwatch.events.batch import counted, originals
from streamwatch.events.duplicates import SEEN_ID, Archive, fingerprints
from streamwatch.events.kinds import KINDS, SCOPED
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.stream import Partition
from streamwatch.store import Store, flows, monitors, partitions, rewinds, savepoints, stream_state, summaries
from streamwatch.store.monitors import Entry
from streamwatch.times import Millis


@dataclass(frozen=True)
class Frontier:
    """The frontier is how far the daemons have got. A rebuild goes exactly that far, and they do the rest."""

    positions: dict[Partition, int]
    mappings: Mapping[Partition, Mapping[int, str]]  # Those that they used, by partition and first offset
    entries: dict[int, Entry]
    time: JoinTime

    @classmethod
    def of(cls, db: Connection, settings: Settings, experiment: str) -> Self:
        """Read it in the leader's transaction. No worker can save until that ends."""
        reads = [one for one in partitions.lock(db) if one.topic in settings.kafka.topics]
        state = stream_state.load(db)
        is_silent = all(one.is_silent(settings.grace) for one in reads)
        stream = StreamTime(state.watermark, state.complete_at, is_silent)
        return cls(
            {one.partition: one.position for one in reads},
            rewinds.mappings_by_offset(db, reads, settings.mappings_text),
            entries_of(db, experiment),
            JoinTime.advanced(db, settings, stream, min((one.event_time or 0 for one in reads), default=0)),
        )


@dataclass(frozen=True)
class _FollowingTime(JoinTime):
    """Rows that are read again show no delay, so joins go by the daemons' clocks, or as far as those once got."""

    live: JoinTime = field(kw_only=True)
    scope: RewindScope = field(kw_only=True)

    def of_halves(self, key: SeriesKey) -> float:
        return max(self.live.of_halves(key), self._joined_until(key) + self.settings.pair_wait)

    def of_exposures(self, key: SeriesKey) -> float:
        return max(
            self.live.of_exposures(key), self._joined_until(key) + self.settings.rules(key).attribution
        )

    def _joined_until(self, key: SeriesKey) -> Millis:
        """Later intervals may have closed on rejected records alone, which wait for no join."""
        entries = (self.scope.entries.get(one.id) for one in (key, *self.settings.losses(key)))
        return min(self.scope.kept_until, *((one and one.closed_until) or 0 for one in entries))


class Rebuild:
    def __init__(self, scope: RewindScope, settings: Settings, stream: Rereadable, folder: Path) -> None:
        self.store = Store(f"sqlite:///{folder / 'rewind.db'}", create=True)
        self.events, self.rejected = 0, Counter[str]()  # Of the experiment, from the rewind's time on
        self.seen_ids = np.empty(0, SEEN_ID)  # Of its latest events
        self._scope, self._settings, self._stream = scope, settings, stream
        self._intake = Intake(settings, archive=Archive(folder))
        starts = {id: start.time for id, start in scope.starts.items()}
        self._resets = [one for one in scope.resets if one.time > starts.get(one.series, 0)]
        self._has_evaluated = False
        with self.store.transaction(write=True) as db:
            for start in scope.starts.values():
                savepoints.restore(db, start)

    def read(self, passes: Sequence[Pass], now: Millis, deadline: float = math.inf) -> None:
        for one in passes:
            settings = self._settings.with_mappings(one.mappings)
            self._stream.configure(partial(wanted, settings), settings.limits.record_bytes)
            self._intake.parser = ExperimentParser(settings, self._scope, one, self.store.evaluated())
            for table in tables_in(self._stream, one.offsets, deadline):
                self._intake.add(table, now)
                if self._intake.is_full:
                    self._save(now)
            self._save(now)

    def _save(self, now: Millis) -> None:
        work = self._intake.flush()
        with self.store.transaction(write=True) as db:
            work.save_events(db, now)
        self.store.checkpoint()
        self._count(work)
        self._remember(work)

    def _count(self, work: Work) -> None:
        is_new = pl.col("time") >= self._scope.since
        for _, rows in work.events.of(kind for kind in KINDS if kind not in SCOPED):
            self.events += originals(rows).filter(is_new).height
        if (tallies := work.events.tallies).height:
            self.rejected += counted(tallies.filter(is_new))

    def _remember(self, work: Work) -> None:
        """Keep the ids of which a copy may still come. Those of outcomes are left out, as others' are among them."""
        new, limits = work.seen_ids, self._settings.duplicates
        for kind, rows in work.events.of(SCOPED):
            new = new[~np.isin(new["print"], fingerprints(rows, kind))]
        seen = np.concatenate([self.seen_ids, new[new["time"] >= self._scope.since]])
        is_recent = seen["time"] >= seen["time"].max(initial=0) - limits.within
        self.seen_ids = seen[is_recent][-limits.remember :]

    def join(self, frontier: Frontier, now: Millis) -> None:
        settings, live, is_busy = self._settings, frontier.time, True
        while is_busy:
            with self.store.transaction(write=True) as db:
                hasten_sweep(db)  # The daemons have swept these labels, and will not do so again.
                conversions = flows.load_conversions(db)
                time = _FollowingTime(
                    settings,
                    live.until,
                    live.flows,
                    live.pace,
                    live.stream,
                    conversions,
                    live=live,
                    scope=self._scope,
                )
                joiner = Joiner(db, settings, time, settings.reservoir, Counter(), Arrival(0, now, 0))
                is_busy = joiner.join_halves() or joiner.join_labels() or joiner.join_outcomes()

    def evaluate(self, frontier: Frontier, now: Millis) -> None:
        """Evaluate at least as far as the daemons have, or they would take the past for news."""
        live = frontier.time
        until = max([live.until, *(one.closed_until or 0 for one in frontier.entries.values())])
        with self.store.transaction(write=True) as db:
            self._prepare(db, frontier, until)
        while self._resets:
            reset = self._resets.pop(0)
            self._run(StreamTime(reset.time, is_silent=True), now)
            with self.store.transaction(write=True) as db:
                self._repeat(db, reset)
                self._prepare(db, frontier, until)
        self._run(StreamTime(until, is_silent=live.stream.is_silent), now)

    def _prepare(self, db: Connection, frontier: Frontier, until: Millis) -> None:
        """Drop what was read only for its ids, close what the first states hold, and set each series' clock."""
        scope = self._scope
        for id, entry in monitors.entries(db).items():
            summaries.drop_all(db, id, before=scope.rebuilt_from)
            if not self._has_evaluated:
                summaries.close(db, summaries.load(db, id, 0, entry.closed_until or 0))
            if own := frontier.entries.get(id):
                if entry.retired == "ended" != own.retired:  # It was resumed after this state was kept.
                    watch = Watch(db, entry, self._settings, Decisions())
                    watch.monitor.presence.resume()
                    watch.save()
                monitors.set_delay(db, id, min(own.delay or 0, until - (own.closed_until or 0)))
        self._has_evaluated = True

    def _repeat(self, db: Connection, reset: savepoints.Savepoint) -> None:
        """Give a series the monitor that an operator's reset left, and keep its figures as they are rebuilt."""
        if not (entry := monitors.entries(db, [reset.series]).get(reset.series)):
            return
        state = monitors.states(db, [entry.id])[entry.id]._replace(monitor=reset.columns()["monitor"])
        watch = Watch(db, entry, self._settings, Decisions(), state)
        watch.restart_gate("The baseline was reset, and no interval has closed since.")
        watch.save()

    def _run(self, stream: StreamTime, now: Millis) -> None:
        is_done = False
        while not is_done:
            with self.store.transaction(write=True) as db:
                is_done = EvaluationRound(db, self._settings, now, []).run(stream)
                if broken := monitors.broken(db):
                    raise StreamwatchError(f"{broken[0]} cannot be evaluated again; nothing was changed")

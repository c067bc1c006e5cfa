"""Runs a finite input through the engine, on a store that is thrown away. The rows may be in any order."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

from sqlalchemy import Connection

from streamwatch.engine.evaluate.joiner import Joiner
from streamwatch.engine.finite.rounds import Decision, Rounds, Shown
from streamwatch.engine.finite.spool import Spool
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.engine.flows import JoinTime
from streamwatch.engine.ingest.intake import Intake, fold_intervals
from streamwatch.errors import InputError
from streamwatch.events.duplicates import Archive
from streamwatch.events.kinds import EXPOSURES, HALVES
from streamwatch.events.reasons import CONFLICT, DUPLICATE, OUTCOME_PENDING, UNLABELLED, UNUSED_OUTCOME
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.store import Slice, Store, flows, monitors, pending, summaries
from streamwatch.times import END_OF_TIME, Millis, wall_clock


class Replay:
    def __init__(self, settings: Settings) -> None:
        self._totals = InputTotals()
        self.rejected = self._totals.rejected
        self._settings = settings
        self._now = wall_clock()
        self._folder = tempfile.TemporaryDirectory(prefix="streamwatch-")
        self._store = Store(f"sqlite:///{Path(self._folder.name, 'replay.db')}", create=True)
        self._spool = Spool(Path(self._folder.name), settings.evaluate_every)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()
        self._folder.cleanup()

    @property
    def skipped(self) -> int:
        return self._totals.skipped

    def read(self, tables: Iterable[RecordTable], as_of: Millis | None = None) -> None:
        """Fold and join everything. Delayed outcomes are complete up to `as_of`, by default the last event."""
        archive = Archive(Path(self._folder.name))
        intake = Intake(self._settings, reservoir=0, archive=archive, divert=self._spool.take_thin)
        totals = self._totals
        for table in tables:
            totals.latest = max([totals.latest, *(one.latest for one in intake.add(table, self._now))])
            if intake.is_full:
                self._save(intake)
        self._save(intake)
        if self.rejected["missing_timestamp"] and not totals.accepted:
            raise InputError(
                "the input has no timestamps, so it cannot be replayed; `streamwatch report` reads it"
            )
        repeats = Counter({reason: self.rejected[reason] for reason in (DUPLICATE, CONFLICT)})
        replace(
            totals, accepted=totals.accepted + repeats.total(), rejected=self.rejected - repeats
        ).require_usable()
        self._join(Joiner.join_halves, END_OF_TIME)
        self._label(as_of)
        self._attribute(as_of)

    def _label(self, as_of: Millis | None) -> None:
        until = self._totals.complete_until(as_of).labels
        self._join(Joiner.join_labels, until or 0)
        with self._store.transaction() as db:
            left = pending.totals(db)
        self.rejected += Counter(
            {UNLABELLED: left[pending.UNLABELLED], OUTCOME_PENDING: left[pending.MATURING]}
        )

    def _attribute(self, as_of: Millis | None) -> None:
        with self._store.transaction() as db:
            self._totals.outcomes = outcomes = pending.totals(db)["outcomes"]
            if not self._joiner(db, 0).any_outcome_meets():
                self.rejected += Counter({UNUSED_OUTCOME: outcomes})
        if (until := self._totals.complete_until(as_of).outcomes) is not None:
            self._join(Joiner.join_outcomes, until)
        with self._store.transaction(write=True) as db:
            self.rejected += Counter({OUTCOME_PENDING: pending.totals(db)["exposures"]})
            if until is None:  # Or they would hold back the other events of their series, from the first on
                pending.remove(db, pending.listing(db, "exposures"))

    def _joiner(self, db: Connection, until: Millis) -> Joiner:
        time = JoinTime(self._settings, until, conversions=flows.load_conversions(db))
        return Joiner(db, self._settings, time, 0, self.rejected)

    def _join(self, join: Callable[[Joiner], bool], until: Millis) -> None:
        is_busy = True
        while is_busy:
            with self._store.transaction(write=True) as db:
                is_busy = join(self._joiner(db, until))

    def _save(self, intake: Intake) -> None:
        work = intake.flush()
        with self._store.transaction(write=True) as db:
            work.save_events(db, 0)
            monitors.register(db, self._spool.names, 0)
        self._store.checkpoint()
        self._totals.add(
            InputTotals(
                labels=work.labels[0],
                all_labels=work.labels[1],
                accepted=work.accepted,
                rejected=work.rejected,
                examples=work.dead_letters,
                skipped=work.skipped,
            )
        )

    def series(self) -> list[SeriesKey]:
        return sorted(self._store.evaluated())

    def intervals(self, key: SeriesKey) -> list[Slice]:
        """Return the summaries of a series, which `decisions` uses up."""
        for events in self._spool.drain():
            with self._store.transaction(write=True) as db:
                summaries.append(db, fold_intervals(events, self._settings, 0))
        return self._store.slices(key, 0, END_OF_TIME, samples=False)

    def decisions(self) -> Iterator[Decision]:
        """Yield the decisions in order of time, an evaluation before the messages that it gave rise to."""
        return self.shown(_as_it_is)

    def shown(self, show: Callable[[Decision], Shown]) -> Iterator[Shown]:
        """Yield what `show` makes of each decision. It must pickle, as a long replay calls it in other processes."""
        every = self._settings.evaluate_every
        # Labels and outcomes that go on after the last event of any series show no silence.
        with self._store.transaction() as db:
            waiting = pending.census(db, [HALVES.name, EXPOSURES.name])["start"]
            stored = [one.start for one in summaries.open_intervals(db)]
        last = max([*stored, *waiting, *self._spool.census()["start"].top_k(1)], default=0)
        return Rounds(self._settings, (last // every + 1) * every, self._spool).show(self._store, show)


def _as_it_is(decision: Decision) -> Decision:
    return decision

"""Applies an operator's commands. Each takes the leader's lock, so it is safe beside a running daemon."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection

from streamwatch.engine.evaluate import upkeep
from streamwatch.engine.evaluate.journal import commit_decisions
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.engine.intervals import fix_intervals
from streamwatch.errors import InputError
from streamwatch.monitor.decay import Decay
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store, monitors
from streamwatch.store.monitors import Entry
from streamwatch.times import Millis


@contextmanager
def _deciding(store: Store, settings: Settings, now: Millis) -> Iterator[tuple[Connection, Decisions]]:
    decisions = Decisions()
    with store.lead() as db:
        assert db
        yield db, decisions
        commit_decisions(db, decisions, settings, now)


def _entry(db: Connection, key: SeriesKey) -> Entry:
    if entry := monitors.entries(db, [key.id]).get(key.id):
        return entry
    raise InputError(f"no series {key} is known")


def reset_baseline(store: Store, settings: Settings, key: SeriesKey, now: Millis) -> None:
    with _deciding(store, settings, now) as (db, decisions):
        watch = Watch.salvaged(db, _entry(db, key), settings, decisions, now)
        watch.send(watch.monitor.reset_baseline(watch.entry.closed_until or now))
        watch.restart_gate("The baseline was reset, and no interval has closed since.")
        watch.note("reset", now, {})
        watch.save()


def adopt_baselines(store: Store, settings: Settings, learnt: Mapping[SeriesKey, Decay], now: Millis) -> None:
    """Pin baselines that were learnt from history, all or none. The series need not have been seen yet."""
    with _deciding(store, settings, now) as (db, decisions):
        fix_intervals(db, settings)
        monitors.register(db, {key.id: key for key in learnt}, now)
        for key, baseline in learnt.items():
            watch = Watch.salvaged(db, _entry(db, key), settings, decisions, now)
            watch.send(watch.monitor.adopt_baseline(baseline, watch.entry.closed_until or now))
            watch.restart_gate("The baseline was replaced, and no interval has closed since.")
            watch.note("baseline", now, watch.monitor.baseline.model_dump(mode="json"))
            watch.save()


def forget(store: Store, settings: Settings, key: SeriesKey, now: Millis) -> None:
    with _deciding(store, settings, now) as (db, decisions):
        upkeep.forget(db, _entry(db, key), settings, now, decisions)

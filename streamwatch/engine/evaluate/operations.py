"""Applies an operator's commands. Each takes the leader's lock, so it is safe beside a running daemon."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection

from streamwatch.engine.evaluate import upkeep
from streamwatch.engine.evaluate.journal import commit_decisions, mute_entry
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.engine.intervals import fix_intervals
from streamwatch.errors import InputError
from streamwatch.monitor.decay import Decay
from streamwatch.monitor.mutes import Mute, Scope
from streamwatch.series import SeriesKey, select_series
from streamwatch.settings.root import Settings
from streamwatch.store import Store, monitors, outbox, savepoints, stream_state
from streamwatch.store.monitors import Entry
from streamwatch.times import Millis

_MOST_MUTES = 100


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
        savepoints.take_at_reset(db, key.id)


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
            savepoints.take_at_reset(db, key.id)


def forget(store: Store, settings: Settings, keys: Sequence[SeriesKey], now: Millis) -> None:
    with _deciding(store, settings, now) as (db, decisions):
        for key in keys:
            upkeep.forget(db, _entry(db, key), settings, now, decisions)


def end(store: Store, settings: Settings, keys: Sequence[SeriesKey], now: Millis) -> None:
    with _deciding(store, settings, now) as (db, decisions):
        for entry in (_entry(db, key) for key in keys):
            if entry.retired != "ended":
                watch = Watch.salvaged(db, entry, settings, decisions, now)
                watch.send(watch.monitor.presence.end(now))
                watch.note("end", now, {})
                watch.save()


def resume(store: Store, settings: Settings, keys: Sequence[SeriesKey], now: Millis) -> None:
    with _deciding(store, settings, now) as (db, decisions):
        for entry in (_entry(db, key) for key in keys):
            if entry.retired == "ended":
                watch = Watch.salvaged(db, entry, settings, decisions, now)
                watch.monitor.presence.resume()
                watch.entry = watch.entry._replace(active_at=now)  # Or it would be forgotten as idle
                watch.void_gate("The experiment was resumed, and no interval has closed since.")
                watch.note("resume", now, {})
                watch.save()


def mute(store: Store, settings: Settings, scope: Scope, length: Millis, reason: str, now: Millis) -> Mute:
    """Start a mute, in place of any with the same scope. A misspelt name must not pass for a mute that works."""
    new = Mute.starting(scope, length, reason, now)
    with _deciding(store, settings, now) as (db, decisions):
        if scope.experiment != "*":
            known = [entry.key for entry in monitors.entries(db).values()]
            try:
                select_series(known, scope.experiment)  # The version may be about to be released.
            except LookupError as error:
                raise InputError(error.args[0]) from None
        _replace_mutes(db, scope, [new])
        decisions.changes.append(mute_entry("mute", new, now))
    return new


def unmute(store: Store, settings: Settings, scope: Scope, now: Millis) -> Mute:
    with _deciding(store, settings, now) as (db, decisions):
        if not (lifted := _replace_mutes(db, scope, [])):
            raise InputError(f"{scope.names} has no mute of its own; `streamwatch mute` lists them")
        decisions.changes.append(mute_entry("unmute", lifted, now))
    return lifted


def _replace_mutes(db: Connection, scope: Scope, new: list[Mute]) -> Mute | None:
    state = stream_state.load(db)
    mutes = [one for one in state.mutes if not one.is_same(scope)] + new
    if len(mutes) > _MOST_MUTES:
        raise InputError(f"{_MOST_MUTES} mutes are in force; use a pattern for several experiments")
    stream_state.save(db, state.model_copy(update={"mutes": mutes}))
    outbox.reconsider(db)
    return next((one for one in state.mutes if one.is_same(scope)), None)

"""Keeps the store bounded."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from streamwatch.engine.evaluate.bursts import in_the_way
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.monitor.stream import StreamCount, horizons
from streamwatch.settings.root import Settings
from streamwatch.store import (
    audit,
    dead_letters,
    history,
    incidents,
    monitors,
    outbox,
    pending,
    savepoints,
    stream_counts,
    summaries,
)
from streamwatch.store.monitors import Entry
from streamwatch.store.summaries import Group
from streamwatch.times import DAY, Millis, rfc3339


def trim(db: Connection, settings: Settings, now: Millis) -> None:
    pending.compact(db)
    dead_letters.trim(db, settings.retention.dead_letters)
    stream_counts.trim(db, horizons(settings, now))
    incidents.trim(db)
    audit.trim(db, settings.retention.audit_entries)
    # Messages for a receiver that this replica does not know may be another's, during a rolling change.
    dropped = outbox.trim(db, [receiver.name for receiver in settings.notify], abandoned_before=now - DAY)
    stream_counts.append(db, [StreamCount("limit", dropped, "undelivered messages")], now)


def retain(
    db: Connection,
    settings: Settings,
    evaluated: Sequence[tuple[Entry, Entry]],
    isolating: Callable[[int], AbstractContextManager[None]],
) -> None:
    """Once per window, take a savepoint of each series, and merge and drop what has grown old.

    `evaluated` has each series before and after its evaluations. `isolating` deals with the failure of one, by its id.
    """
    window, windows = settings.window, settings.retention.windows
    ends, saved = {}, {}
    for before, after in evaluated:
        end = after.closed_until or 0
        is_new_window = end // window > (before.closed_until or 0) // window
        if is_new_window or end == before.closed_until:
            ends[after.id] = end
        if is_new_window and before.first_end:
            saved[after.id] = end
    if saved:
        savepoints.append(db, savepoints.current(db, list(saved)))
        savepoints.thin(db, saved, window, windows)
    if not ends:
        return
    history.compact(db, list(ends), settings.retention.evaluations)
    summaries.drop_before(db, {id: (end // window - windows) * window for id, end in ends.items()})
    alike = defaultdict(list)
    for id, end in ends.items():
        alike[end].append(id)
    groups = [one for end, ids in alike.items() for one in summaries.scattered(db, ids, end - window, window)]
    try:
        _merge(db, groups)
    except SQLAlchemyError:
        raise
    except Exception:  # Nothing was written, and one series at a time shows whose fault it is.
        by_series = defaultdict(list)
        for group in groups:
            by_series[group.stored[0].series].append(group)
        for id, own in by_series.items():
            with isolating(id):
                _merge(db, own)


def _merge(db: Connection, groups: Sequence[Group]) -> None:
    merged = summaries.all_merged(db, groups, compress=True)
    summaries.replace(db, [one for group in groups for one in group.stored], merged)


def merge_open(db: Connection, id: int, start: Millis, span: Millis) -> None:
    """Merge the summaries of an interval that is still open."""
    if stored := [one for one in summaries.load(db, id, start, start + span) if not one.closed]:
        summaries.replace(db, stored, [summaries.merged(db, stored, start, span)])


def forget_idle(db: Connection, settings: Settings, complete_at: Millis, decisions: Decisions) -> None:
    """Forget a burst that is in the way, and long silent series unless they were ended to keep their history."""
    entries = monitors.entries(db)
    if burst := in_the_way(db, entries, settings, complete_at):
        _forget_burst(db, burst, settings, complete_at, decisions)
        return
    patience = max(settings.retention.idle_series, 2 * settings.window)
    idle = [
        entry
        for entry in entries.values()
        if complete_at - entry.active_at > patience and entry.retired != "ended"
    ]
    if idle:
        busy = {one.series for one in summaries.open_intervals(db)}.union(pending.census(db)["series"])
        for entry in (entry for entry in idle if entry.id not in busy):
            forget(db, entry, settings, complete_at, decisions)


def _forget_burst(
    db: Connection, burst: list[Entry], settings: Settings, now: Millis, decisions: Decisions
) -> None:
    """Forget the series of a burst, with one entry in the audit log for all that have no alert to end."""
    standings = monitors.standings(db, [entry.id for entry in burst])
    for entry in burst:
        if (standing := standings[entry.id]) and not standing.firing:
            monitors.remove(db, entry.id)
        else:
            forget(db, entry, settings, now, decisions)
    about = {"experiment": "", "series": len(burst), "example": str(burst[0].key)}
    decisions.changes.append({"kind": "forget_burst", "time": rfc3339(now), **about})


def forget(db: Connection, entry: Entry, settings: Settings, now: Millis, decisions: Decisions) -> None:
    watch = Watch.salvaged(db, entry, settings, decisions, now)
    watch.send(watch.monitor.presence.close(now))
    watch.note("forget", now, {})
    monitors.remove(db, entry.id)

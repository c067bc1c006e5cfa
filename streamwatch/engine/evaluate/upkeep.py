"""Keeps the store bounded."""

from sqlalchemy import Connection

from streamwatch.engine.evaluate.bursts import in_the_way
from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.monitor.stream import StreamCount, horizons
from streamwatch.settings.root import Settings
from streamwatch.store import (
    audit,
    dead_letters,
    incidents,
    monitors,
    outbox,
    partitions,
    pending,
    seen_ids,
    stream_counts,
    summaries,
)
from streamwatch.store.monitors import Entry
from streamwatch.times import DAY, Millis, rfc3339


def trim(db: Connection, settings: Settings, now: Millis) -> None:
    seen_ids.trim(db, settings.duplicates.remember * partitions.count_owners(db))
    pending.compact(db)
    dead_letters.trim(db, settings.retention.dead_letters)
    stream_counts.trim(db, horizons(settings, now))
    incidents.trim(db)
    audit.trim(db, settings.retention.audit_entries)
    # Messages for a receiver that this replica does not know may be another's, during a rolling change.
    dropped = outbox.trim(db, [receiver.name for receiver in settings.notify], abandoned_before=now - DAY)
    stream_counts.append(db, [StreamCount("limit", dropped, "undelivered messages")], now)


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

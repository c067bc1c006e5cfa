"""Keeps the store bounded."""

from sqlalchemy import Connection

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
from streamwatch.times import DAY, Millis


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
    """Forget the series that have long been silent, but for those that were ended so as to keep their history."""
    patience = max(settings.retention.idle_series, 2 * settings.window)
    idle = [
        entry
        for entry in monitors.entries(db).values()
        if complete_at - entry.active_at > patience and entry.retired != "ended"
    ]
    if idle:
        busy = {one.series for one in summaries.open_intervals(db)}.union(pending.census(db)["series"])
        for entry in (entry for entry in idle if entry.id not in busy):
            forget(db, entry, settings, complete_at, decisions)


def forget(db: Connection, entry: Entry, settings: Settings, now: Millis, decisions: Decisions) -> None:
    watch = Watch.salvaged(db, entry, settings, decisions, now)
    watch.send(watch.monitor.close(now))
    watch.note("forget", now, {})
    monitors.remove(db, entry.id)

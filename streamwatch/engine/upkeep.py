"""Keeps the store bounded."""

from sqlalchemy import Connection

from streamwatch.engine.watch import Decisions, Watch
from streamwatch.monitor.stream import Sign, horizons
from streamwatch.settings.root import Settings
from streamwatch.store import audit, letters, outbox, partitions, parts, pending, series, sightings, signs
from streamwatch.store.series import Entry
from streamwatch.times import DAY, Millis


def trim(db: Connection, settings: Settings, now: Millis) -> None:
    sightings.trim(db, settings.duplicates.remember * partitions.count_owners(db))
    pending.compact(db)
    letters.trim(db, settings.retention.dead_letters)
    signs.trim(db, horizons(settings, now))
    audit.trim(db, settings.retention.audit_entries)
    # Messages for a receiver that this replica does not know may be another's, during a rolling change.
    dropped = outbox.trim(db, [receiver.name for receiver in settings.notify], abandoned_before=now - DAY)
    signs.append(db, [Sign("limit", dropped, "undelivered messages")], now)


def forget_idle(db: Connection, settings: Settings, complete_at: Millis, decisions: Decisions) -> None:
    patience = max(settings.retention.idle_series, 2 * settings.window)
    idle = [entry for entry in series.entries(db).values() if complete_at - entry.active_at > patience]
    if idle:
        busy = {one.series for one in parts.open_intervals(db)}.union(pending.census(db)["series"])
        for entry in idle:
            if entry.id not in busy:
                forget(db, entry, settings, complete_at, decisions)


def forget(db: Connection, entry: Entry, settings: Settings, now: Millis, decisions: Decisions) -> None:
    watch = Watch.salvaged(db, entry, settings, decisions, now)
    watch.send(watch.monitor.close(now))
    watch.note("forget", now, {})
    series.remove(db, entry.id)

"""Works out how far back a rewind has to go, and in which state each series starts."""

from dataclasses import dataclass

from sqlalchemy import Connection

from streamwatch.errors import InputError
from streamwatch.events.attribution import exposure_gap
from streamwatch.events.kinds import EXPOSURES, HALVES
from streamwatch.settings.root import Settings
from streamwatch.store import flows, monitors, pending, savepoints, summaries
from streamwatch.store.monitors import Entry
from streamwatch.store.savepoints import Savepoint
from streamwatch.times import Millis, rfc3339


@dataclass(frozen=True)
class RewindScope:
    """A scope has the event times of a rewind, from the latest to the earliest, and what it starts from."""

    experiment: str
    since: Millis  # Records are read with the mended mappings from here on, and before it as they were.
    kept_until: Millis  # Evaluations up to here stay. Later ones can have used a record from `since` on.
    rebuilt_from: Millis  # Summaries and waiting rows are replaced from here on. It is the start of a window.
    read_from: Millis  # Events from here on are needed to know later ones as repeats, or as partners.
    entries: dict[int, Entry]
    starts: dict[int, Savepoint]  # A series without one starts afresh.
    resets: list[Savepoint]  # In order of time


def entries_of(db: Connection, experiment: str) -> dict[int, Entry]:
    return {id: one for id, one in monitors.entries(db).items() if one.key.experiment == experiment}


def scope_of(db: Connection, settings: Settings, experiment: str, since: Millis) -> RewindScope:
    entries = entries_of(db, experiment)
    if broken := [one.key for one in entries.values() if one.broken]:
        raise InputError(
            f"{min(broken)} is broken; start it afresh with `streamwatch baseline --reset` first"
        )
    wait = _attribution(db, entries, settings)
    kept_until = since - wait
    starts = {id: start for id, one in entries.items() if (start := _start(db, one, kept_until))}
    needed = [kept_until, *_unevaluated(db, entries)]
    for id, entry in entries.items():
        if entry.first_end and (entry.closed_until or 0) > kept_until:
            needed.append((id in starts and starts[id].time) or entry.first_end - settings.evaluate_every)
    rebuilt_from = (min(needed) // settings.window - 1) * settings.window  # With the window before them
    lead = max(settings.pair_wait + settings.duplicates.within, exposure_gap(wait, settings))
    resets = savepoints.resets(db, entries)
    return RewindScope(
        experiment, since, kept_until, rebuilt_from, rebuilt_from - lead, entries, starts, resets
    )


def _attribution(db: Connection, entries: dict[int, Entry], settings: Settings) -> Millis:
    """Return how long before an outcome, or a label under `missing_label`, the event can lie that it decides."""
    exposed = {*flows.load_conversions(db), *pending.census(db, [EXPOSURES.name])["series"]}
    waits = (
        rules.attribution
        for id, one in entries.items()
        for rules in [settings.rules(one.key)]
        if id in exposed or (one.key.is_disagreement and rules.missing_label is not None)
    )
    return max(waits, default=0)


def _start(db: Connection, entry: Entry, by: Millis) -> Savepoint | None:
    """Find the last state of a series that has taken in nothing after a time."""
    standing, monitor = monitors.state(db, entry.id)
    if (entry.closed_until or 0) <= by:
        return savepoints.current(db, [entry.id])[0] if monitor else None
    kept = savepoints.load(db, entry.id)
    if earlier := [one for one in kept if one.time <= by]:
        return earlier[-1]
    is_pinned = standing.baseline is not None and standing.baseline.state == "pinned"
    if (standing.reset_at or is_pinned) and not any(one.is_reset for one in kept):
        first = rfc3339(kept[0].time if kept else entry.closed_until or 0)
        raise InputError(
            f"the baseline of {entry.key} was set by an earlier release, which kept no state to go back to; "
            f"it can be evaluated again from {first} on"
        )
    return None


def _unevaluated(db: Connection, entries: dict[int, Entry]) -> list[Millis]:
    """List the starts of the intervals that are still to be evaluated."""
    waiting = pending.census(db, [HALVES.name, EXPOSURES.name, pending.MATURING]).iter_rows()
    return [
        start
        for id, start, *_ in (*summaries.open_intervals(db), *waiting)
        if id in entries and start >= (entries[id].closed_until or 0)
    ]

"""Finds the series that a burst of stray names has made, such as request ids in `experiment` or `version`.

Such a series has had a few events in a single interval, and many others like it began at the same time. A real series
that is sparse stands apart by a second interval, or by having begun alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection

from streamwatch.monitor.stream import recent
from streamwatch.settings.root import Settings
from streamwatch.store import pending, summaries
from streamwatch.store.monitors import Entry
from streamwatch.times import Millis

_FEW_EVENTS = 100
_CROWD = 20  # Series that began in one interval or those next to it


def in_bursts(
    entries: Mapping[int, Entry], waiting: Iterable[tuple[int, Millis, int]], every: Millis
) -> set[int]:
    """Return the series of bursts. `waiting` has the series, start and size of what is not yet evaluated."""
    young = {id: one for id, one in entries.items() if one.first_end == one.closed_until}
    if len(young) < _CROWD:
        return set()
    sizes = defaultdict[int, Counter[Millis]](Counter)
    for id, one in young.items():
        if one.first_end is not None:
            sizes[id][one.first_end // every - 1] = one.last_n or 0
    for id, start, n in waiting:
        if id in young:
            sizes[id][start // every] += n
    began = {id: min(own) for id, own in sizes.items() if len(own) == 1 and own.total() < _FEW_EVENTS}
    crowds = Counter(began.values())
    return {id for id, at in began.items() if crowds[at - 1] + crowds[at] + crowds[at + 1] >= _CROWD}


def in_the_way(
    db: Connection, entries: Mapping[int, Entry], settings: Settings, complete_at: Millis
) -> list[Entry]:
    """List the series of bursts that keep new series out at a limit, once they have all gone quiet."""
    limits, every = settings.limits, settings.evaluate_every
    # Predictions make several series at once, so they are refused a little below a limit.
    spare = max(len(rules.loss) for rules in (settings.defaults, *settings.experiments.values()))
    sizes = Counter(one.key.experiment for one in entries.values())
    full = {name for name, size in sizes.items() if size + spare >= limits.series_per_experiment}
    if len(entries) + spare >= limits.series:
        full |= sizes.keys() - settings.experiments.keys()
    if not full:
        return []
    waiting = [*(one[:3] for one in summaries.open_intervals(db)), *pending.census(db).iter_rows()]
    found = {id for id in in_bursts(entries, waiting, every) if entries[id].key.experiment in full}
    losses = {loss.id for id in found for loss in settings.losses(entries[id].key)}
    strays = [entries[id] for id in found | (losses & entries.keys())]
    # Under default settings they are gone before `LimitReached` ends, so a series that they kept out adds no alert.
    quiet_by = complete_at - max(recent(settings) // 2, every * 3 // 2)
    return strays if all(one.active_at <= quiet_by for one in strays) else []

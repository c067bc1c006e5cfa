"""Stores each series with the state of its monitor."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.monitor.state import Retirement
from streamwatch.monitor.status import Standing
from streamwatch.series import SeriesKey
from streamwatch.store import history, incidents, savepoints, summaries
from streamwatch.store.database import batches, insert_new
from streamwatch.store.schema import series
from streamwatch.times import Millis


class Entry(NamedTuple):
    id: int
    key: SeriesKey
    revision: int  # Changes whenever the series does
    active_at: Millis  # Wall time of its discovery or last evaluation
    first_end: Millis | None  # Of the first interval evaluated
    closed_until: Millis | None  # End of the last interval evaluated
    idle_at: Millis | None  # Event time at which its silence needs a decision
    delay: Millis | None = None  # From its events' times to their arrival
    last_n: int | None = None  # The events of its last interval
    broken: str | None = None  # Why it has been set aside
    retired: Retirement | None = None


_ENTRIES = sql.select(*(series.c[name] for name in ("id", *Entry._fields[2:], *SeriesKey._fields)))
_SAVE = series.update().where(series.c.id == sql.bindparam("series"))


def entries(db: Connection, ids: Sequence[int] | None = None) -> dict[int, Entry]:
    rows = db.execute(_ENTRIES if ids is None else _ENTRIES.where(series.c.id.in_(ids)))
    key_at = len(Entry._fields) - 1
    return {row[0]: Entry(row[0], SeriesKey(*row[key_at:]), *row[1:key_at]) for row in rows.all()}


def register(db: Connection, names: Mapping[int, SeriesKey], now: Millis) -> None:
    new = sorted(names.keys() - db.scalars(sql.select(series.c.id))) if names else []
    blank = {"revision": now, "active_at": now, "standing": "{}"}
    insert_new(db, series, [{"id": id, **names[id]._asdict(), **blank} for id in new])


def standings(db: Connection, ids: Sequence[int]) -> dict[int, Standing | None]:
    """Return the standing of each series, with None for one that cannot be read."""
    query = sql.select(series.c.id, series.c.standing)
    rows = (row for batch in batches(ids) for row in db.execute(query.where(series.c.id.in_(batch))))
    return {id: _readable(text) for id, text in rows}


def _readable(text: str) -> Standing | None:
    try:
        return Standing.model_validate_json(text)
    except ValueError:
        return None


class StoredState(NamedTuple):
    standing: str = "{}"  # A `Standing`, as JSON
    monitor: bytes | None = None


_STATES = sql.select(series.c.id, series.c.standing, series.c.monitor).where(
    series.c.id.in_(sql.bindparam("ids", expanding=True))
)


def states(db: Connection, ids: Sequence[int]) -> dict[int, StoredState]:
    return {id: StoredState(*state) for id, *state in db.execute(_STATES, {"ids": ids})}


def state(db: Connection, id: int) -> tuple[Standing, bytes | None]:
    standing, monitor = states(db, [id])[id]
    return Standing.model_validate_json(standing), monitor


def save(db: Connection, changed: Iterable[tuple[Entry, StoredState]]) -> None:
    names = (*Entry._fields[2:], *StoredState._fields)
    rows = [dict(zip(names, (*entry[2:], *state), strict=True), series=entry.id) for entry, state in changed]
    if rows:
        db.execute(_SAVE, rows)


def set_aside(db: Connection, id: int, why: str, now: Millis) -> None:
    db.execute(_SAVE.values(revision=series.c.revision + 1), {"series": id, "broken": why, "active_at": now})


def set_delay(db: Connection, id: int, delay: Millis) -> None:
    db.execute(_SAVE, {"series": id, "delay": delay})


def broken(db: Connection) -> list[SeriesKey]:
    return sorted(
        map(SeriesKey.named_in, db.execute(_ENTRIES.where(series.c.broken.is_not(None))).mappings())
    )


def remove(db: Connection, id: int) -> None:
    summaries.drop_all(db, id)
    history.drop_from(db, id)
    savepoints.drop_all(db, id)
    incidents.forget_triggers(db, id)
    db.execute(series.delete().where(series.c.id == id))

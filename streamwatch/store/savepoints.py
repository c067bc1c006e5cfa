"""Keeps a few earlier states of each series, from which a rewind evaluates it again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql
import zstandard
from sqlalchemy import Connection

from streamwatch.store.database import insert_new
from streamwatch.store.errors import DamagedStoreError
from streamwatch.store.schema import savepoints as table
from streamwatch.store.schema import series
from streamwatch.times import Millis

# Up to an age, the first savepoint in each span is kept. Both are in windows.
_SPANS = ((3, 1), (24, 8), (float("inf"), 24))
_STATE = [column for column in series.columns if column.name not in ("id", "revision")]


class Savepoint(NamedTuple):
    series: int
    time: Millis  # The end of the last interval that it has taken in, or 0
    is_reset: (
        bool  # An operator had just reset or pinned the baseline, which no reading of events can repeat.
    )
    state: bytes

    def columns(self) -> dict[str, Any]:
        try:
            return msgspec.msgpack.decode(zstandard.decompress(self.state), type=dict[str, Any])
        except zstandard.ZstdError as error:
            raise DamagedStoreError(f"a savepoint cannot be read ({error})") from error


_IN_ORDER = sql.select(*(table.c[name] for name in Savepoint._fields)).order_by(table.c.time, table.c.series)
_CURRENT = sql.select(series.c.id, *_STATE).where(series.c.id.in_(sql.bindparam("ids", expanding=True)))
_PERIODIC = (
    sql.select(table.c.series, table.c.time)
    .where(table.c.series.in_(sql.bindparam("ids", expanding=True)), table.c.is_reset == sql.false())
    .order_by(table.c.series, table.c.time)
)
_DROP = table.delete().where(table.c.series == sql.bindparam("of"), table.c.time == sql.bindparam("at"))


def current(db: Connection, ids: Sequence[int], *, is_reset: bool = False) -> list[Savepoint]:
    """Make savepoints of the states that these series have in the store. Write nothing."""
    names, compressor = [str(column.name) for column in _STATE], zstandard.ZstdCompressor(write_checksum=True)
    states = {id: dict(zip(names, values, strict=True)) for id, *values in db.execute(_CURRENT, {"ids": ids})}
    return [
        Savepoint(
            id, state["closed_until"] or 0, is_reset, compressor.compress(msgspec.msgpack.encode(state))
        )
        for id, state in states.items()
    ]


def take_at_reset(db: Connection, id: int) -> None:
    """Keep the state that a series has in the store, in place of any other of that time."""
    [new] = current(db, [id], is_reset=True)
    db.execute(_DROP, {"of": id, "at": new.time})
    append(db, [new])


def append(db: Connection, new: Iterable[Savepoint]) -> None:
    insert_new(db, table, [one._asdict() for one in new])


def load(db: Connection, id: int) -> list[Savepoint]:
    return [Savepoint(*row) for row in db.execute(_IN_ORDER.where(table.c.series == id))]


def resets(db: Connection, ids: Collection[int]) -> list[Savepoint]:
    return [Savepoint(*row) for row in db.execute(_IN_ORDER.where(table.c.series.in_(ids), table.c.is_reset))]


def restore(db: Connection, savepoint: Savepoint) -> None:
    """Put a series into the state of a savepoint."""
    values = savepoint.columns()
    insert_new(db, series, [{"id": savepoint.series, "revision": 0, **values}])
    db.execute(series.update().where(series.c.id == savepoint.series).values(values))


def thin(db: Connection, ends: Mapping[int, Millis], window: Millis, windows: int) -> None:
    """Keep fewer savepoints the older they are, and one from before the last `windows`. Resets are all kept.

    `ends` has the end of each series' last window.
    """
    dropped = []
    for id, rows in groupby(db.execute(_PERIODIC, {"ids": list(ends)}).all(), itemgetter(0)):
        times, end = [time for _, time in rows], ends[id]
        oldest = max((time for time in times if time <= end - windows * window), default=0)
        firsts: dict[tuple[int, int], Millis] = {}
        for time in (time for time in times if time >= oldest):
            span = next(span for age, span in _SPANS if end - time < age * window)
            firsts.setdefault((span, time // window // span), time)
        dropped += [{"of": id, "at": time} for time in times if time not in firsts.values()]
    if dropped:
        db.execute(_DROP, dropped)


def drop_after(db: Connection, id: int, time: Millis) -> None:
    """Delete the savepoints after a time, apart from resets."""
    db.execute(
        table.delete().where(table.c.series == id, table.c.time > time, table.c.is_reset == sql.false())
    )


def drop_all(db: Connection, id: int) -> None:
    db.execute(table.delete().where(table.c.series == id))

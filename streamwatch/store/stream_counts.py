"""What the workers have lately seen of the stream's health, for whoever leads to judge."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.monitor.stream import CountKind, StreamCount
from streamwatch.store.database import insert_all
from streamwatch.store.schema import stream_counts as counts
from streamwatch.times import Millis


def append(db: Connection, new: Iterable[StreamCount], now: Millis) -> None:
    insert_all(db, counts, [{**one._asdict(), "time": now} for one in new if one.amount])


def _recent(since: Mapping[CountKind, Millis]) -> sql.ColumnElement[bool]:
    return sql.or_(*((counts.c.kind == kind) & (counts.c.time >= time) for kind, time in since.items()))


def totals(db: Connection, since: Mapping[CountKind, Millis]) -> list[StreamCount]:
    key = counts.c.kind, counts.c.detail
    query = sql.select(*key, sql.func.sum(counts.c.amount)).where(_recent(since))
    rows = db.execute(query.group_by(*key).order_by(*key))
    return [StreamCount(kind, int(amount), detail) for kind, detail, amount in rows]


def trim(db: Connection, since: Mapping[CountKind, Millis]) -> None:
    db.execute(counts.delete().where(~_recent(since)))

"""The dead-letter table: the last rejected records of each reason."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.parse import DeadLetter
from streamwatch.results import Record
from streamwatch.store.database import insert_all, keep_last
from streamwatch.store.schema import dead_letters
from streamwatch.times import Millis, to_datetime


class StoredDeadLetter(Record):
    time: datetime
    reason: str
    topic: str
    partition: int
    offset: int
    record: str


def append(db: Connection, rejected: Sequence[DeadLetter], now: Millis) -> None:
    insert_all(db, dead_letters, [{**one._asdict(), "time": now} for one in rejected])


def trim(db: Connection, keep: int) -> None:
    for reason in db.scalars(sql.select(dead_letters.c.reason).distinct()).all():
        keep_last(db, dead_letters.c.id, keep, dead_letters.c.reason == reason)


def latest(db: Connection, reason: str | None, limit: int) -> list[StoredDeadLetter]:
    query = sql.select(dead_letters).order_by(dead_letters.c.id.desc()).limit(limit)
    return [
        StoredDeadLetter(
            time=to_datetime(row.time),
            reason=row.reason,
            topic=row.origin,
            partition=row.partition,
            offset=row.offset,
            record=row.record.decode(errors="backslashreplace"),
        )
        for row in db.execute(query.where(dead_letters.c.reason == reason) if reason else query)
    ]

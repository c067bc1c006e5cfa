"""The dead-letter table: the last rejected records of each reason."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.parse import DeadLetter
from streamwatch.results import Record
from streamwatch.series import SeriesKey, canonical
from streamwatch.store.database import insert_all, keep_last
from streamwatch.store.schema import dead_letters
from streamwatch.times import Millis, to_datetime

# A record of A serves every challenger, so those of one series share their rejected records.
_NAMES = ("experiment", "metric", "version")


class StoredDeadLetter(Record):
    time: datetime
    reason: str
    topic: str
    partition: int
    offset: int
    record: str
    experiment: str | None
    metric: str | None
    version: str | None


class Wanted(NamedTuple):
    """Which rejected records to list. None fits anything."""

    reason: str | None = None
    experiment: str | None = None
    metric: str | None = None
    version: str | None = None
    text: str = ""  # That the record contains


def append(db: Connection, rejected: Sequence[DeadLetter], now: Millis) -> None:
    rows = [{**one._asdict(), "time": now} for one in rejected]
    for row in rows:
        key = row.pop("series")
        row |= {name: key and getattr(key, name) for name in _NAMES}
    insert_all(db, dead_letters, rows)


def trim(db: Connection, keep: int) -> None:
    for reason in db.scalars(sql.select(dead_letters.c.reason).distinct()).all():
        keep_last(db, dead_letters.c.id, keep, dead_letters.c.reason == reason)


def latest(db: Connection, wanted: Wanted, limit: int) -> list[StoredDeadLetter]:
    query = sql.select(dead_letters).where(*_conditions(wanted)).order_by(dead_letters.c.id.desc())
    # The databases have no common way to search bytes, and the table is small.
    rows, text = db.execute(query if wanted.text else query.limit(limit)).all(), wanted.text.encode().lower()
    return [
        StoredDeadLetter(
            time=to_datetime(row.time),
            reason=row.reason,
            topic=row.origin,
            partition=row.partition,
            offset=row.offset,
            record=row.record.decode(errors="backslashreplace"),
            **{name: getattr(row, name) for name in _NAMES},
        )
        for row in islice((row for row in rows if text in row.record.lower()), limit)
    ]


def reasons(db: Connection, wanted: Wanted) -> dict[str, int]:
    """Count the kept records of the wanted series by reason, whichever reason and text are wanted."""
    reason = dead_letters.c.reason
    query = sql.select(reason, sql.func.count()).where(*_conditions(wanted._replace(reason=None)))
    return dict(db.execute(query.group_by(reason).order_by(reason)).all())


def exist(db: Connection) -> bool:
    return db.scalar(sql.select(dead_letters.c.id).limit(1)) is not None


def _conditions(wanted: Wanted) -> Iterator[sql.ColumnElement[bool]]:
    for column in ("reason", *_NAMES):
        if (given := getattr(wanted, column)) is None:
            continue
        values = [canonical(given)]
        if column == "metric" and (key := SeriesKey("", values[0])).loss:
            values.append(
                key.disagreement.metric
            )  # Predictions are read into that series, for all their losses.
        # No name has a NUL, and PostgreSQL would refuse the query.
        yield dead_letters.c[column].in_([value for value in values if "\0" not in value])

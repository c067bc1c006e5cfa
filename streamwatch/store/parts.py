"""Summaries. Workers only append parts, so they never contend; whoever leads merges them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch import summary as summaries
from streamwatch.errors import StreamwatchError
from streamwatch.store.database import DamagedStoreError, batches, delete_ids, insert_all
from streamwatch.store.schema import parts
from streamwatch.summary import Summary
from streamwatch.times import Millis


class Part(NamedTuple):
    series: int
    start: Millis
    span: Millis
    n: int
    body: bytes
    sample: bytes | None
    closed: bool = False  # Evaluated, or counted as late
    id: int | None = None

    @classmethod
    def of(cls, series: int, start: Millis, span: Millis, summary: Summary) -> "Part":
        return cls(series, start, span, summary.n, *summaries.encode(summary))


class OpenInterval(NamedTuple):
    series: int
    start: Millis
    n: int
    parts: int


_ALL = [parts.c[name] for name in Part._fields]
_WITHOUT_SAMPLE: list[Any] = [sql.null() if column.name == "sample" else column for column in _ALL]
_IS_OPEN, _IS_CLOSED = parts.c.closed == sql.false(), parts.c.closed == sql.true()


def combined(stored: Iterable[Part]) -> Summary:
    try:
        decoded = [summaries.decode(part.body, part.sample) for part in stored]
    except (StreamwatchError, ValueError) as error:
        raise DamagedStoreError(error) from error
    return decoded[0] if len(decoded) == 1 else summaries.merge(decoded)


def append(db: Connection, new: Iterable[Part]) -> None:
    insert_all(db, parts, [dict(zip(Part._fields[:-1], part, strict=False)) for part in new])


def open_intervals(db: Connection) -> list[OpenInterval]:
    key = parts.c.series, parts.c.start
    totals = sql.func.sum(parts.c.n), sql.func.count()
    query = sql.select(*key, *totals).where(_IS_OPEN).group_by(*key).order_by(*key)
    return [OpenInterval(*map(int, row)) for row in db.execute(query)]


def _range(columns: Sequence[Any]) -> sql.Select[*tuple[Any, ...]]:
    return (
        sql.select(*columns)
        .where(parts.c.closed.in_([sql.false(), sql.true()]), parts.c.series == sql.bindparam("series"))
        .where(parts.c.start >= sql.bindparam("since"), parts.c.start < sql.bindparam("until"))
        .order_by(parts.c.start, parts.c.id)
    )


_RANGES = {True: _range(_ALL), False: _range(_WITHOUT_SAMPLE)}


def load(db: Connection, series: int, since: Millis, until: Millis, *, samples: bool = False) -> list[Part]:
    """The parts that start in a range, in order."""
    return [
        Part(*row) for row in db.execute(_RANGES[samples], {"series": series, "since": since, "until": until})
    ]


_CLOSE = parts.update().where(parts.c.id == sql.bindparam("part")).values(closed=True)


def close(db: Connection, stored: Iterable[Part]) -> None:
    if ids := [{"part": part.id} for part in stored]:
        db.execute(_CLOSE, ids)


def compact(db: Connection, stored: Sequence[Part], start: Millis, span: Millis, *, closed: bool) -> None:
    """Replace parts by one."""
    ids = [part.id for part in stored if part.id is not None]
    whole = (
        Part(*row)
        for batch in batches(ids)
        for row in db.execute(sql.select(*_ALL).where(parts.c.id.in_(batch)))
    )
    merged = Part.of(stored[0].series, start, span, combined(whole))
    delete_ids(db, parts, ids)
    append(db, [merged._replace(closed=closed)])


def overlapping(db: Connection, series: int, since: Millis, until: Millis, *, samples: bool) -> list[Part]:
    """The parts that reach into a range, and any late ones that lie within those, in order."""
    end = parts.c.start + parts.c.span
    query = sql.select(sql.func.min(parts.c.start), sql.func.max(end)).where(
        parts.c.closed.in_([sql.false(), sql.true()]), parts.c.series == series
    )
    first, last = db.execute(query.where(parts.c.start < until, end > since)).one()
    return [] if first is None else load(db, series, first, last, samples=samples)


_CLOSED_BEFORE = _IS_CLOSED, parts.c.series == sql.bindparam("series"), parts.c.start < sql.bindparam("time")
_DROP_BEFORE = parts.delete().where(*_CLOSED_BEFORE)


@cache
def _scattered(block: Millis) -> sql.Select[Any]:
    start = parts.c.start - parts.c.start % sql.literal_column(str(block))
    return sql.select(start).where(*_CLOSED_BEFORE).group_by(start).having(sql.func.count() > 1)


def scattered(db: Connection, series: int, before: Millis, block: Millis) -> list[Millis]:
    """The starts of the blocks before a time that are in more than one closed part."""
    return list(db.scalars(_scattered(block), {"series": series, "time": before - before % block}))


def drop_before(db: Connection, series: int, time: Millis) -> None:
    db.execute(_DROP_BEFORE, {"series": series, "time": time})


def drop_all(db: Connection, series: int) -> None:
    db.execute(parts.delete().where(parts.c.closed.in_([sql.false(), sql.true()]), parts.c.series == series))

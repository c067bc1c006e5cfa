"""Stores the evaluations of each series: the latest in rows of their own, and the older in compressed blocks.

Rows soon become a small block, which is quick to make. Small blocks become a large one, which is far tighter.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, chain, islice, takewhile
from typing import Any

import msgspec
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.results import Evaluation
from streamwatch.store.blocks import as_columns, as_lines, records_in
from streamwatch.store.database import insert_rows
from streamwatch.store.errors import DamagedStoreError
from streamwatch.store.schema import evaluation_blocks as blocks
from streamwatch.store.schema import evaluations as rows
from streamwatch.times import END_OF_TIME, Millis, to_millis

SMALL_BLOCK, LARGE_BLOCK = 32, 384  # The least evaluations in each

_OF = sql.bindparam("of", type_=sql.BigInteger)
_TIME = sql.bindparam("time", type_=sql.BigInteger)
_CROWDED = (
    sql.select(rows.c.series)
    .where(rows.c.series.in_(sql.bindparam("among", expanding=True)))
    .group_by(rows.c.series)
    .having(sql.func.count() > sql.bindparam("most"))
)
_ROWS = sql.select(rows.c.time, rows.c.record).where(rows.c.series == _OF).order_by(rows.c.time)
_DROP_ROWS = rows.delete().where(rows.c.series == _OF, rows.c.time < _TIME)
_LISTING = (
    sql.select(blocks.c.last, blocks.c.height).where(blocks.c.series == _OF).order_by(blocks.c.last.desc())
)
_BLOCKS_FROM = blocks.c.series == _OF, blocks.c.last >= _TIME
_SMALL = sql.select(blocks.c.block).where(*_BLOCKS_FROM).order_by(blocks.c.last)
_DROP_BLOCKS = blocks.delete().where(blocks.c.series == _OF, blocks.c.last <= _TIME)


def append(db: Connection, new: Mapping[int, Iterable[Evaluation]]) -> None:
    """Add evaluations, which are given by the ids of their series."""
    added = [(id, to_millis(one.time), one.model_dump_json()) for id, own in new.items() for one in own]
    insert_rows(db, rows, ("series", "time", "record"), added)


def load(db: Connection, id: int, since: Millis | None, until: Millis | None, limit: int) -> list[Evaluation]:
    """Load the last `limit` evaluations in a range, which includes both its ends, oldest first."""
    since, until = -END_OF_TIME if since is None else since, END_OF_TIME if until is None else until
    query = sql.select(rows.c.record).where(rows.c.series == id, rows.c.time.between(since, until))
    latest = db.scalars(query.order_by(rows.c.time.desc()).limit(limit)).all()
    newest_first = chain(map(Evaluation.model_validate_json, latest), _packed(db, id, since, until))
    return list(islice(newest_first, limit))[::-1]


def _packed(db: Connection, id: int, since: Millis, until: Millis) -> Iterator[Evaluation]:
    """Yield the evaluations of a range that are in blocks, newest first."""
    overlaps = blocks.c.series == id, blocks.c.last >= since, blocks.c.first <= until
    for block in db.scalars(sql.select(blocks.c.block).where(*overlaps).order_by(blocks.c.last.desc())).all():
        records = records_in(block)
        within = records[bisect_left(records, since, key=_time) : bisect_right(records, until, key=_time)]
        yield from map(Evaluation.model_validate, reversed(within))


def _time(record: dict[str, Any]) -> Millis:
    return to_millis(datetime.fromisoformat(record["time"]))


def drop_from(db: Connection, id: int, time: Millis = -END_OF_TIME) -> None:
    """Delete the evaluations of the windows that end at this time or later; by default, all."""
    reaching = {"of": id, "time": time}
    first = db.scalar(sql.select(sql.func.min(blocks.c.first)).where(*_BLOCKS_FROM), reaching)
    if first is not None:
        append(db, {id: _packed(db, id, first, time - 1)})
        db.execute(blocks.delete().where(*_BLOCKS_FROM), reaching)
    db.execute(rows.delete().where(rows.c.series == id, rows.c.time >= time))


def compact(db: Connection, ids: Sequence[int], keep: int) -> None:
    """Pack the older evaluations of these series, and delete the blocks that the last `keep` do not reach into."""
    for id in db.scalars(_CROWDED, {"among": ids, "most": min(keep, SMALL_BLOCK)}).all():
        times, records = zip(*db.execute(_ROWS, {"of": id}).all()[-keep:], strict=True)
        # The newest stays in its row, since late events may still replace it.
        packed = len(times) - 1 if len(times) > SMALL_BLOCK else 0
        db.execute(_DROP_ROWS, {"of": id, "time": times[packed]})
        listed = [(last, height) for last, height in db.execute(_LISTING, {"of": id})]
        newer = accumulate((height for _, height in listed), initial=len(times))
        kept = [block for block, count in zip(listed, newer, strict=False) if count < keep]
        if len(kept) < len(listed):
            db.execute(_DROP_BLOCKS, {"of": id, "time": listed[len(kept)][0]})
        if packed:
            small = dict(takewhile(lambda block: block[1] < LARGE_BLOCK, kept))
            new = _blocks(db, id, times[:packed], records[:packed], small)
            insert_rows(db, blocks, ("series", "first", "last", "height", "block"), new)


def _blocks(
    db: Connection, id: int, times: Sequence[Millis], records: Sequence[str], small: Mapping[Millis, int]
) -> list[tuple[int, Millis, Millis, int, bytes]]:
    """Make a small block of new records, or large ones that replace the `small` too, given as heights by last time."""
    earlier: list[dict[str, Any]] = []
    if small and len(records) + sum(small.values()) >= LARGE_BLOCK:
        reaching = {"of": id, "time": min(small)}
        with suppress(
            DamagedStoreError
        ):  # That is for whoever reads so far back, and must not stop the series.
            earlier = [one for block in db.scalars(_SMALL, reaching).all() for one in records_in(block)]
            db.execute(blocks.delete().where(*_BLOCKS_FROM), reaching)
    if len(earlier) + len(records) < LARGE_BLOCK:
        return [(id, times[0], times[-1], len(records), as_lines(records))]
    whole = earlier + list(map(msgspec.json.decode, records))
    count = len(whole) // LARGE_BLOCK
    pieces = (whole[len(whole) * at // count : len(whole) * (at + 1) // count] for at in range(count))
    return [(id, _time(one[0]), _time(one[-1]), len(one), as_columns(one)) for one in pieces]

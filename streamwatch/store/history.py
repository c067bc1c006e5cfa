"""Stores the evaluations of each series: the latest in rows of their own, and the older in compressed blocks."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

import sqlalchemy as sql
import zstandard
from sqlalchemy import Connection

from streamwatch.results import Evaluation
from streamwatch.store.database import insert_all, keep_last
from streamwatch.store.errors import DamagedStoreError
from streamwatch.store.schema import evaluation_blocks as blocks
from streamwatch.store.schema import evaluations as rows
from streamwatch.times import END_OF_TIME, Millis, to_millis

# Evaluations. They differ in little but their figures, and several blocks fit in a database's page.
BLOCK = 32

_LEVEL = 1  # Higher ones gain nothing on digits.
_COUNT = sql.select(sql.func.count()).where(rows.c.series == sql.bindparam("of"))


def append(db: Connection, new: Mapping[int, Iterable[Evaluation]]) -> None:
    """Add evaluations, which are given by the ids of their series."""
    added = [
        {"series": id, "time": to_millis(one.time), "record": one.model_dump_json()}
        for id, own in new.items()
        for one in own
    ]
    insert_all(db, rows, added)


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
        try:
            lines = zstandard.decompress(block).split(b"\n")
        except zstandard.ZstdError as error:
            raise DamagedStoreError(f"a block of evaluations cannot be read ({error})") from error
        evaluations = map(Evaluation.model_validate_json, reversed(lines))
        yield from (one for one in evaluations if since <= to_millis(one.time) <= until)


def drop_from(db: Connection, id: int, time: Millis = -END_OF_TIME) -> None:
    """Delete the evaluations of the windows that end at this time or later; by default, all."""
    reaching = blocks.c.series == id, blocks.c.last >= time
    if (first := db.scalar(sql.select(sql.func.min(blocks.c.first)).where(*reaching))) is not None:
        append(db, {id: _packed(db, id, first, time - 1)})
        db.execute(blocks.delete().where(*reaching))
    db.execute(rows.delete().where(rows.c.series == id, rows.c.time >= time))


def compact(db: Connection, id: int, keep: int) -> None:
    """Pack the older evaluations into blocks, and delete the blocks that the last `keep` do not reach into."""
    count = db.scalar(_COUNT, {"of": id}) or 0
    if count <= min(keep, BLOCK):
        return
    count -= keep_last(db, rows.c.time, keep, rows.c.series == id)
    # The newest stays in its row, since late events may still replace it.
    full, loose = divmod(count - 1, BLOCK)
    query = sql.select(rows.c.time, rows.c.record).where(rows.c.series == id).order_by(rows.c.time)
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)
    for _ in range(full):
        times, records = zip(*db.execute(query.limit(BLOCK)), strict=True)
        block = compressor.compress("\n".join(records).encode())
        insert_all(db, blocks, [{"series": id, "first": times[0], "last": times[-1], "block": block}])
        db.execute(rows.delete().where(rows.c.series == id, rows.c.time <= times[-1]))
    keep_last(db, blocks.c.last, -((loose + 1 - keep) // BLOCK), blocks.c.series == id)

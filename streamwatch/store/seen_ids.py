"""Fingerprints of recent events, so that duplicates are known after a restart, and from one replica to another.

The blocks are a log. A block's id is its position: that of the block before it, plus its own height.
"""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.duplicates import SEEN_ID, SeenIds
from streamwatch.store.database import delete_ids, insert_new
from streamwatch.store.schema import meta, seen_ids

_SMALL = 20_000
_LOCK = "seen_ids_lock"


def lock(db: Connection) -> None:
    """Keep other workers from appending until this transaction ends."""
    insert_new(db, meta, [{"name": _LOCK, "value": ""}])
    db.execute(sql.select(meta.c.name).where(meta.c.name == _LOCK).with_for_update())


def append(db: Connection, block: SeenIds, end: int) -> int:
    """Add a block to the log, which is locked and ends at the position `end`. Return its new end."""
    if len(block):
        row = {"id": end + len(block), "height": len(block), "block": block.view(np.uint8).data}
        db.execute(seen_ids.insert().values(row))
    return end + len(block)


def load(db: Connection, after: int | None) -> Iterator[tuple[int, SeenIds]]:
    """Yield the ids after a position, or all, in blocks with the position of their end, oldest first."""
    query = sql.select(seen_ids.c.id, seen_ids.c.block).where(seen_ids.c.id > (after or 0))
    for end, stored in db.execute(query.order_by(seen_ids.c.id).execution_options(yield_per=8)):
        block = np.frombuffer(stored, SEEN_ID)
        yield (
            end,
            block if after is None else block[after - end :],
        )  # `trim` may have put older ones before them.


def trim(db: Connection, keep: int) -> None:
    """Keep the last `keep` or somewhat more, and merge the small blocks of a slow stream."""
    newest_first = db.execute(
        sql.select(seen_ids.c.id, seen_ids.c.height).order_by(seen_ids.c.id.desc())
    ).all()
    old, small = [], []
    for id, height in newest_first:
        if keep <= 0:
            old.append(id)
        elif height < _SMALL:
            small.append(id)
        keep -= height
    delete_ids(db, seen_ids, old)
    if len(small := small[:1000]) > 16:
        blocks = db.scalars(
            sql.select(seen_ids.c.block).where(seen_ids.c.id.in_(small)).order_by(seen_ids.c.id)
        )
        merged = b"".join(blocks)
        changes = {"height": len(merged) // SEEN_ID.itemsize, "block": merged}
        db.execute(seen_ids.update().where(seen_ids.c.id == small[0]).values(changes))
        delete_ids(db, seen_ids, small[1:])

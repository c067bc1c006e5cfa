"""Fingerprints of recent events, so that duplicates are known after a restart or a rebalance."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.duplicates import SEEN_ID, SeenIds
from streamwatch.store.database import delete_ids
from streamwatch.store.schema import seen_ids

_SMALL = 20_000


def append(db: Connection, block: SeenIds) -> None:
    if len(block):
        db.execute(seen_ids.insert().values(height=len(block), block=block.view(np.uint8).data))


def load(db: Connection, lanes: npt.ArrayLike) -> Iterator[SeenIds]:
    """Yield the seen ids of some partitions, oldest first."""
    query = sql.select(seen_ids.c.block).order_by(seen_ids.c.id).execution_options(yield_per=8)
    for stored in db.scalars(query):
        block = np.frombuffer(stored, SEEN_ID)
        yield block[np.isin(block["lane"], lanes)]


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

"""Records how far each partition has been read, and which worker holds its lease."""

import uuid
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.store.database import insert_new
from streamwatch.store.schema import partitions
from streamwatch.times import Millis

_KEY = sql.tuple_(partitions.c.topic, partitions.c.number)
_ORDER = partitions.c.topic, partitions.c.number  # Rows are locked in one order, so workers cannot deadlock.


class FencedError(Exception):
    """Another worker has acquired a partition, so this one must drop what it has not saved."""


@dataclass
class PartitionProgress:
    topic: str
    number: int
    topic_id: str
    position: int  # The next offset to read
    event_time: Millis | None = None  # The latest seen
    watermark: Millis | None = None  # No earlier event is expected
    complete_at: Millis | None = None  # All that the partition held at this wall time has been read
    # The last `complete_at` at which no more intervals were about to close. Held messages are released once the
    # `live_at` of every partition has passed them, since until then their incident may turn out to be long over.
    live_at: Millis | None = None

    @property
    def partition(self) -> tuple[str, int]:
        return self.topic, self.number

    def is_silent(self, grace: Millis) -> bool:
        """Tell whether the partition's watermark follows the wall clock, for lack of newer events."""
        return self.watermark is not None and self.watermark + grace > (self.event_time or 0)


_SELECT = sql.select(*(partitions.c[field.name] for field in fields(PartitionProgress))).order_by(*_ORDER)


def load(db: Connection) -> list[PartitionProgress]:
    return [PartitionProgress(*row) for row in db.execute(_SELECT)]


def lock(db: Connection) -> list[PartitionProgress]:
    """Load as `load` does, and keep all workers from saving until the transaction ends."""
    return [PartitionProgress(*row) for row in db.execute(_SELECT.with_for_update())]


def register(db: Connection, new: Iterable[PartitionProgress]) -> None:
    insert_new(
        db, partitions, [asdict(one) | {"owner": ""} for one in sorted(new, key=lambda one: one.partition)]
    )


def acquire(db: Connection, owner: str, wanted: Collection[tuple[str, int]]) -> list[PartitionProgress]:
    """Lease partitions to `owner` and return their progress. No earlier owner can save to them any more."""
    if not wanted:
        return []
    acquired = [
        PartitionProgress(*row) for row in db.execute(_SELECT.where(_KEY.in_(wanted)).with_for_update())
    ]
    db.execute(partitions.update().where(_KEY.in_(wanted)).values(owner=owner))
    return acquired


def owns(db: Connection, owner: str, wanted: set[tuple[str, int]]) -> bool:
    """Tell whether `owner` holds all these partitions, and lock its own until the transaction ends."""
    owned = sql.select(*_ORDER).where(partitions.c.owner == owner).order_by(*_ORDER).with_for_update()
    return wanted <= {tuple(row) for row in db.execute(owned)}


def advance(db: Connection, owner: str, reached: Collection[PartitionProgress]) -> str:
    """Save the progress of partitions, or raise `FencedError` unless `owner` still holds them all.

    Return the name under which they are held from now on. It is new each time, so that a database which has lost
    this save, as in a failover, refuses the next.
    """
    if not reached:
        return owner
    if not owns(db, owner, {one.partition for one in reached}):
        raise FencedError
    row = partitions.c.topic == sql.bindparam("at_topic"), partitions.c.number == sql.bindparam("at_number")
    renewed = uuid.uuid4().hex
    changes = [asdict(one) | {"owner": renewed} for one in reached]
    for change in changes:
        change["at_topic"], change["at_number"] = change.pop("topic"), change.pop("number")
    db.execute(partitions.update().where(*row), changes)
    return renewed


def count_owners(db: Connection) -> int:
    return db.scalar(sql.select(sql.func.count(partitions.c.owner.distinct()))) or 1

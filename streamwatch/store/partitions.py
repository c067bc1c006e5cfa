"""How far each partition has been read, and which worker may go on from there."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.store.database import insert_new
from streamwatch.store.schema import partitions
from streamwatch.times import Millis

_KEY = sql.tuple_(partitions.c.topic, partitions.c.number)
_ORDER = partitions.c.topic, partitions.c.number  # Rows are locked in one order, so claims cannot deadlock.


class FencedError(Exception):
    """Another worker has claimed a partition. What this one has not saved is void."""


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
        """Whether its watermark follows the clock, for lack of newer events."""
        return self.watermark is not None and self.watermark + grace > (self.event_time or 0)


_SELECT = sql.select(*(partitions.c[field.name] for field in fields(PartitionProgress))).order_by(*_ORDER)


def marks(db: Connection) -> list[PartitionProgress]:
    return [PartitionProgress(*row) for row in db.execute(_SELECT)]


def register(db: Connection, new: Iterable[PartitionProgress]) -> None:
    insert_new(
        db, partitions, [asdict(mark) | {"owner": ""} for mark in sorted(new, key=lambda m: m.partition)]
    )


def claim(db: Connection, owner: str, wanted: Collection[tuple[str, int]]) -> list[PartitionProgress]:
    """From here on, no earlier owner can save to these partitions."""
    if not wanted:
        return []
    claimed = [
        PartitionProgress(*row) for row in db.execute(_SELECT.where(_KEY.in_(wanted)).with_for_update())
    ]
    db.execute(partitions.update().where(_KEY.in_(wanted)).values(owner=owner))
    return claimed


def owns(db: Connection, owner: str, wanted: set[tuple[str, int]]) -> bool:
    """If so, nobody can claim them before this transaction ends."""
    owned = sql.select(*_ORDER).where(partitions.c.owner == owner).order_by(*_ORDER).with_for_update()
    return wanted <= {tuple(row) for row in db.execute(owned)}


def advance(db: Connection, owner: str, reached: Collection[PartitionProgress]) -> None:
    """Raises `FencedError` unless `owner` still owns them all."""
    if not reached:
        return
    if not owns(db, owner, {mark.partition for mark in reached}):
        raise FencedError
    row = partitions.c.topic == sql.bindparam("at_topic"), partitions.c.number == sql.bindparam("at_number")
    changes = [asdict(mark) for mark in reached]
    for change in changes:
        change["at_topic"], change["at_number"] = change.pop("topic"), change.pop("number")
    db.execute(partitions.update().where(*row), changes)


def count_owners(db: Connection) -> int:
    return db.scalar(sql.select(sql.func.count(partitions.c.owner.distinct()))) or 1

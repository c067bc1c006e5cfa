"""Reserves the store for one consumer group. Two groups are each given all partitions, and would fight over them."""

from sqlalchemy import Connection, select

from streamwatch.results import Record
from streamwatch.store.database import insert_new, put
from streamwatch.store.errors import StoreInUseError
from streamwatch.store.schema import meta
from streamwatch.times import SECOND, Millis, format_duration

RESERVED_FOR = 30 * SECOND
_KEY = "group"


class _Reservation(Record):
    group_id: str
    until: Millis


def reserve(db: Connection, group_id: str, now: Millis) -> None:
    """Make or renew a group's reservation, or raise `StoreInUseError` while that of another group lasts."""
    ours = _Reservation(group_id=group_id, until=now + RESERVED_FOR).model_dump_json()
    insert_new(db, meta, [{"name": _KEY, "value": ours}])
    stored = db.execute(select(meta.c.value).where(meta.c.name == _KEY).with_for_update()).scalar_one()
    held = _Reservation.model_validate_json(stored)
    if held.group_id != group_id and now < held.until:
        raise StoreInUseError(
            f"the store is in use by the consumer group {held.group_id!r}, and `source.kafka.group_id` is "
            f"{group_id!r}. Give replicas the same group, and other daemons a store of their own. "
            f"The store is free {format_duration(RESERVED_FOR)} after that group's last daemon stops"
        )
    put(db, _KEY, ours)

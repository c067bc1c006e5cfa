"""The outbox keeps incidents, and the messages about them that are still to be delivered.

A message is first held, without a receiver. Once it is known not to be old news, it is released: copied for
each receiver that wants it. Each receiver gets its messages in order, at least once.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import sqlalchemy as sql
from pydantic import Field, TypeAdapter
from sqlalchemy import Connection

from streamwatch.results import Alert, Message, Record, Trigger
from streamwatch.store.database import Database, delete_ids, insert_all, insert_new, keep_last
from streamwatch.store.schema import incidents, outbox
from streamwatch.times import Millis, to_millis

MAX_UNDELIVERED = 50_000  # Per receiver
MAX_INCIDENTS = 100_000

_HELD = ""
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


class Incident(Record):
    firing: Alert
    resolved: Alert | None


@dataclass(frozen=True)
class Delivery:
    id: int
    message: Message
    attempts: int  # Before this one


def hold(db: Connection, messages: Sequence[Message], created: Millis) -> None:
    for alert in (message for message in messages if isinstance(message, Alert)):
        text = alert.model_dump_json()
        if alert.state == "firing":
            row = {
                "id": alert.id,
                "series": alert.key.id,
                "started": to_millis(alert.started),
                "firing": text,
            }
            insert_new(db, incidents, [row | {"announced": False}])
        else:
            db.execute(incidents.update().where(incidents.c.id == alert.id).values(resolved=text))
    insert_all(db, outbox, [_row(_HELD, message, created) for message in messages])


def _row(receiver: str, message: Message, created: Millis) -> dict[str, object]:
    return {
        "receiver": receiver,
        "created": created,
        "due": 0,
        "attempts": 0,
        "message": message.model_dump_json(),
    }


def release(
    db: Connection, created_by: Millis, receivers: Mapping[str, Callable[[Message], bool]], now: Millis
) -> tuple[int, list[Trigger]]:
    """Release what was held by a time, unless it is about incidents that were over before anyone was told.

    A delivery is created `now`, however long its message was held. Returns how many deliveries that makes,
    and the triggers that were dropped.
    """
    query = sql.select(outbox.c.id, outbox.c.message).where(outbox.c.receiver == _HELD)
    rows = db.execute(query.where(outbox.c.created <= created_by).order_by(outbox.c.id)).all()
    released, dropped = [], []
    for row in rows:
        message = _MESSAGE.validate_json(row.message)
        if _is_news(db, message):
            released += [_row(name, message, now) for name, wants in receivers.items() if wants(message)]
        elif isinstance(message, Trigger):
            dropped.append(message)
    delete_ids(db, outbox, [row.id for row in rows])
    insert_all(db, outbox, released)
    return len(released), dropped


def _is_news(db: Connection, message: Message) -> bool:
    is_open = incidents.c.resolved.is_(None)
    if isinstance(message, Trigger):
        return bool(db.scalar(sql.select(sql.exists().where(incidents.c.id.in_(message.alert_ids), is_open))))
    if message.state == "resolved":
        return bool(db.scalar(sql.select(incidents.c.announced).where(incidents.c.id == message.id)))
    announce = incidents.update().where(incidents.c.id == message.id, is_open).values(announced=True)
    return bool(db.execute(announce).rowcount)


def undelivered(db: Connection) -> dict[str, int]:
    query = sql.select(outbox.c.receiver, sql.func.count()).where(outbox.c.receiver != _HELD)
    return dict(db.execute(query.group_by(outbox.c.receiver)).all())


def trim(db: Connection, receivers: Iterable[str], abandoned_before: Millis) -> int:
    """Drop the oldest incidents and messages beyond the limits, and return how many deliveries were lost."""
    names = list(receivers)
    db.execute(
        outbox.delete().where(outbox.c.receiver.not_in([_HELD, *names]), outbox.c.created < abandoned_before)
    )
    keep_last(db, incidents.c.started, MAX_INCIDENTS, incidents.c.resolved.is_not(None))
    return sum(keep_last(db, outbox.c.id, MAX_UNDELIVERED, outbox.c.receiver == name) for name in names)


def latest_incidents(db: Connection, series: int | None, limit: int | None) -> list[Incident]:
    query = sql.select(incidents.c.firing, incidents.c.resolved).limit(limit)
    query = query.order_by(incidents.c.resolved.is_not(None), incidents.c.started.desc(), incidents.c.id)
    return [
        Incident(
            firing=Alert.model_validate_json(firing),
            resolved=resolved and Alert.model_validate_json(resolved),
        )
        for firing, resolved in db.execute(
            query if series is None else query.where(incidents.c.series == series)
        )
    ]


class Outbox:
    """Delivery workers lease and finish messages through this. It is safe among threads and replicas."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def lease(self, receiver: str, now: Millis, until: Millis) -> Delivery | None:
        """Lease the receiver's oldest message, if it is due. Nobody else gets it before `until`."""
        with self._database.transaction() as db:
            row = db.execute(
                outbox.select().where(outbox.c.receiver == receiver).order_by(outbox.c.id).limit(1)
            ).first()
        if row is None or row.due > now:
            return None
        with self._database.transaction(write=True) as db:
            unchanged = outbox.update().where(outbox.c.id == row.id, outbox.c.attempts == row.attempts)
            if not db.execute(unchanged.values(due=until, attempts=row.attempts + 1)).rowcount:
                return None
        return Delivery(row.id, _MESSAGE.validate_json(row.message), row.attempts)

    def finish(self, delivery: Delivery) -> None:
        with self._database.transaction(write=True) as db:
            delete_ids(db, outbox, [delivery.id])

    def postpone(self, delivery: Delivery, until: Millis) -> None:
        with self._database.transaction(write=True) as db:
            db.execute(outbox.update().where(outbox.c.id == delivery.id).values(due=until))

    def announced(self) -> list[Alert]:
        """List the open alerts whose messages have been released to the receivers."""
        query = sql.select(incidents.c.firing).where(incidents.c.announced, incidents.c.resolved.is_(None))
        with self._database.transaction() as db:
            return [
                Alert.model_validate_json(text) for text in db.scalars(query.order_by(incidents.c.started))
            ]

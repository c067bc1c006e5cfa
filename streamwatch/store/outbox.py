"""The outbox keeps the messages that are still to be delivered.

A message is first held, without a receiver. Once it is known not to be old news, it is released: copied for
each receiver that wants it. Each receiver gets its messages in order, at least once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import sqlalchemy as sql
from pydantic import Field, TypeAdapter
from sqlalchemy import Connection

from streamwatch.results import Alert, Message, Trigger
from streamwatch.settings.receivers import ReceiverSettings
from streamwatch.store import incidents
from streamwatch.store.database import Database, delete_ids, insert_all, keep_last
from streamwatch.store.schema import outbox
from streamwatch.times import Millis

MAX_UNDELIVERED = 50_000  # Per receiver

_HELD = ""
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


@dataclass(frozen=True)
class Delivery:
    id: int
    message: Message
    attempts: int  # Before this one


def hold(db: Connection, messages: Sequence[Message], created: Millis) -> None:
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
    db: Connection,
    created_by: Millis,
    receivers: Sequence[ReceiverSettings],
    now: Millis,
    not_before: Callable[[Message, Millis], Millis] = lambda message, created: 0,
) -> tuple[int, list[Trigger]]:
    """Release what was held by a time, unless it is about alerts that were over before anyone was told.

    A delivery is created `now`, however long its message was held. Returns how many deliveries that makes,
    and the triggers that were dropped.
    """
    is_due = outbox.c.receiver == _HELD, outbox.c.created <= created_by, outbox.c.due <= now
    due = {}
    for row in db.execute(outbox.select().where(*is_due).order_by(outbox.c.id)).all():
        message = _MESSAGE.validate_json(row.message)
        if (later := not_before(message, row.created)) > now:
            db.execute(outbox.update().where(outbox.c.id == row.id).values(due=later))
        else:
            due[row.id] = message
    released, dropped = [], []
    own: Message | None
    whole: Message | None
    for message in due.values():
        if isinstance(message, Trigger):
            own = whole = incidents.still_due(db, message)
            dropped += [message] * (own is None)
        else:
            own = incidents.announce(db, message, now)
            whole = incidents.tell(db, message) if own or message.state == "resolved" else None
        for receiver in receivers:
            if (sent := own if receiver.groups_alerts else whole) and receiver.wants(sent):
                released.append(_row(receiver.name, sent, now))
    delete_ids(db, outbox, list(due))
    insert_all(db, outbox, released)
    return len(released), dropped


def reconsider(db: Connection) -> None:
    """Make all held messages due, because what they wait for has changed."""
    db.execute(outbox.update().where(outbox.c.receiver == _HELD).values(due=0))


def undelivered(db: Connection) -> dict[str, int]:
    query = sql.select(outbox.c.receiver, sql.func.count()).where(outbox.c.receiver != _HELD)
    return dict(db.execute(query.group_by(outbox.c.receiver)).all())


def trim(db: Connection, receivers: Iterable[str], abandoned_before: Millis) -> int:
    """Drop the oldest messages beyond the limit, and return how many deliveries were lost."""
    names = list(receivers)
    db.execute(
        outbox.delete().where(outbox.c.receiver.not_in([_HELD, *names]), outbox.c.created < abandoned_before)
    )
    return sum(keep_last(db, outbox.c.id, MAX_UNDELIVERED, outbox.c.receiver == name) for name in names)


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
        with self._database.transaction() as db:
            return incidents.announced(db)

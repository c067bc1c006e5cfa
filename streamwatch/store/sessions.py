"""The dashboard's sessions. They are in the store, so that signing in and out holds on every replica."""

import sqlalchemy as sql

from streamwatch.store.database import Database
from streamwatch.store.schema import sessions
from streamwatch.times import Millis


def begin(store: Database, digest: str, now: Millis, expires: Millis) -> None:
    with store.transaction(write=True) as db:
        db.execute(sessions.delete().where(sessions.c.expires <= now))
        db.execute(sessions.insert().values(digest=digest, expires=expires))


def holds(store: Database, digest: str, now: Millis) -> bool:
    with store.transaction() as db:
        return now < (db.scalar(sql.select(sessions.c.expires).where(sessions.c.digest == digest)) or now)


def end(store: Database, digest: str) -> None:
    with store.transaction(write=True) as db:
        db.execute(sessions.delete().where(sessions.c.digest == digest))

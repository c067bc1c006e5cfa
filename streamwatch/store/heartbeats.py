"""Records which replicas are ready, for the commands that read the store and cannot ask a daemon."""

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from streamwatch.store.database import get, insert_new, put
from streamwatch.store.schema import meta
from streamwatch.times import SECOND, Millis

LASTS = 30 * SECOND  # A replica that dies or loses the store counts as ready for this long.
_KEY = "heartbeats"
_EXPIRIES = TypeAdapter(dict[str, Millis])


def record(db: Connection, replica: str, is_ready: bool, now: Millis) -> None:
    """Renew or withdraw a replica's heartbeat, and drop those that have expired."""
    insert_new(db, meta, [{"name": _KEY, "value": "{}"}])
    stored = db.execute(select(meta.c.value).where(meta.c.name == _KEY).with_for_update()).scalar_one()
    expiries = _EXPIRIES.validate_json(stored) | {replica: now + LASTS if is_ready else now}
    put(db, _KEY, _EXPIRIES.dump_json({name: end for name, end in expiries.items() if now < end}).decode())


def any_ready(db: Connection, now: Millis) -> bool:
    return any(now < end for end in _EXPIRIES.validate_json(get(db, _KEY) or "{}").values())

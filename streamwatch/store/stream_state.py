"""How the stream as a whole stood when the leader last finished."""

from sqlalchemy import Connection

from streamwatch.results import Alert, Record
from streamwatch.store.database import get, put
from streamwatch.times import Millis


class StreamState(Record):
    watermark: Millis | None = None
    complete_at: Millis | None = None
    live_at: Millis | None = None
    alerts: list[Alert] = []  # noqa: RUF012


def load(db: Connection) -> StreamState:
    return StreamState.model_validate_json(get(db, "outlook") or "{}")


def save(db: Connection, outlook: StreamState) -> None:
    put(db, "outlook", outlook.model_dump_json())

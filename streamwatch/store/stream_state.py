"""How the stream as a whole stood when the leader last finished, and what is muted."""

from sqlalchemy import Connection

from streamwatch.monitor.mutes import Mute
from streamwatch.results import Alert, Record
from streamwatch.store.database import get, put
from streamwatch.times import Millis

_KEY = "outlook"  # As stores of format 1 have it


class StreamState(Record):
    watermark: Millis | None = None
    complete_at: Millis | None = None
    live_at: Millis | None = None
    alerts: list[Alert] = []  # noqa: RUF012
    mutes: list[Mute] = []  # noqa: RUF012


def load(db: Connection) -> StreamState:
    return StreamState.model_validate_json(get(db, _KEY) or "{}")


def save(db: Connection, state: StreamState) -> None:
    put(db, _KEY, state.model_dump_json())

"""How the rows that wait for a join have been arriving. Workers append batches, and whoever leads adds them up."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.events.conversions import Conversions
from streamwatch.events.kinds import Kind
from streamwatch.store.database import delete_ids, get, put
from streamwatch.store.schema import arrivals
from streamwatch.times import Millis


class FlowBatch(NamedTuple):
    """A flow batch says how many rows of one flow a worker saved together, and how late they came."""

    flow: str
    rows: int
    latest: Millis  # The event time of the last
    delay: Millis
    lag: Millis  # Of the last, behind the other events of its partition
    heard_at: Millis  # By the wall clock


class Flow(msgspec.Struct):
    """The halves of one arm of a series, the exposures of a series, or the outcomes of a scope or of one tier of it."""

    first_heard_at: Millis
    steady_since: Millis  # Its delay has been about `steady_delay` since this wall time.
    steady_delay: Millis
    heard_at: Millis
    latest: Millis
    delays: list[Millis]  # Of its last batches
    lags: list[Millis]
    rows: float  # The moving mean of a batch's rows
    gap: float = 0.0  # The moving mean of the wall time between batches


def flow_name(kind: Kind, *owner: int) -> str:
    return " ".join([kind.name, *map(str, owner)])


def append(db: Connection, batches: Sequence[FlowBatch]) -> None:
    if batches:
        db.execute(arrivals.insert().values(record=msgspec.json.encode(batches).decode()))


def take(db: Connection) -> list[FlowBatch]:
    """Remove and return the batches that have not been added up, oldest first."""
    rows = db.execute(sql.select(arrivals).order_by(arrivals.c.id)).all()
    delete_ids(db, arrivals, [row.id for row in rows])
    return [batch for row in rows for batch in msgspec.json.decode(row.record, type=list[FlowBatch])]


def load(db: Connection) -> dict[str, Flow]:
    return msgspec.json.decode(get(db, "flows") or "{}", type=dict[str, Flow])


def save(db: Connection, flows: dict[str, Flow]) -> None:
    put(db, "flows", msgspec.json.encode(flows).decode())


def load_conversions(db: Connection) -> dict[int, Conversions]:
    return msgspec.json.decode(get(db, "conversions") or "{}", type=dict[int, Conversions])


def save_conversions(db: Connection, conversions: dict[int, Conversions]) -> None:
    put(db, "conversions", msgspec.json.encode(conversions).decode())

"""Records which mappings read which records: the workers' from an offset on, and those of each rewind."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.sources.stream import Partition
from streamwatch.store.partitions import PartitionProgress
from streamwatch.store.schema import mappings as log
from streamwatch.store.schema import rewinds
from streamwatch.times import Millis

_IS_UNFINISHED = rewinds.c.ends.is_(None)


class Rewound(NamedTuple):
    """These mappings read an experiment's events from a time on, in the records before some offsets."""

    since: Millis
    mappings: str
    ends: Mapping[Partition, int]


def note_mappings(db: Connection, starts: Iterable[PartitionProgress], mappings: str) -> None:
    """Note that partitions are read with these mappings from their positions on."""
    for start in starts:
        own = log.c.topic == start.topic, log.c.number == start.number
        db.execute(log.delete().where(*own, log.c.position >= start.position))
        last = db.scalar(sql.select(log.c.mappings).where(*own).order_by(log.c.position.desc()).limit(1))
        if last != mappings:
            position = start.position if last else _first_read(start)
            row = {"topic": start.topic, "number": start.number, "position": position, "mappings": mappings}
            db.execute(log.insert().values(row))


def mappings_by_offset(
    db: Connection, reads: Iterable[PartitionProgress], unless_noted: str
) -> dict[Partition, dict[int, str]]:
    """Return the mappings of these partitions, each by the offset from which they were used."""
    found = defaultdict[Partition, dict[int, str]](dict)
    for row in db.execute(log.select()):
        found[row.topic, row.number][row.position] = row.mappings
    return {one.partition: found[one.partition] or {_first_read(one): unless_noted} for one in reads}


def _first_read(unnoted: PartitionProgress) -> int:
    """A daemon of format 1 read records without a note of it."""
    return 0 if unnoted.event_time else unnoted.position


def begin(db: Connection, experiment: str, since: Millis, mappings: str, now: Millis) -> str:
    """Note that a rewind is under way, in place of any other of the experiment, and return its id."""
    db.execute(rewinds.delete().where(rewinds.c.experiment == experiment, _IS_UNFINISHED))
    id, number = uuid.uuid4().hex, (db.scalar(sql.select(sql.func.max(rewinds.c.number))) or 0) + 1
    row = {"experiment": experiment, "since": since, "mappings": mappings, "began": now}
    db.execute(rewinds.insert().values(id=id, number=number, **row))
    return id


def finish(db: Connection, id: str, ends: Mapping[Partition, int]) -> bool:
    """Note up to where a rewind has read. Return False if another has taken its place."""
    text = json.dumps([[*name, end] for name, end in ends.items()])
    return bool(db.execute(rewinds.update().where(rewinds.c.id == id).values(ends=text)).rowcount)


def abandon(db: Connection, id: str) -> None:
    db.execute(rewinds.delete().where(rewinds.c.id == id, _IS_UNFINISHED))


def unfinished(db: Connection) -> dict[str, Millis]:
    """Return, by experiment, when each rewind began that is running or was killed."""
    return dict(db.execute(sql.select(rewinds.c.experiment, rewinds.c.began).where(_IS_UNFINISHED)).all())


def finished(db: Connection, experiment: str) -> list[Rewound]:
    query = rewinds.select().where(rewinds.c.experiment == experiment, ~_IS_UNFINISHED)
    return [
        Rewound(
            row.since, row.mappings, {(topic, number): end for topic, number, end in json.loads(row.ends)}
        )
        for row in db.execute(query.order_by(rewinds.c.number))
    ]

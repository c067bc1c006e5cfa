"""Upgrades a store to the current format. The caller's transaction makes that all or nothing."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np
import sqlalchemy as sql
from numpy.lib.recfunctions import require_fields
from sqlalchemy import Connection
from sqlalchemy.schema import CreateColumn

from streamwatch.events.duplicates import SEEN_ID
from streamwatch.events.kinds import EXPOSURES, HALVES, OUTCOMES
from streamwatch.monitor import format1
from streamwatch.monitor.incidents import OpenAlerts, identity, is_decay
from streamwatch.monitor.rhythm import Rhythm
from streamwatch.monitor.state import MonitorState
from streamwatch.results import Evaluation
from streamwatch.store import chunks, schema
from streamwatch.times import to_millis

_WINDOW_INTERVALS = 12


def _from_1(db: Connection) -> None:
    # A daemon of format 1 that is still running checks the format no more. Without this table it can neither save
    # nor lead, and so cannot harm the upgraded store.
    db.exec_driver_sql(f"ALTER TABLE sw_partitions RENAME TO {schema.partitions.name}")
    db.exec_driver_sql("DROP INDEX sw_summaries_by_time")
    _add_what_is_missing(db)
    _widen_seen_ids(db)
    alerts = schema.incidents  # Receivers have heard of each by itself, and wait for the end of each.
    db.execute(alerts.update().values(incident=alerts.c.id, leads=alerts.c.announced))
    _count_outcomes(db)
    _keep_the_clock(db)
    series = schema.series
    for id in db.scalars(sql.select(series.c.id).where(series.c.monitor.is_not(None))).all():
        stored = db.scalar(sql.select(series.c.monitor).where(series.c.id == id))
        with suppress(ValueError):  # That series will be shown as broken, and holds up no other.
            monitor = format1.upgraded(stored, _rhythm(db, id))
            db.execute(series.update().where(series.c.id == id).values(monitor=monitor))
            _place_alerts(db, MonitorState.decode(monitor).incidents)
    # The leader then looks at each series, and finds from its rhythm when its silence needs a decision.
    db.execute(series.update().where(series.c.idle_at.is_not(None)).values(idle_at=series.c.closed_until))


def _place_alerts(db: Connection, alerts: OpenAlerts) -> None:
    """Give a series' open alerts their model and their trigger, so that another metric's fall joins them."""
    table, incident = schema.incidents, alerts.current
    for name, alert in alerts.open.items():
        row: dict[str, object] = {"model": alert.key.model.id, "opened": to_millis(alert.started)}
        if incident and incident.triggered and is_decay(name):
            row |= {
                "trigger_id": identity(alert.key, "retrain", incident.started),
                "triggered_at": alerts.triggered_at,
            }
        db.execute(table.update().where(table.c.id == alert.id).values(row))


def _rhythm(db: Connection, id: int) -> Rhythm:
    """Learn a series' pace from its last evaluations, which a default window holds."""
    table, rhythm, previous = schema.evaluations, Rhythm(), None
    query = sql.select(table.c.time, table.c.record).where(table.c.series == id).order_by(table.c.time.desc())
    latest = db.execute(query.limit(_WINDOW_INTERVALS)).all()
    count = max(Evaluation.model_validate_json(latest[0].record).n // len(latest), 1) if latest else 1
    for end, _ in reversed(latest):
        rhythm.add(previous, end, count)
        previous = end
    return rhythm


def _widen_seen_ids(db: Connection) -> None:
    """Give each remembered id the digest 0, which stands for unknown values and so conflicts with none."""
    table, old = schema.seen_ids, np.dtype([("print", "<u8"), ("time", "<i8"), ("lane", "<u4")])
    for id in db.scalars(sql.select(table.c.id)).all():
        block = np.frombuffer(db.scalar(sql.select(table.c.block).where(table.c.id == id)) or b"", old)
        db.execute(
            table.update().where(table.c.id == id).values(block=require_fields(block, SEEN_ID).tobytes())
        )


def _count_outcomes(db: Connection) -> None:
    """Give each chunk of outcomes its census, without which its interval would look silent."""
    table = schema.pending
    for id in db.scalars(sql.select(table.c.id).where(table.c.kind == "outcomes")).all():
        rows = chunks.unpack(db.scalar(sql.select(table.c.frame).where(table.c.id == id)) or b"")
        if rows is not None:
            db.execute(
                table.update().where(table.c.id == id).values(census=chunks.pack_census(rows["scope"]))
            )


def _keep_the_clock(db: Connection) -> None:
    """Give every series and flow the delay of the whole stream, by which format 1 went.

    Without one they count as punctual, so a stream that runs late would have its joins and intervals closed at once.
    """
    from streamwatch.store import flows, pending  # They import the module that imports this one.

    reads, summaries = schema.partitions.c, schema.summaries
    slowest = sql.select(sql.func.min(reads.complete_at), sql.func.min(reads.event_time))
    heard_at, latest = db.execute(slowest.where(reads.watermark <= reads.event_time)).one()
    if heard_at is None:  # All partitions are silent, or none has been read to its end.
        return
    delay = max(heard_at - latest, 0)
    db.execute(schema.series.update().values(delay=delay))
    delays = {"least_delay": delay, "most_delay": delay, "stream_delay": 0}
    db.execute(summaries.update().where(~summaries.c.closed).values(delays))
    names = [
        flows.flow_name(kind, owner, *side)
        for kind in (HALVES, EXPOSURES, OUTCOMES)
        for owner in pending.census(db, [kind.name])["series"].unique()
        for side in product((False, True), repeat=len(kind.sides))
    ]
    flows.append(db, [flows.FlowBatch(name, 1, latest, delay, 0, heard_at) for name in names])


def _add_what_is_missing(db: Connection) -> None:
    """Create the tables, columns and indexes that the store lacks. A new column has to allow null or have a default."""
    schema.metadata.create_all(db)
    inspector = sql.inspect(db)
    for table in schema.metadata.sorted_tables:
        present = {column["name"] for column in inspector.get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                db.exec_driver_sql(f"ALTER TABLE {table.name} ADD {CreateColumn(column).compile(db)}")
        for index in table.indexes:
            index.create(db, checkfirst=True)


# From each earlier format to the next
STEPS: dict[int, Callable[[Connection], None]] = {1: _from_1}

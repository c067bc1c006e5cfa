"""Every alert that has fired, with the incident that it belongs to and what has been sent about it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection

from streamwatch.monitor import grouping
from streamwatch.monitor.incidents import is_decay
from streamwatch.results import Alert, Incident, Message, Trigger
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store.database import insert_new, keep_last
from streamwatch.store.schema import incidents as table
from streamwatch.times import Millis, to_datetime, to_millis

MAX_ALERTS = 100_000

_IS_OPEN = table.c.resolved.is_(None)
_BY_THE_CLOCK = ("ended", "forgotten", "rewound")  # These endings are dated by the wall clock, not by events.


def record(db: Connection, messages: Iterable[Message], settings: Settings) -> list[Message]:
    """Put the series' alerts into incidents, and return them in order with the triggers that stand.

    A model has one trigger for as long as any of its metrics stays decayed, and none within the cooldown of another.
    """
    recorded: list[Message] = []
    for message in sorted(messages, key=_place):
        if isinstance(message, Alert):
            recorded.append(
                _fire(db, message, settings.window) if message.state == "firing" else _resolve(db, message)
            )
        elif trigger := _trigger(db, message, settings.rules(message.key).retrain.cooldown):
            recorded.append(trigger)
    return recorded


def _place(message: Message) -> tuple[datetime, int, SeriesKey]:
    """Put first what an operator has closed, so that no alert of the same moment joins it."""
    rank = 2 if isinstance(message, Trigger) else int(message.ending not in _BY_THE_CLOCK)
    return message.time, rank, message.key


def _open_beside(db: Connection, message: Message) -> list[tuple[Incident, Millis, str | None]]:
    """List the model's alerts that had not ended by a message's time, with their incident's start and trigger.

    That is event time, so it matters little which series is evaluated first.
    """
    was_open = _IS_OPEN | (table.c.ended > to_millis(message.time))
    query = sql.select(table.c.firing, table.c.opened, table.c.trigger_id)
    rows = db.execute(query.where(table.c.model == message.key.model.id, was_open).order_by(table.c.opened))
    return [(_parsed(firing, None), opened, trigger) for firing, opened, trigger in rows]


def _fire(db: Connection, alert: Alert, window: Millis) -> Alert:
    beside, replaced = _open_beside(db, alert), _replaced(db, alert)
    joined = [
        (one.firing.incident or one.firing.id, at)  # An alert of format 1 is its own incident.
        for one, at, _ in beside
        if grouping.joins(alert, one.firing, at, window)
    ]
    incident, opened = joined[0] if joined else (grouping.incident_id(alert), to_millis(alert.started))
    alert = alert.model_copy(update={"incident": incident, "joins": bool(joined)})
    triggers = [*(id for *_, id in beside), *(one.trigger_id for one in replaced)]
    # Alertmanager knows the two by the same labels, so there it stays open while this one is held back.
    known = [one for one in replaced if one.announced and _is_renewal(one.resolved, alert)]
    row = {
        "id": alert.id,
        "series": alert.key.id,
        "model": alert.key.model.id,
        "incident": incident,
        "opened": opened,
        "started": to_millis(alert.started),
        "announced": bool(known),
        "announced_at": known[0].announced_at if known else None,
        "trigger_id": next(filter(None, triggers), None) if is_decay(alert.alert) else None,
        "firing": alert.model_dump_json(),
    }
    insert_new(db, table, [row])
    return alert


def _replaced(db: Connection, alert: Alert) -> Sequence[sql.Row[*tuple[Any, ...]]]:
    """Find the alerts whose place this one takes, in the same series and at the same time."""
    is_replaced = table.c.series == alert.key.id, table.c.ended == to_millis(alert.time)
    return db.execute(table.select().where(*is_replaced)).all()


def _is_renewal(resolved: str, alert: Alert) -> bool:
    end = Alert.model_validate_json(resolved)
    return (end.alert, end.ending) == (alert.alert, "replaced")


def _resolve(db: Connection, alert: Alert) -> Alert:
    own = table.c.id == alert.id
    alert = alert.model_copy(update={"incident": db.scalar(sql.select(table.c.incident).where(own)) or ""})
    ended = None if alert.ending in _BY_THE_CLOCK else to_millis(alert.time)
    db.execute(table.update().where(own).values(resolved=alert.model_dump_json(), ended=ended))
    if alert.ending == "rewound":  # Its trigger was false, and must not delay a true one.
        _free_cooldown(db, own)
    return alert


def _trigger(db: Connection, proposed: Trigger, cooldown: Millis) -> Trigger | None:
    beside = [row for row in _open_beside(db, proposed) if is_decay(row[0].firing.alert)]
    if not beside or any(id for *_, id in beside):
        return None
    time, decayed = to_millis(proposed.time), [one for one, *_ in beside]
    is_near = table.c.triggered_at > time - cooldown, table.c.triggered_at < time + cooldown
    if db.scalar(sql.select(table.c.id).where(table.c.model == proposed.key.model.id, *is_near).limit(1)):
        return None
    trigger = grouping.naming(proposed, decayed).model_copy(update={"id": grouping.trigger_id(decayed)})
    covered = table.update().where(table.c.id.in_(trigger.alert_ids))
    db.execute(covered.values(trigger_id=trigger.id, triggered_at=time))
    return trigger


def withdraw(db: Connection, trigger: Trigger) -> None:
    """Let a trigger that was never sent use up no cooldown."""
    _free_cooldown(db, table.c.trigger_id == trigger.id)


def forget_triggers(db: Connection, series: int) -> None:
    _free_cooldown(db, table.c.series == series)


def _free_cooldown(db: Connection, alerts: sql.ColumnElement[bool]) -> None:
    db.execute(table.update().where(alerts).values(triggered_at=None))


def announce(db: Connection, alert: Alert, now: Millis) -> Alert | None:
    """Return an alert's change if it is news: it is still open, or its end follows a start that was announced.

    The end of an alert that is replaced is none, since the next goes on under the same name.
    """
    own = table.c.id == alert.id
    if alert.ending == "replaced":
        return None
    if alert.state == "resolved":
        row = db.execute(sql.select(table.c.announced_at).where(own, table.c.announced)).first()
        return _as_announced(alert, row.announced_at) if row else None
    update = table.update().where(own, _IS_OPEN).values(announced=True, announced_at=now)
    return _as_announced(alert, now) if db.execute(update).rowcount else None


def _as_announced(alert: Alert, time: Millis | None) -> Alert:
    """Date an alert from its announcement. Alertmanager would not wait for the rest of an older one's group."""
    return alert.model_copy(update={"started": to_datetime(time)}) if time else alert


def tell(db: Connection, alert: Alert) -> Alert | None:
    """Return the message that an alert's change makes for its whole incident: only the first and the last do."""
    incident = sql.select(table.c.incident).where(table.c.id == alert.id).scalar_subquery()
    query = sql.select(table.c.firing, table.c.resolved, table.c.leads)
    rows = db.execute(query.where(table.c.incident == incident)).all()
    lead = next((_parsed(*row[:2]).firing for row in rows if row.leads), None)
    message = None
    if alert.state == "firing" and not lead:
        firing = [_parsed(*row[:2]) for row in rows if row.resolved is None]
        message = grouping.opening(grouping.leading(firing).firing, firing)
    elif alert.state == "resolved" and lead and all(row.resolved for row in rows):
        message = grouping.closing(lead, [_parsed(*row[:2]) for row in rows])
    if message:
        db.execute(table.update().where(table.c.id == message.id).values(leads=not lead))
    return message


def still_due(db: Connection, trigger: Trigger) -> Trigger | None:
    """Return a trigger with the alerts that it stands for by now, unless they are all over."""
    stands_for = table.c.id.in_(trigger.alert_ids) | (table.c.trigger_id == trigger.id)
    decayed = [
        _parsed(text, None) for text in db.scalars(sql.select(table.c.firing).where(stands_for, _IS_OPEN))
    ]
    return grouping.naming(trigger, decayed) if decayed else None


def announced(db: Connection) -> list[Alert]:
    query = sql.select(table.c.firing, table.c.announced_at).where(table.c.announced, _IS_OPEN)
    rows = db.execute(query.order_by(table.c.started))
    return [_as_announced(Alert.model_validate_json(text), time) for text, time in rows]


def latest_alerts(db: Connection, series: int | None, limit: int | None) -> list[Incident]:
    query = sql.select(table.c.firing, table.c.resolved).limit(limit)
    query = query.order_by(~_IS_OPEN, table.c.started.desc(), table.c.id)
    return [
        _parsed(*row)
        for row in db.execute(query if series is None else query.where(table.c.series == series))
    ]


def latest(db: Connection, limit: int) -> list[Incident]:
    """List whole incidents, each as its leading alert with all its members: the open ones first, then the newest."""
    is_over, began = sql.func.count() == sql.func.count(table.c.resolved), sql.func.min(table.c.started)
    newest = sql.select(table.c.incident, is_over.label("is_over"), began.label("began"))
    chosen = newest.group_by(table.c.incident).order_by(is_over, began.desc()).limit(limit).subquery()
    query = sql.select(table.c.incident, table.c.firing, table.c.resolved)
    query = query.join_from(chosen, table, table.c.incident == chosen.c.incident)
    groups = defaultdict(list)
    for incident, *row in db.execute(
        query.order_by(chosen.c.is_over, chosen.c.began.desc(), table.c.incident)
    ):
        groups[incident].append(_parsed(*row))
    return [
        Incident(firing=grouping.opening(lead, alerts), resolved=grouping.closing(lead, alerts))
        for alerts in groups.values()
        for lead in [grouping.leading(alerts).firing]
    ]


def trim(db: Connection) -> None:
    keep_last(db, table.c.started, MAX_ALERTS, ~_IS_OPEN)


def _parsed(firing: str, resolved: str | None) -> Incident:
    end = Alert.model_validate_json(resolved) if resolved else None
    return Incident(firing=Alert.model_validate_json(firing), resolved=end)

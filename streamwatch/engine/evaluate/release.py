"""Decides when the messages that are held may go to the receivers."""

from contextlib import suppress
from functools import cache

from sqlalchemy import Connection

from streamwatch.engine.evaluate.watch import Decisions, Watch
from streamwatch.errors import StreamwatchError
from streamwatch.monitor.mutes import Mute, mute_of
from streamwatch.results import Alert, Message
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import incidents, monitors, outbox
from streamwatch.times import SECOND, Millis, to_millis
from streamwatch.watched import HEALTH_ALERTS

_WAIT_FOR_METRICS = 5 * SECOND


def release(db: Connection, settings: Settings, mutes: list[Mute], created_by: Millis, now: Millis) -> int:
    """Release what was held by a time, and return how many deliveries that makes."""
    every = settings.evaluate_every

    @cache
    def progress() -> set[tuple[SeriesKey, Millis | None]]:
        return {(one.key.model, one.closed_until) for one in monitors.entries(db).values() if not one.retired}

    def not_before(message: Message, created: Millis) -> Millis:
        if isinstance(message, Alert) and message.ending != "replaced" and message.state == "resolved":
            return 0  # It wakes nobody, and closes what a receiver has open. One that is replaced waits with the next.
        if mute := mute_of(mutes, message.key, now):
            return to_millis(mute.until)
        if isinstance(message, Alert) and message.alert in HEALTH_ALERTS:
            return 0
        # Each series closes its intervals by its own clock, and the message should name all that fell in this one.
        is_recent = now < created + min(_WAIT_FOR_METRICS, every)
        return (
            now + 1 if is_recent and (message.key.model, to_millis(message.time) - every) in progress() else 0
        )

    released, dropped = outbox.release(db, created_by, settings.notify, now, not_before)
    for trigger in dropped:
        incidents.withdraw(db, trigger)
        for entry in (one for one in monitors.entries(db).values() if one.key.model == trigger.key.model):
            with suppress(StreamwatchError, ValueError):  # The next evaluation sets a damaged series aside.
                watch = Watch(db, entry, settings, Decisions())
                watch.monitor.withdraw(trigger)
                watch.save()
    return released

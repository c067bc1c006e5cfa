"""The metrics of the daemon itself. Counters and lag are each replica's own."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple, Protocol

from streamwatch.events.reasons import HINTS
from streamwatch.metrics.family import Family
from streamwatch.monitor.status import Snapshot
from streamwatch.times import SECOND, Millis

_VERSION = version("streamwatch")


class Deliveries(Protocol):
    """One receiver's entry in the dispatcher's `stats()`."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def sent(self) -> int: ...
    @property
    def failed(self) -> int: ...
    @property
    def dropped(self) -> int: ...


class DaemonState(NamedTuple):
    snapshot: Snapshot
    receivers: Sequence[Deliveries]
    url: str  # Of the dashboard


def _seconds(instant: Millis | None) -> float | None:
    return None if instant is None else instant / SECOND


def _lag(daemon: DaemonState) -> dict[tuple[str, ...], float]:
    return {(topic, str(number)): lag for (topic, number), lag in daemon.snapshot.progress.lag.items()}


def _notifications(daemon: DaemonState) -> dict[tuple[str, ...], float]:
    return {
        (receiver.name, receiver.type, outcome): getattr(receiver, outcome)
        for receiver in daemon.receivers
        for outcome in ("sent", "failed", "dropped")
    }


DAEMON_FAMILIES: tuple[Family[DaemonState], ...] = (
    Family("streamwatch_build_info", "1, with the release.", lambda _: {_VERSION: 1}, ("release",)),
    Family(
        "streamwatch_dashboard_info",
        "1, with the address that links in alerts start with.",
        lambda d: {re.sub(r"//[^/]*@", "//", d.url): 1} if d.url else None,  # Without any login
        ("url",),
    ),
    Family("streamwatch_ready", "1 while /readyz succeeds.", lambda d: d.snapshot.unready is None),
    Family("streamwatch_events_total", "Events accepted and saved.", lambda d: d.snapshot.progress.accepted),
    Family(
        "streamwatch_events_rejected_total",
        "Records set aside.",
        # From 0, or `rate` would miss the first of each reason.
        lambda d: {**dict.fromkeys(HINTS, 0), **d.snapshot.progress.rejected},
        ("reason",),
    ),
    Family(
        "streamwatch_events_late_total",
        "Events that came after their interval was evaluated.",
        lambda d: d.snapshot.progress.late,
    ),
    Family(
        "streamwatch_records_skipped_total",
        "Records that a mapping passed over, by `where` or as of a third arm.",
        lambda d: d.snapshot.progress.skipped,
    ),
    Family("streamwatch_evaluations_total", "Evaluations made.", lambda d: d.snapshot.progress.evaluations),
    Family(
        "streamwatch_work_seconds_total",
        "Time spent in each stage of the work.",
        lambda d: d.snapshot.progress.seconds,
        ("stage",),
    ),
    Family(
        "streamwatch_consumer_lag_records",
        "Records not yet read, in the partitions that this replica owns.",
        _lag,
        ("topic", "partition"),
    ),
    Family(
        "streamwatch_last_save_timestamp_seconds",
        "When this replica last saved its work.",
        lambda d: _seconds(d.snapshot.progress.saved_at),
    ),
    Family(
        "streamwatch_caught_up_timestamp_seconds",
        "All that was in the topics at this time has been saved, by one replica or another.",
        lambda d: _seconds(d.snapshot.complete_at),
    ),
    Family(
        "streamwatch_watermark_timestamp_seconds",
        "The event time that every partition has passed.",
        lambda d: _seconds(d.snapshot.watermark),
    ),
    Family(
        "streamwatch_notifications_total",
        "Attempts to deliver, by outcome: sent, failed (to be tried again) or dropped (given up).",
        _notifications,
        ("receiver", "type", "outcome"),
    ),
    Family(
        "streamwatch_outbox_messages",
        "Messages that wait for the receiver, over all replicas.",
        lambda d: {receiver.name: d.snapshot.undelivered.get(receiver.name, 0) for receiver in d.receivers},
        ("receiver",),
    ),
)

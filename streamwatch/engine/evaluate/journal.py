"""Where decisions go once they are taken: the audit log, the outbox and the daemon's log."""

import logging
from typing import Any

from sqlalchemy import Connection

from streamwatch.engine.evaluate.watch import Decisions
from streamwatch.monitor.mutes import Mute
from streamwatch.results import Alert
from streamwatch.settings.root import Settings
from streamwatch.store import audit, incidents, outbox, partitions
from streamwatch.times import Millis, parse_instant, rfc3339

log = logging.getLogger("streamwatch.alerts")


def commit_decisions(
    db: Connection, decisions: Decisions, settings: Settings, now: Millis, *, urgent: bool = False
) -> None:
    """Group the messages into incidents, and record them. An urgent one is not held until the daemon has caught up."""
    decisions.messages = incidents.record(db, decisions.messages, settings)
    sent = [{"kind": one.type, **one.model_dump(mode="json", exclude={"type"})} for one in decisions.messages]
    if entries := sorted(decisions.changes + sent, key=lambda entry: parse_instant(entry["time"])):
        offsets = {f"{mark.topic}[{mark.number}]": mark.position for mark in partitions.load(db)}
        context = {"recorded": rfc3339(now), "offsets": offsets, "config": settings.digest}
        audit.append(db, [entry | context for entry in entries])
        outbox.hold(db, decisions.messages, 0 if urgent else now)


def mute_entry(kind: str, mute: Mute, now: Millis) -> dict[str, Any]:
    """Make the audit log's entry on a change of a mute."""
    return {"kind": kind, "time": rfc3339(now), **mute.model_dump(mode="json", exclude_none=True)}


def log_decisions(decisions: Decisions) -> None:
    for message in decisions.messages:
        what = f"{message.alert} {message.change}" if isinstance(message, Alert) else "retraining trigger"
        level = (
            logging.INFO if isinstance(message, Alert) and message.state == "resolved" else logging.WARNING
        )
        # Quoted, so that a name cannot forge a line of the log.
        log.log(
            level, "%s for %r: %r", what, str(message.key) if message.experiment else "all", message.summary
        )

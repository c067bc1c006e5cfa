"""Where decisions go once they are taken: the audit log, the outbox and the daemon's log."""

import logging

from sqlalchemy import Connection

from streamwatch.engine.evaluate.watch import Decisions
from streamwatch.results import Alert
from streamwatch.settings.root import Settings
from streamwatch.store import audit, outbox, partitions
from streamwatch.times import Millis, parse_instant, rfc3339

log = logging.getLogger("streamwatch.alerts")


def commit_decisions(
    db: Connection, decisions: Decisions, settings: Settings, now: Millis, *, urgent: bool = False
) -> None:
    """An urgent message is not held until the daemon has caught up."""
    sent = [{"kind": one.type, **one.model_dump(mode="json", exclude={"type"})} for one in decisions.messages]
    if entries := sorted(decisions.changes + sent, key=lambda entry: parse_instant(entry["time"])):
        offsets = {f"{mark.topic}[{mark.number}]": mark.position for mark in partitions.load(db)}
        context = {"recorded": rfc3339(now), "offsets": offsets, "config": settings.digest}
        audit.append(db, [entry | context for entry in entries])
        outbox.hold(db, decisions.messages, 0 if urgent else now)


def log_decisions(decisions: Decisions) -> None:
    for message in decisions.messages:
        what = f"{message.alert} {message.state}" if isinstance(message, Alert) else "retraining trigger"
        level = logging.INFO if what.endswith("resolved") else logging.WARNING
        # Quoted, so that a name cannot forge a line of the log.
        log.log(
            level, "%s for %r: %r", what, str(message.key) if message.experiment else "all", message.summary
        )

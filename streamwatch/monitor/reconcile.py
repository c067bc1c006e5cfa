"""Lets a monitor that a rewind has rebuilt go on from the alerts and triggers that the receivers know."""

from streamwatch.monitor.incidents import Notice, OpenAlerts, identity
from streamwatch.monitor.state import MonitorState
from streamwatch.results import Alert, Message
from streamwatch.times import Millis, to_datetime

_WITHDRAWN = Notice("The events were read again, and this alert does not hold.")


def reconcile(rebuilt: bytes, known: bytes | None, now: Millis) -> tuple[bytes, list[Message]]:
    """Return the state to go on from, and the messages about alerts that are open in only one of the two."""
    state = MonitorState.decode(rebuilt)
    own, told = state.incidents, MonitorState.decode(known).incidents if known else OpenAlerts()
    was_triggered = bool(told.current and told.current.triggered)
    new = {name: _starting_now(one, now) for name, one in own.open.items() if name not in told.open}
    over = [told.resolve(name, now, _WITHDRAWN, "rewound") for name in [*told.open] if name not in own.open]
    own.open |= told.open | new
    # Only a trigger that was really proposed counts, for the incident and for the cooldown.
    own.triggered_at = told.triggered_at
    if own.current:
        own.current.triggered = was_triggered or (told.triggered_at or 0) > own.current.onset
        own.current.repeats = told.current.repeats if told.current and not over else []
    return state.encode(), [*new.values(), *over]


def _starting_now(alert: Alert, now: Millis) -> Alert:
    """Give an alert a new start and id, since one with its first id may have been sent and ended already."""
    time = to_datetime(now)
    return alert.model_copy(
        update={"id": identity(alert.key, alert.alert, now), "time": time, "started": time}
    )

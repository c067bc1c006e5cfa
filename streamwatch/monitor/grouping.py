"""Which alerts are one incident, and what its messages and its retraining trigger say.

Each series fires its own alerts. But one bad model shows in several metrics, and its owners want to hear of it once.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from streamwatch.monitor.incidents import identity, is_decay
from streamwatch.monitor.warning import WARNING
from streamwatch.results import Alert, Incident, Member, Trigger
from streamwatch.times import HOUR, Millis, to_millis
from streamwatch.watched import ALERTS, HEALTH_ALERTS, STATISTICS
from streamwatch.wording import count, listing

_TOGETHER = 6 * HOUR  # A regression shows this much later in a noisy metric than in a clear one.
_MOST_MEMBERS, _MOST_NAMED = 100, 10  # Alerts listed in a message, and metrics named in its summary


def topic(alert: Alert) -> str:
    """Name what an alert is about. A fault of the data or an early warning must not hide that B is worse."""
    return alert.alert if alert.alert in HEALTH_ALERTS or alert.alert == WARNING else "regression"


def joins(alert: Alert, other: Alert, opened: Millis, window: Millis) -> bool:
    """Tell whether an alert belongs to the incident of another that is open for the same model.

    An incident takes other metrics only while it is young, so that one which stays open hides no later trouble.
    """
    if topic(alert) != topic(other):
        return False
    together = window if alert.alert in HEALTH_ALERTS else max(window, _TOGETHER)
    is_more_of_the_same = alert.key == other.key and is_decay(other.alert) and _grade(other) <= _grade(alert)
    return is_more_of_the_same or abs(to_millis(alert.started) - opened) <= together


def incident_id(first: Alert) -> str:
    return identity(first.key.model, f"incident {topic(first)}", to_millis(first.started))


def leading(alerts: Sequence[Incident]) -> Incident:
    """Choose the alert that stands for an incident."""
    return min(alerts, key=lambda one: _urgency(one.firing))


def opening(lead: Alert, alerts: Sequence[Incident]) -> Alert:
    """Make the message that an incident has begun: its leading alert, naming all the others."""
    summary = _with_others(lead.summary, [one.firing for one in alerts])
    return lead.model_copy(update={"summary": summary, "joins": False, "members": _members(alerts)})


def closing(lead: Alert, alerts: Sequence[Incident]) -> Alert | None:
    """Make the message that an incident is over, if it is. It has recovered only if all its alerts have."""
    ends = [one.resolved for one in alerts if one.resolved]
    if len(ends) < len(alerts):
        return None
    own = next(one for one in ends if one.id == lead.id)
    told = max(ends, key=lambda one: (one.ending not in ("recovered", "replaced"), one is own, one.time))
    words = {"ending": told.ending, "summary": told.summary, "description": told.description}
    return own.model_copy(
        update={**words, "time": max(one.time for one in ends), "members": _members(alerts)}
    )


def trigger_id(decayed: Sequence[Incident]) -> str:
    first = min((one.firing for one in decayed), key=lambda alert: alert.started)
    return identity(first.key.model, "retrain", to_millis(first.started))


def naming(trigger: Trigger, decayed: Sequence[Incident]) -> Trigger:
    """Widen a series' trigger to all the decay alerts of its model."""
    alerts = sorted((one.firing for one in decayed), key=_urgency)
    lead = next((alert for alert in alerts if alert.key == trigger.key), alerts[0])
    onsets = [alert.onset for alert in alerts if alert.onset]
    named = {
        "incident": lead.incident,
        "metrics": sorted({alert.metric for alert in alerts}),
        "alerts": [alert.alert for alert in alerts],
        "alert_ids": [alert.id for alert in alerts],
        "summary": _with_others(lead.summary, alerts),
        "data_from": min([trigger.data_from, *onsets]),
    }
    return trigger.model_copy(update=named)


def _grade(alert: Alert) -> bool:
    return ALERTS[alert.alert].severity != "critical"


def _urgency(alert: Alert) -> tuple[bool, int, datetime, str, str]:
    rank = STATISTICS[alert.statistic].rank if alert.statistic else 0
    return _grade(alert), rank, alert.started, alert.metric, alert.alert


def _members(alerts: Sequence[Incident]) -> tuple[Member, ...]:
    return tuple(
        Member(
            **one.firing.model_dump(include={"metric", "alert", "id", "started", "summary"}),
            ended=one.resolved and one.resolved.time,
            ending=one.resolved and one.resolved.ending,
        )
        for one in sorted(alerts, key=lambda one: _urgency(one.firing))[:_MOST_MEMBERS]
    )


def _with_others(summary: str, alerts: Sequence[Alert]) -> str:
    if len(alerts) == 1:
        return summary
    names = defaultdict(list)
    for alert in sorted(alerts, key=_urgency):
        names[alert.metric].append(alert.alert)
    named = [f"{listing(dict.fromkeys(names[metric]))} in {metric}" for metric in names][:_MOST_NAMED]
    rest = [count(len(names) - len(named), "more metric")] * (len(names) > len(named))
    return f"{summary} In all: {'; '.join(named + rest)}."

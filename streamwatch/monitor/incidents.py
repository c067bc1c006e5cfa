"""The lifecycle of the alerts of a series or of the stream, and the retraining trigger of an incident."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from streamwatch.results import Alert, Ending, Estimate, Message, Reference, Trigger, Where
from streamwatch.series import SeriesKey
from streamwatch.times import Millis, to_datetime, to_millis
from streamwatch.watched import AlertName, Statistic
from streamwatch.wording import capital

_REPEATS = 6  # Of a proposal, in the time of one cooldown


class Notice(NamedTuple):
    """What an alert says, under the names of its fields."""

    summary: str
    description: str = ""
    statistic: Statistic | None = None
    baseline: Reference | None = None
    current: Estimate | None = None
    n: int | None = None
    where: Where | None = None

    def about(self, key: SeriesKey) -> dict[str, Any]:
        """Give the alert's fields. The description names the series, since a pager may show nothing else."""
        names = ", ".join(f"{field} {name}" for field, name in key._asdict().items() if name)
        return {
            **self._asdict(),
            "description": f"{names and capital(names) + '.'} {self.description}".strip(),
        }


class RetrainingIncident(Struct):
    """An incident lasts from when the first decay alert fires until none is left."""

    started: Millis
    onset: Millis
    triggered: bool = False
    repeats: list[Millis] = []  # When its trigger is still to be proposed again


class OpenAlerts(Struct):
    open: dict[AlertName, Alert] = {}
    current: RetrainingIncident | None = None
    triggered_at: Millis | None = None

    def fire(
        self, key: SeriesKey, name: AlertName, time: Millis, onset: Millis | None, notice: Notice
    ) -> Alert:
        self.open[name] = Alert(
            **key._asdict(),
            **notice.about(key),
            alert=name,
            state="firing",
            id=identity(key, name, time),
            time=to_datetime(time),
            started=to_datetime(time),
            onset=None if onset is None else to_datetime(onset),
        )
        if is_decay(name) and onset is not None:
            self.current = self.current or RetrainingIncident(time, onset)
            self.current.onset = min(self.current.onset, onset)
        return self.open[name]

    def resolve(self, name: AlertName, time: Millis, notice: Notice, ending: Ending = "recovered") -> Alert:
        alert = self.open.pop(name)
        if not any(map(is_decay, self.open)):
            self.current = None
        when = max(to_datetime(time), alert.started)
        change = {"state": "resolved", "ending": ending, "time": when}
        return alert.model_copy(update=notice.about(alert.key) | change)

    def close(self, time: Millis, names: Iterable[AlertName], ending: Ending, why: str) -> list[Message]:
        """Resolve those of these alerts that are open."""
        if not self.open:
            return []
        return [
            self.resolve(name, time, closing_notice(why, ending), ending)
            for name in names
            if name in self.open
        ]

    def renew(self, name: AlertName, time: Millis, why: Notice, onset: Millis, notice: Notice) -> list[Alert]:
        """Replace an open alert by one that says more. Its incident goes on."""
        incident, ended = self.current, self.resolve(name, time, why, "replaced")
        self.current = incident
        return [ended, self.fire(ended.key, name, time, onset, notice)]

    def trigger(self, key: SeriesKey, time: Millis, cooldown: Millis) -> Trigger | None:
        """Propose a trigger for the open incident, if it has had none and the last one is long enough ago."""
        incident = self.current
        if incident is None or incident.triggered:
            return None
        if self.triggered_at is not None and time - self.triggered_at < cooldown:
            return None
        incident.triggered, self.triggered_at = True, time
        # Another metric's cooldown may hold it back, for longer than one if that metric's clock is ahead.
        incident.repeats = [time + number * cooldown // _REPEATS for number in range(1, 2 * _REPEATS + 1)]
        return self._proposal(key, time, incident)

    def repeat(self, key: SeriesKey, time: Millis) -> Trigger:
        """Propose the open incident's trigger again."""
        assert self.current
        self.current.repeats = [due for due in self.current.repeats if due > time]
        return self._proposal(key, time, self.current)

    def _proposal(self, key: SeriesKey, time: Millis, incident: RetrainingIncident) -> Trigger:
        alerts = [alert for name, alert in self.open.items() if is_decay(name)]
        return Trigger(
            **key._asdict(),
            time=to_datetime(time),
            id=identity(key, "retrain", incident.started),
            alerts=[alert.alert for alert in alerts],
            alert_ids=[alert.id for alert in alerts],
            summary=" ".join(alert.summary for alert in alerts),
            data_from=to_datetime(incident.onset),
            data_to=to_datetime(time),
        )

    def withdraw(self, trigger: Trigger) -> None:
        """Take back the proposal that became this trigger of the model, or that came later and was covered by it."""
        incident, time, last = self.current, to_millis(trigger.time), self.triggered_at or 0
        if incident and time < incident.started <= last:
            return  # The last proposal is that of a later fall.
        if last >= time:
            self.triggered_at = None
        if incident:
            incident.triggered, incident.repeats = False, []


def closing_notice(why: str, ending: Ending) -> Notice:
    return Notice(why if ending == "recovered" else f"{why} Nothing shows that the series recovered.")


def is_decay(name: AlertName) -> bool:
    return name.endswith("Decay")


def identity(key: SeriesKey, name: str, started: Millis) -> str:
    return hashlib.sha256(json.dumps([*key.names.values(), name, started]).encode()).hexdigest()[:32]

"""Alerts pushed to every member of an Alertmanager cluster, and kept alive there."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from streamwatch.notify.http import post, revealed
from streamwatch.notify.payload import link
from streamwatch.notify.sender import DeliveryError, Sender
from streamwatch.results import Alert, Message
from streamwatch.series import SeriesKey
from streamwatch.settings.receivers import AlertmanagerSettings
from streamwatch.times import Millis, rfc3339, to_millis
from streamwatch.watched import ALERTS

# An alert outlives this many missed re-sends, so that a restart of the daemon does not resolve it.
LIFETIME_IN_RESENDS = 15

_Identity: TypeAlias = tuple[str, SeriesKey]  # What the labels say, and Alertmanager tells alerts apart by.


def _by_identity(alerts: Iterable[Alert]) -> dict[_Identity, Alert]:
    return {(alert.alert, alert.key): alert for alert in alerts}


class AlertmanagerSender(Sender):
    def __init__(
        self, settings: AlertmanagerSettings, link_base: str, announced: Callable[[], list[Alert]]
    ) -> None:
        self._settings = settings
        self._link_base = link_base
        self._announced = announced
        self._resend_at = 0
        self._members = range(len(settings.url))
        self._failing: set[int] = set()  # Left to the next re-send, so that they delay no message.
        self._may_hold: list[dict[_Identity, Alert]] = [{} for _ in self._members]  # As firing, per member.

    def send(self, message: Message, now: Millis) -> None:
        assert isinstance(message, Alert)
        members = [member for member in self._members if member not in self._failing] or self._members
        self._push({member: [message] for member in members}, now)

    def keep_up(self, now: Millis) -> None:
        if now < self._resend_at:
            return
        firing = self._open()
        self._resend_at = now + self._settings.resend_every
        try:
            self._push(
                {member: [*firing.values(), *self._ended(member, firing)] for member in self._members}, now
            )
        finally:
            # Another replica may have resolved one of them since they were read. Have the last word.
            if firing and firing.keys() - (still := self._open()).keys():
                self._push({member: self._ended(member, still) for member in self._members}, now)

    def _open(self) -> dict[_Identity, Alert]:
        return _by_identity(filter(self._settings.wants, self._announced()))

    def _ended(self, member: int, firing: dict[_Identity, Alert]) -> list[Alert]:
        """Make resolutions for the alerts that are over, of which this member may not have heard."""
        return [
            alert.model_copy(update={"state": "resolved"})
            for identity, alert in self._may_hold[member].items()
            if identity not in firing
        ]

    def _push(self, batches: dict[int, list[Alert]], now: Millis) -> None:
        """One member is enough: each notifies by itself, and the cluster drops the repeats."""

        async def to_all() -> list[DeliveryError | None]:
            return await asyncio.gather(*(self._post(m, batch, now) for m, batch in batches.items() if batch))

        errors = asyncio.run(to_all()) if any(batches.values()) else []
        if errors and all(errors) and errors[0]:
            raise errors[0]

    async def _post(self, member: int, alerts: list[Alert], now: Millis) -> DeliveryError | None:
        settings, held = self._settings, self._may_hold[member]
        held.update(_by_identity(alerts))  # A request that fails may still have arrived.
        body = [self._postable(alert, now) for alert in alerts]
        try:
            answer = await post(
                settings.url[member],
                settings.timeout,
                "/api/v2/alerts",
                json=body,
                headers=revealed(settings.headers),
            )
            answer.check(now)
        except DeliveryError as error:
            self._failing.add(member)
            return error
        self._failing.discard(member)
        for identity in _by_identity(alert for alert in alerts if alert.state == "resolved"):
            del held[identity]
        return None

    def _postable(self, alert: Alert, now: Millis) -> dict[str, Any]:
        lifetime = LIFETIME_IN_RESENDS * self._settings.resend_every if alert.state == "firing" else 0
        return {
            "labels": {
                "service": "streamwatch",
                "severity": ALERTS[alert.alert].severity,
                **self._settings.labels,
                "alertname": alert.alert,
                **{name: value for name, value in alert.key._asdict().items() if value},
            },
            "annotations": {
                "summary": alert.summary,
                "description": alert.description,
                "incident": alert.incident or alert.id,
                "runbook": f"{self._link_base}/runbook#{alert.alert.lower()}",
                **({"ending": alert.ending} if alert.ending else {}),
            },
            # Event time can be ahead of the clock, and a start after the end is refused.
            "startsAt": rfc3339(min(to_millis(alert.started), now)),
            "endsAt": rfc3339(now + lifetime),
            "generatorURL": link(alert, self._link_base),
        }

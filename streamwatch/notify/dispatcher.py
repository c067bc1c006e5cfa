"""Delivers the outbox to the configured receivers."""

import time
from typing import assert_never

from streamwatch.notify.airflow import AirflowSender
from streamwatch.notify.alertmanager import AlertmanagerSender
from streamwatch.notify.delivery import DeliveryWorker, ReceiverStats
from streamwatch.notify.sender import Sender
from streamwatch.notify.slack import SlackSender
from streamwatch.notify.topic import TopicSender
from streamwatch.notify.webhook import WebhookSender
from streamwatch.settings.receivers import ReceiverSettings
from streamwatch.settings.root import Settings
from streamwatch.store.outbox import Outbox

STOP_SECONDS = 1.0


class Dispatcher:
    """A thread per receiver, so that one that hangs delays no other. It can be started once.

    The constructor does no I/O.
    """

    def __init__(self, outbox: Outbox, settings: Settings, link_base: str) -> None:
        self._couriers = [
            DeliveryWorker(outbox, receiver, _sender(receiver, outbox, settings, link_base))
            for receiver in settings.notify
        ]

    def start(self) -> None:
        for courier in self._couriers:
            courier.start()

    def wake(self) -> None:
        """Say that there are new messages, which would otherwise be found within a second."""
        for courier in self._couriers:
            courier.wake()

    def stop(self) -> None:
        """Return within a second. An attempt that is still under way ends by its timeout."""
        for courier in self._couriers:
            courier.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for courier in self._couriers:
            if courier.is_alive():
                courier.join(max(0.0, deadline - time.monotonic()))

    def stats(self) -> list[ReceiverStats]:
        return [courier.stats() for courier in self._couriers]


def _sender(receiver: ReceiverSettings, outbox: Outbox, settings: Settings, link_base: str) -> Sender:
    match receiver.type:
        case "webhook":
            return WebhookSender(receiver, link_base)
        case "slack":
            return SlackSender(receiver, link_base)
        case "airflow":
            return AirflowSender(receiver, link_base)
        case "alertmanager":
            return AlertmanagerSender(receiver, link_base, outbox.announced)
        case "kafka":
            return TopicSender(receiver, link_base, receiver.cluster or settings.kafka)
    assert_never(receiver)

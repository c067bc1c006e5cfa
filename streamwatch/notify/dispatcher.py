"""Delivers the outbox to the configured receivers."""

import time
from collections.abc import Callable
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
    """A dispatcher runs a thread per receiver, so that one that hangs delays no other. It can be started once.

    The constructor does no I/O. While `may_send` says no, the threads leave the outbox alone.
    """

    def __init__(
        self, outbox: Outbox, settings: Settings, link_base: str, may_send: Callable[[], bool] = lambda: True
    ) -> None:
        self._workers = [
            DeliveryWorker(outbox, receiver, _sender(receiver, outbox, settings, link_base), may_send)
            for receiver in settings.notify
        ]

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def wake(self) -> None:
        """Say that there are new messages, which would otherwise be found within a second."""
        for worker in self._workers:
            worker.wake()

    def stop(self) -> None:
        """Stop the workers within a second. An attempt that is still under way ends by its timeout."""
        for worker in self._workers:
            worker.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for worker in self._workers:
            if worker.is_alive():
                worker.join(max(0.0, deadline - time.monotonic()))

    def stats(self) -> list[ReceiverStats]:
        return [worker.stats() for worker in self._workers]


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

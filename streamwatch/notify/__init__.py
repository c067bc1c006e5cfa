"""Delivers alerts and retraining triggers from the outbox."""

from streamwatch.notify.delivery import ReceiverStats
from streamwatch.notify.dispatcher import Dispatcher

__all__ = ["Dispatcher", "ReceiverStats"]

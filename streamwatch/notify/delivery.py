"""A delivery worker is the thread that works through one receiver's queue."""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from streamwatch.errors import UnavailableError
from streamwatch.notify.payload import event_id
from streamwatch.notify.sender import DeliveryError, GoneError, RefusedError, Sender
from streamwatch.settings.receivers import ReceiverSettings
from streamwatch.store.errors import StoreGoneError
from streamwatch.store.outbox import Delivery, Outbox
from streamwatch.times import HOUR, MINUTE, SECOND, Millis, wall_clock

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
MAX_BACKOFF = MINUTE
MAX_RETRY_AFTER = HOUR
MAX_ATTEMPTS = 2000  # Over a day at the longest back-off.

Outcome: TypeAlias = Literal["sent", "failed", "dropped"]


class ReceiverStats(NamedTuple):
    name: str
    type: str
    sent: int
    failed: int  # Attempts that will be repeated.
    dropped: int  # Messages that were refused, or ran out of attempts.


def backoff(failures: int, retry_after: Millis = 0) -> Millis:
    """Return the wait after so many failures in a row. Jitter keeps daemons from retrying in step."""
    longest: Millis = min(SECOND << min(failures - 1, 16), MAX_BACKOFF)
    return max(random.randint(longest // 2, longest), min(retry_after, MAX_RETRY_AFTER))


class DeliveryWorker(threading.Thread):
    """Sends messages one at a time and in order, so a resolution never overtakes its alert."""

    def __init__(
        self, outbox: Outbox, receiver: ReceiverSettings, sender: Sender, may_send: Callable[[], bool]
    ) -> None:
        super().__init__(name=f"notify-{receiver.name}", daemon=True)
        self._outbox = outbox
        self._receiver = receiver
        self._sender = sender
        self._may_send = may_send
        self._counts = Counter[Outcome]()
        self._woken = threading.Event()
        self._stopping = threading.Event()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    def stats(self) -> ReceiverStats:
        counts, receiver = self._counts, self._receiver
        return ReceiverStats(
            receiver.name, receiver.type, counts["sent"], counts["failed"], counts["dropped"]
        )

    def run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            busy = False
            try:
                busy = self._may_send() and self.step(wall_clock)
            except (UnavailableError, StoreGoneError):
                pass  # The engine reports these.
            except Exception:
                log.exception("%s: could not work on the outbox", self._receiver.name)
                self._stopping.wait(10 * POLL_SECONDS)
            if not busy:
                self._woken.wait(POLL_SECONDS)
        self._sender.close()

    def step(self, clock: Callable[[], Millis]) -> bool:
        """Try the oldest message, if it is due, and return whether there was one."""
        try:
            self._sender.keep_up(clock())
        except DeliveryError as error:
            self._counts["failed"] += 1
            log.warning("%s: could not send the open alerts again: %s", self._receiver.name, error)
        now = clock()
        # The lease outlasts any attempt. If this process dies, its end is when another may try.
        delivery = self._outbox.lease(self._receiver.name, now, now + 3 * self._receiver.timeout + SECOND)
        if delivery is None:
            return False
        try:
            self._sender.send(delivery.message, now)
        except DeliveryError as error:
            self._failed(delivery, error, clock())
        except Exception as error:
            # Only the type: the text could quote an address or a credential.
            self._failed(delivery, DeliveryError(f"unexpected {type(error).__name__}"), clock())
        else:
            self._finish(delivery, "sent")
            log.info("%s: sent %s", self._receiver.name, event_id(delivery.message))
        return True

    def _failed(self, delivery: Delivery, error: DeliveryError, now: Millis) -> None:
        name, message, failures = self._receiver.name, event_id(delivery.message), delivery.attempts + 1
        if isinstance(error, RefusedError) or failures >= MAX_ATTEMPTS:
            log.error("%s: dropped %s at attempt %d: %s", name, message, failures, error)
            self._finish(delivery, "dropped")
            return
        self._counts["failed"] += 1
        wait = backoff(failures, error.retry_after)
        if isinstance(error, GoneError):
            log.error("%s: %s; its messages stay queued until the next reload or restart", name, error)
            self.stop()
        else:
            log.warning("%s: could not send %s: %s; next try in %.0f s", name, message, error, wait / SECOND)
        self._outbox.postpone(delivery, now + wait)

    def _finish(self, delivery: Delivery, outcome: Outcome) -> None:
        self._counts[outcome] += 1
        while True:  # Giving up on the store here would send the message again.
            try:
                return self._outbox.finish(delivery)
            except UnavailableError:
                if self._stopping.wait(POLL_SECONDS):
                    raise

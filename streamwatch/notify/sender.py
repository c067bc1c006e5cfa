"""Each kind of receiver implements `Sender`, and reports failures by the errors here."""

from abc import ABC, abstractmethod

from streamwatch.errors import StreamwatchError
from streamwatch.results import Message
from streamwatch.times import Millis


class DeliveryError(StreamwatchError):
    """A delivery failed and will be retried. The text is logged, so it never quotes a URL, header or answer."""

    def __init__(self, reason: str, retry_after: Millis = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RefusedError(DeliveryError):
    """The receiver will never take this message, but may take the next."""


class GoneError(DeliveryError):
    """The receiver asks not to be sent anything again."""


class Sender(ABC):
    """A sender delivers to one receiver, from one thread. Its constructor does no I/O."""

    @abstractmethod
    def send(self, message: Message, now: Millis) -> None:
        """Deliver or raise `DeliveryError`, within three times the receiver's timeout."""

    def keep_up(self, now: Millis) -> None:  # noqa: B027 - most receivers need none
        """Do what is due on the receiver's own timer. Called about once a second."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""

"""These are the ways in which a store can be unfit for use."""

from streamwatch.errors import InputError, StreamwatchError, UnavailableError


class DamagedStoreError(StreamwatchError):
    def __init__(self, cause: object) -> None:
        self.cause = str(cause)
        super().__init__(
            f"the store is damaged: {cause}. Restore it from a backup, or move it away to read the topics again."
        )


class StoreGoneError(StreamwatchError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the store was removed while in use: {cause}. "
            "Put it back or restore a backup; without one, the next start reads the topics into a new store."
        )


class StoreInUseError(UnavailableError):
    """Another consumer group has reserved the store."""


class NoStoreError(InputError):
    pass


class OldStoreError(InputError):
    """The store has an earlier format, and the caller has asked that it not be upgraded."""

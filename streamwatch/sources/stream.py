"""Defines what the engine needs of an endless, partitioned source."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol, TypeAlias

from streamwatch.errors import StreamwatchError
from streamwatch.sources.table import RecordTable

Partition: TypeAlias = tuple[str, int]


class Extent(NamedTuple):
    topic_id: str  # Changes when a topic is deleted and created again
    first: int
    end: int  # The offset of the next record to be written


class ReassignedError(StreamwatchError):
    """The assignment changed, or a position is no longer valid. Nothing more is read until `seek`."""


class Stream(Protocol):
    """A stream is read by partition. Any call may raise `UnavailableError`, and is then safe to repeat."""

    @property
    def assignment(self) -> Collection[Partition]:
        """Return the partitions that this worker should read. The caller has to `seek` next."""

    @property
    def positions(self) -> Mapping[Partition, int]:
        """Return, for each partition sought, the offset after all that `poll` has returned."""

    def survey(self) -> dict[Partition, Extent]:
        """Return the range of offsets of every partition, whichever worker reads it."""

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        """Choose the offsets at which to begin in a topic that is new to the store."""

    def seek(self, positions: Mapping[Partition, int]) -> None: ...

    def poll(self, timeout: float) -> list[RecordTable]: ...

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Tell outside tools how far the store has got. A failure is of no consequence."""

    def close(self) -> None: ...

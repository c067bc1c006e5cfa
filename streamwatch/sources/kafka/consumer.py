"""Defines what a Kafka client has to do. One suite of tests holds both clients to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from streamwatch.sources.stream import Partition

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

MAX_RECORDS = 4096  # Per poll; their objects then stay in the processor's cache.


@dataclass(frozen=True)
class Records:
    """These are records of one topic, each partition's in order. Keys and headers cost time, so come on request."""

    topic: str
    values: list[bytes | None]
    partitions: npt.NDArray[np.int32]
    offsets: npt.NDArray[np.int64]
    times: npt.NDArray[np.int64]  # -1 where a record has none
    keys: Callable[[], list[bytes | None]]
    headers: Callable[[], list[Headers | None]]


class Consumer(Protocol):
    """A consumer is a member of a consumer group or, when told to work alone, reads whatever it seeks."""

    assignment: frozenset[Partition]

    def poll(self, timeout: float) -> tuple[list[Records], dict[Partition, int]]:
        """Return committed records, and the positions reached: markers of transactions leave gaps in offsets.

        Raises `ReassignedError` instead if the assignment changed or a position is out of range.
        """

    def seek(self, positions: Mapping[Partition, int]) -> None: ...

    def commit(self, positions: Mapping[Partition, int]) -> None: ...

    def close(self) -> None: ...

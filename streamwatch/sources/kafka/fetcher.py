"""The fetcher consumes and decodes in a process of its own, and holds records until the worker takes them."""

import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from streamwatch.errors import StreamwatchError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.arrow import Column, taken_apart
from streamwatch.sources.spans import Spans
from streamwatch.sources.stream import Partition, ReassignedError
from streamwatch.sources.table import Wanted

if TYPE_CHECKING:
    from streamwatch.sources.kafka.consumer import Consumer

_TAKE_ROWS, _TAKE_BYTES = 100_000, 40 << 20  # Enough to make the fixed cost of each later step small
_AHEAD_SECONDS = 0.02  # The longest that a call of the worker waits for a fetch ahead


class Chunk(NamedTuple):
    topic: str
    columns: list[Column]
    values: Spans  # As they came, for dead letters


class Fetcher:
    def __init__(self, settings: KafkaSettings, alone: bool) -> None:
        # These bring in Numba, which the worker should not load when it imports this module.
        from streamwatch.sources.kafka.consumer import Consumer
        from streamwatch.sources.kafka.reader import TopicReader

        self._connect = partial(Consumer, settings, alone=alone)
        self._reader = partial(TopicReader, registry=settings.registry)
        self._connected: Consumer | None = None
        self._readers: dict[str, TopicReader] = {}
        self._positions: dict[Partition, int] = {}
        self._held: list[Chunk] = []
        self._is_behind = False  # Whether the brokers are known to have more
        self._has_backlog = False  # Whether that was so at any time since the worker last took
        self._failure: StreamwatchError | None = None

    @property
    def _consumer(self) -> "Consumer":
        self._connected = self._connected or self._connect()
        return self._connected

    def configure(self, wanted: Mapping[str, Wanted], max_bytes: int) -> None:
        self._readers = {topic: self._reader(paths, max_bytes) for topic, paths in wanted.items()}

    def assignment(self) -> Collection[Partition]:
        self._failure = ReassignedError()  # Nothing is read until the seek.
        return self._consumer.assignment

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.seek(positions)
        self._positions, self._held = dict(positions), []
        self._is_behind, self._has_backlog, self._failure = False, False, None

    def take(self, timeout: float) -> tuple[list[Chunk], dict[Partition, int], bool]:
        """Hand over the next records, the positions after them, and whether a backlog has more."""
        deadline = time.monotonic() + timeout
        while self._may_fetch() and (left := deadline - time.monotonic()) > 0:
            if self._has_backlog and not self._is_behind:
                break  # The last records of a backlog are returned at once.
            self._fetch(left)
        if failure := self._failure:
            self._failure = ReassignedError()  # The client may be ahead of what was taken.
            raise failure
        taken, self._held, self._has_backlog = self._held, [], self._is_behind
        return taken, self._positions, self._is_behind

    def work_ahead(self) -> bool:
        """Fetch and decode what the worker will take next in a backlog, and return whether there may be more to do."""
        if may_work := self._is_behind and self._may_fetch():
            self._fetch(_AHEAD_SECONDS)
        return may_work

    def _may_fetch(self) -> bool:
        return (
            not self._failure
            and sum(len(chunk.values) for chunk in self._held) < _TAKE_ROWS
            and sum(len(chunk.values.data) for chunk in self._held) < _TAKE_BYTES
        )

    def _fetch(self, timeout: float) -> None:
        try:
            if not (piece := self._consumer.poll(timeout)):
                return
            self._positions = self._positions | piece.positions
            if values := piece.records.values:
                frame = self._readers[piece.topic].frame(piece.topic, piece.records)
                self._held.append(Chunk(piece.topic, taken_apart(frame), values))
        except StreamwatchError as error:
            self._failure = error
            return
        self._is_behind = any(self._positions[name] < end for name, end in self._consumer.ends.items())
        self._has_backlog |= self._is_behind

    def commit(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.commit(positions)

    def close(self) -> None:
        if self._connected:
            self._connected.close()

"""The fetcher consumes and decodes in a process of its own, and holds records until the worker takes them."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamwatch.errors import StreamwatchError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.consumer import Consumer, Records
from streamwatch.sources.kafka.reader import TopicReader
from streamwatch.sources.stream import Partition, ReassignedError
from streamwatch.sources.table import Wanted

_TAKE_ROWS, _TAKE_BYTES = 100_000, 24 << 20  # Enough to make the fixed cost of each later step small
_LEAST_AHEAD, _MAX_BYTES = 400_000, 128 << 20  # Limits on the records fetched ahead

Piece: TypeAlias = tuple[bytes, bytes | None]  # A frame, and the values that are still to be decoded into it


class _Chunk(NamedTuple):
    topic: str
    rows: int
    frame: bytes  # Arrow IPC, which is far quicker than a pickle
    values: bytes  # A list in MessagePack
    is_decoded: bool  # Else the frame lacks the fields of the values
    positions: dict[Partition, int]  # The offsets after its records


def _client(name: str) -> Callable[..., Consumer]:
    if name == "librdkafka":
        from streamwatch.sources.kafka.librdkafka_client import LibrdkafkaConsumer

        return LibrdkafkaConsumer
    from streamwatch.sources.kafka.python_client import KafkaPythonConsumer

    return KafkaPythonConsumer


class Fetcher:
    def __init__(self, settings: KafkaSettings, client: str, alone: bool) -> None:
        self._settings = settings
        self._connect = partial(_client(client), settings, alone=alone)
        self._connected: Consumer | None = None
        self._readers: dict[str, TopicReader] = {}
        self._positions: dict[Partition, int] = {}
        self._held: deque[_Chunk] = deque()
        self._taken: list[_Chunk] = []
        self._has_backlog = False
        self._uncommitted = 0  # Rows
        self._ahead = _LEAST_AHEAD  # Rows to hold: about what comes in while the worker saves a batch
        self._failure: StreamwatchError | None = None

    @property
    def _consumer(self) -> Consumer:
        self._connected = self._connected or self._connect()
        return self._connected

    def configure(self, wanted: Mapping[str, Wanted], max_bytes: int) -> None:
        registry = self._settings.registry
        self._readers = {topic: TopicReader(paths, max_bytes, registry) for topic, paths in wanted.items()}

    def assignment(self) -> Collection[Partition]:
        self._failure = ReassignedError()  # No polling, and so no change, until the seek
        return self._consumer.assignment

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.seek(positions)
        self._positions, self._held = dict(positions), deque()
        self._has_backlog, self._failure = False, None

    def take(self, timeout: float) -> tuple[dict[str, list[Piece]], dict[Partition, int]]:
        """Hand over each topic's next records, and the positions after them."""
        deadline = time.monotonic() + timeout
        while self._may_fetch(_TAKE_ROWS, _TAKE_BYTES) and (left := deadline - time.monotonic()) > 0:
            if not self._has_backlog:
                self._fetch(left)
            elif not self.work_ahead():
                break  # The last records of a backlog are returned at once.
        if failure := self._failure:
            self._failure = ReassignedError()  # The client may be ahead of what was taken.
            raise failure
        frames, rows, size, self._taken = defaultdict(list), 0, 0, []
        while self._held and rows < _TAKE_ROWS and size < _TAKE_BYTES:
            chunk = self._held.popleft()
            frames[chunk.topic].append((chunk.frame, None if chunk.is_decoded else chunk.values))
            self._taken.append(chunk)
            rows, size = rows + chunk.rows, size + len(chunk.values)
        self._has_backlog = rows >= _TAKE_ROWS // 10 or size >= _TAKE_BYTES // 10
        self._uncommitted += rows
        return frames, self._taken[-1].positions if self._held else self._positions

    def values(self, topic: str) -> list[bytes]:
        """Return the raw values of the records taken last. Only a rejection needs them, so they are sent on request."""
        return [chunk.values for chunk in self._taken if chunk.topic == topic]

    def work_ahead(self) -> bool:
        """Fetch or decode ahead of the worker, and return whether there may be more to do."""
        if not (self._has_backlog and self._may_fetch(self._ahead, _MAX_BYTES)):
            return False
        before = len(self._held)
        self._fetch(0.03)
        self._has_backlog = len(self._held) > before
        return self._has_backlog

    def _may_fetch(self, rows: int, size: int) -> bool:
        return (
            not self._failure
            and sum(chunk.rows for chunk in self._held) < rows
            and sum(len(chunk.values) for chunk in self._held) < size
        )

    def _fetch(self, timeout: float) -> None:
        try:
            batches, reached = self._consumer.poll(timeout)
            for records in batches:
                self._hold(records)
        except StreamwatchError as error:
            self._failure = error
            return
        for name in reached.keys() & self._positions.keys():
            self._positions[name] = max(self._positions[name], reached[name])

    def _hold(self, records: Records) -> None:
        """Move the positions past the records. Any from before a position were counted already."""
        reader, packed = self._readers[records.topic], msgspec.msgpack.encode(records.values)
        # A caller that keeps up has time to spare, and decodes for itself. So both cores stay busy.
        decode = bool(self._settings.registry) or not self._may_fetch(_TAKE_ROWS, _TAKE_BYTES)
        frame = reader.frame(records, len(packed)) if decode else reader.outside(records)
        keep = np.ones(frame.height, bool)
        for number in np.flatnonzero(np.bincount(records.partitions)).tolist():
            position = self._positions.get((records.topic, number))
            if position is None:
                raise ReassignedError
            rows = np.flatnonzero(records.partitions == number)
            offsets = records.offsets[rows]
            keep[rows] = offsets >= position
            self._positions[records.topic, number] = max(position, int(offsets.max()) + 1)
        if not keep.all():
            frame = frame.filter(keep)
            packed = msgspec.msgpack.encode([records.values[row] for row in np.flatnonzero(keep)])
        if frame.height:
            written = frame.write_ipc_stream(None).getvalue()
            self._held.append(
                _Chunk(records.topic, frame.height, written, packed, decode, dict(self._positions))
            )

    def commit(self, positions: Mapping[Partition, int]) -> None:
        self._ahead, self._uncommitted = max(_LEAST_AHEAD, self._uncommitted), 0
        self._consumer.commit(positions)

    def close(self) -> None:
        if self._connected:
            self._connected.close()

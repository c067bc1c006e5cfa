"""Consumes and decodes, and holds the records until they are taken. It runs in a process of its own."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np
import polars as pl

from streamwatch.errors import StreamwatchError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.consumer import Consumer, Records
from streamwatch.sources.kafka.reader import TopicReader
from streamwatch.sources.stream import Partition, ReassignedError
from streamwatch.sources.table import Wanted, stacked

_ENOUGH_ROWS = 200_000  # To make the fixed cost of each later step small
_MAX_ROWS, _MAX_BYTES = 600_000, 128 << 20  # Held ahead


@dataclass
class _Held:
    frames: dict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    values: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))  # MessagePack lists
    rows: int = 0
    size: int = 0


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
        self._held, self._taken = _Held(), _Held()
        self._has_backlog = False
        self._failure: StreamwatchError | None = None

    @property
    def _consumer(self) -> Consumer:
        self._connected = self._connected or self._connect()
        return self._connected

    def configure(self, wanted: Mapping[str, Wanted], max_bytes: int) -> None:
        registry = self._settings.registry
        self._readers = {topic: TopicReader(paths, max_bytes, registry) for topic, paths in wanted.items()}

    def assignment(self) -> Collection[Partition]:
        return self._consumer.assignment

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.seek(positions)
        self._positions, self._held = dict(positions), _Held()
        self._has_backlog, self._failure = False, None

    def take(self, timeout: float) -> tuple[dict[str, bytes], dict[Partition, int]]:
        """Each topic's records in Arrow IPC, which is quicker than a pickle, and the positions after them."""
        deadline = time.monotonic() + timeout
        while self._may_fetch(_ENOUGH_ROWS) and (left := deadline - time.monotonic()) > 0:
            self._fetch(left)
        if failure := self._failure:
            self._failure = ReassignedError()  # The client may be ahead of what was taken.
            raise failure
        self._taken, self._held = self._held, _Held()
        self._has_backlog = self._taken.rows > 0
        frames, self._taken.frames = self._taken.frames, {}
        written = {topic: stacked(some).write_ipc_stream(None).getvalue() for topic, some in frames.items()}
        return written, self._positions

    def values(self, topic: str) -> list[bytes]:
        """Of the records taken last. Only a rejection needs them, so they stay here until asked for."""
        return self._taken.values[topic]

    def work_ahead(self) -> bool:
        """Returns whether there may be more to do."""
        if not (self._has_backlog and self._may_fetch(_MAX_ROWS)):
            return False
        rows = self._held.rows
        self._fetch(0.02)
        self._has_backlog = self._held.rows > rows
        return self._has_backlog

    def _may_fetch(self, rows: int) -> bool:
        return not self._failure and self._held.rows < rows and self._held.size < _MAX_BYTES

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
        frame, values = self._readers[records.topic].frame(records), records.values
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
            frame, values = frame.filter(keep), [values[row] for row in np.flatnonzero(keep)]
        packed, held = msgspec.msgpack.encode(values), self._held
        held.frames[records.topic].append(frame)
        held.values[records.topic].append(packed)
        held.rows += frame.height
        held.size += len(packed)

    def commit(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.commit(positions)

    def close(self) -> None:
        if self._connected:
            self._connected.close()

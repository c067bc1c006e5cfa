"""Reads this worker's share of a consumer group's partitions as tables."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.child import Child
from streamwatch.sources.kafka.arrow import put_together
from streamwatch.sources.kafka.cluster import Cluster
from streamwatch.sources.kafka.fetcher import Chunk, Fetcher
from streamwatch.sources.stream import Extent, Partition
from streamwatch.sources.table import RecordTable, Wanted, stacked
from streamwatch.times import Millis

# In a backlog, this much comes over while the caller works, which is somewhat more than it reads between two saves.
_TAKES_AHEAD, _BYTES_AHEAD = 12, 256 << 20


class _Taken(NamedTuple):
    tables: list[RecordTable]
    positions: dict[Partition, int]
    size: int  # Of the records, in bytes


class KafkaStream:
    """This `Stream` connects when first used. With `alone`, it reads without joining the group."""

    def __init__(
        self, settings: KafkaSettings, wanted: Callable[[str], Wanted], max_bytes: int, *, alone: bool = False
    ) -> None:
        self.positions: Mapping[Partition, int] = {}
        self._topics = settings.topics
        self._cluster = Cluster(settings)
        self._child = Child(partial(Fetcher, settings, alone))
        # This thread makes all calls of the child, and so keeps their order.
        self._caller = ThreadPoolExecutor(1, "kafka")
        self._coming: deque[Future[_Taken | None]] = deque()
        self._has_more = False  # Whether the last take left a backlog. Only that thread sets it.
        self.configure(wanted, max_bytes)

    def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        return self._caller.submit(self._child.call, method, *arguments).result()

    def configure(self, wanted: Callable[[str], Wanted], max_bytes: int) -> None:
        """Change the wanted fields and the limit on a record's size, from the next `seek` on."""
        paths = {topic: wanted(topic) for topic in self._topics}
        self._call(Fetcher.configure, paths, max_bytes)

    @property
    def assignment(self) -> Collection[Partition]:
        self._drop_coming()
        return frozenset(self._call(Fetcher.assignment))

    def survey(self) -> dict[Partition, Extent]:
        return self._cluster.survey()

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        return self._cluster.starts(extents)

    def offsets_at(self, extents: Mapping[Partition, Extent], time: Millis) -> dict[Partition, int]:
        return self._cluster.offsets_at(extents, time)

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._drop_coming()
        self._call(Fetcher.seek, positions)
        self.positions = dict(positions)

    def poll(self, timeout: float) -> list[RecordTable]:
        taken = None
        while self._coming and not taken:
            taken = self._coming.popleft().result()
        taken = taken or self._caller.submit(self._take, timeout).result()
        self.positions = taken.positions
        while self._has_more and len(self._coming) < min(_TAKES_AHEAD, _BYTES_AHEAD / (taken.size + 1)):
            self._coming.append(self._caller.submit(lambda: self._take(timeout) if self._has_more else None))
        return taken.tables

    def _take(self, timeout: float) -> _Taken:
        self._has_more = False
        chunks, positions, self._has_more = self._child.call(Fetcher.take, timeout)
        topics = dict.fromkeys(chunk.topic for chunk in chunks)
        tables = [_table(topic, [chunk for chunk in chunks if chunk.topic == topic]) for topic in topics]
        return _Taken(tables, positions, sum(len(chunk.values.data) for chunk in chunks))

    def _drop_coming(self) -> None:
        while self._coming:
            self._coming.pop().cancel()

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Commit without waiting for the takes that are under way. If the child has ended, the next poll says so."""
        if positions:
            self._caller.submit(self._child.call, Fetcher.commit, dict(positions))

    def close(self) -> None:
        self._drop_coming()
        self._caller.shutdown()
        self._child.close()
        self._cluster.close()


def _table(topic: str, chunks: list[Chunk]) -> RecordTable:
    values = [chunk.values for chunk in chunks]
    firsts = list(accumulate(map(len, values), initial=0))

    def raw(row: int) -> bytes:
        number = bisect_right(firsts, row) - 1
        return values[number][row - firsts[number]] or b""

    return RecordTable(topic, stacked([put_together(chunk.columns) for chunk in chunks]).rechunk(), raw)

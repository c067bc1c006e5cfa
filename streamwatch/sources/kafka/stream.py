"""Reads this worker's share of a consumer group's partitions as tables."""

import importlib.util
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial

import msgspec
import polars as pl

from streamwatch.errors import InputError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.child import Child
from streamwatch.sources.kafka.cluster import Cluster
from streamwatch.sources.kafka.fetcher import Fetcher
from streamwatch.sources.kafka.reader import TopicReader
from streamwatch.sources.stream import Extent, Partition
from streamwatch.sources.table import RecordTable, Wanted, stacked


def _client(settings: KafkaSettings) -> str:
    has_librdkafka = importlib.util.find_spec("confluent_kafka") is not None
    if settings.client == "librdkafka" and not has_librdkafka:
        raise InputError("source.kafka.client: librdkafka needs the `fast` extra of streamwatch")
    return "librdkafka" if has_librdkafka and settings.client != "kafka-python" else "kafka-python"


class KafkaStream:
    """This `Stream` connects when first used. With `alone`, it reads without joining the group."""

    def __init__(
        self, settings: KafkaSettings, wanted: Callable[[str], Wanted], max_bytes: int, *, alone: bool = False
    ) -> None:
        self.client = _client(settings)
        self.positions: Mapping[Partition, int] = {}
        self._topics = settings.topics
        self._cluster = Cluster(settings)
        self._child = Child(partial(Fetcher, settings, self.client, alone))
        self.configure(wanted, max_bytes)

    def configure(self, wanted: Callable[[str], Wanted], max_bytes: int) -> None:
        """Change the wanted fields and the limit on a record's size, from the next `seek` on."""
        paths = {topic: wanted(topic) for topic in self._topics}
        self._child.call(Fetcher.configure, paths, max_bytes)
        self._readers = {topic: TopicReader(paths[topic], max_bytes, None) for topic in paths}

    @property
    def assignment(self) -> Collection[Partition]:
        return frozenset(self._child.call(Fetcher.assignment))

    def survey(self) -> dict[Partition, Extent]:
        return self._cluster.survey()

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        return self._cluster.starts(extents)

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._child.call(Fetcher.seek, positions)
        self.positions = dict(positions)

    def poll(self, timeout: float) -> list[RecordTable]:
        taken, self.positions = self._child.call(Fetcher.take, timeout)
        return [
            RecordTable(
                topic, stacked([self._frame(topic, *piece) for piece in pieces]).rechunk(), self._raw(topic)
            )
            for topic, pieces in taken.items()
        ]

    def _frame(self, topic: str, written: bytes, values: bytes | None) -> pl.DataFrame:
        frame = pl.read_ipc_stream(written)
        return (
            frame
            if values is None
            else self._readers[topic].completed(frame, msgspec.msgpack.decode(values), len(values))
        )

    def _raw(self, topic: str) -> Callable[[int], bytes]:
        """Return a function from a row to its raw record. Its first call has to come before the next poll."""

        @cache
        def values() -> list[bytes | None]:
            unpacked: list[bytes | None] = []
            for packed in self._child.call(Fetcher.values, topic):
                unpacked += msgspec.msgpack.decode(packed)
            return unpacked

        return lambda row: values()[row] or b""

    def commit(self, positions: Mapping[Partition, int]) -> None:
        if positions:
            self._child.call(Fetcher.commit, positions)

    def close(self) -> None:
        self._child.close()
        self._cluster.close()

"""A consumer group's share of some topics, as tables."""

import importlib.util
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from streamwatch.errors import InputError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.cluster import Cluster
from streamwatch.sources.kafka.consumer import Consumer, Records
from streamwatch.sources.kafka.python_client import KafkaPythonConsumer
from streamwatch.sources.kafka.reader import TopicReader
from streamwatch.sources.stream import Extent, Partition, ReassignedError
from streamwatch.sources.table import OFFSET, PARTITION, Table, Wanted

log = logging.getLogger(__name__)

_TABLE_ROWS = 100_000  # Enough to make the fixed cost of each step after this one small


def consumer_type(settings: KafkaSettings) -> Callable[..., Consumer]:
    has_librdkafka = importlib.util.find_spec("confluent_kafka") is not None
    if settings.client == "kafka-python" or (settings.client == "auto" and not has_librdkafka):
        log.info("Kafka client: kafka-python")
        return KafkaPythonConsumer
    if not has_librdkafka:
        raise InputError("source.kafka.client: librdkafka needs the `fast` extra of streamwatch")
    from streamwatch.sources.kafka.librdkafka_client import LibrdkafkaConsumer

    log.info("Kafka client: librdkafka")
    return LibrdkafkaConsumer


class KafkaStream:
    """A `Stream`. It connects when first used; `alone` reads without joining the group."""

    def __init__(
        self, settings: KafkaSettings, wanted: Callable[[str], Wanted], max_bytes: int, *, alone: bool = False
    ) -> None:
        self._settings = settings
        self._alone = alone
        self._cluster = Cluster(settings)
        self._consumer_type = consumer_type(settings)
        self._connected: Consumer | None = None
        self._positions: dict[Partition, int] = {}
        self._interrupted = False
        self.configure(wanted, max_bytes)

    def configure(self, wanted: Callable[[str], Wanted], max_bytes: int) -> None:
        settings = self._settings
        self._readers = {
            topic: TopicReader(wanted(topic), max_bytes, settings.registry) for topic in settings.topics
        }

    @property
    def _consumer(self) -> Consumer:
        self._connected = self._connected or self._consumer_type(self._settings, alone=self._alone)
        return self._connected

    @property
    def assignment(self) -> Collection[Partition]:
        return self._consumer.assignment

    @property
    def positions(self) -> Mapping[Partition, int]:
        return self._positions

    def survey(self) -> dict[Partition, Extent]:
        return self._cluster.survey()

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        return self._cluster.starts(extents)

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._consumer.seek(positions)
        self._positions = dict(positions)
        self._interrupted = False

    def poll(self, timeout: float) -> list[Table]:
        if self._interrupted:
            raise ReassignedError
        # Should anything fail below, the client is ahead of what the caller got, and has to seek back.
        self._interrupted = True
        deadline = time.monotonic() + timeout
        positions = dict(self._positions)
        frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        values: dict[str, list[bytes | None]] = defaultdict(list)
        while sum(map(len, values.values())) < _TABLE_ROWS and (left := deadline - time.monotonic()) > 0:
            batches, reached = self._consumer.poll(left)
            for records in batches:
                frame, fresh = self._read(records, positions)
                frames[records.topic].append(frame)
                values[records.topic] += fresh
            for name in reached.keys() & positions.keys():
                positions[name] = max(positions[name], reached[name])
        self._positions, self._interrupted = positions, False
        return [_table(topic, frames[topic], values[topic]) for topic in frames]

    def _read(
        self, records: Records, positions: dict[Partition, int]
    ) -> tuple[pl.DataFrame, list[bytes | None]]:
        """Decode the records and move the positions past them. Any from before a position were counted already."""
        frame = self._readers[records.topic].frame(records)
        offsets = pl.col(OFFSET)
        spans = frame.group_by(PARTITION).agg(first=offsets.min(), last=offsets.max())
        keep = np.ones(frame.height, bool)
        for number, first, last in spans.iter_rows():
            position = positions.get((records.topic, number))
            if position is None:
                raise ReassignedError
            if first < position:
                keep &= (records.partitions != number) | (records.offsets >= position)
            positions[records.topic, number] = max(position, last + 1)
        if keep.all():
            return frame, records.values
        return frame.filter(keep), [value for value, kept in zip(records.values, keep, strict=True) if kept]

    def commit(self, positions: Mapping[Partition, int]) -> None:
        if positions:
            self._consumer.commit(positions)

    def close(self) -> None:
        if self._connected:
            self._connected.close()
        self._cluster.close()


def _table(topic: str, frames: list[pl.DataFrame], values: list[bytes | None]) -> Table:
    return Table(
        topic, pl.concat(frames, how="diagonal_relaxed", rechunk=True), lambda row: values[row] or b""
    )

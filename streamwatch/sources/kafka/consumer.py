"""Reads record batches through kafka-python, as a member of a consumer group or alone."""

import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.batches import PIECE_BYTES, Batches, Records, pieces
from streamwatch.sources.kafka.cluster import connect
from streamwatch.sources.kafka.internals import adapt, limit_fetches
from streamwatch.sources.stream import Partition, ReassignedError

_BAD_POSITION = errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError, errors.LogTruncationError
_ALL_PARTITIONS = 1 << 30
# A backlog is fetched about so many records at a time. Fewer would cost time, and more would cost memory.
_FETCH_RECORDS, _LEAST_FETCH_BYTES = 130_000, 16 << 20


class Piece(NamedTuple):
    topic: str
    records: Records  # There may be none, since markers and aborted transactions move a position too.
    positions: dict[Partition, int]  # After the records


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """With `alone`, a consumer joins no group and reads whatever it seeks. After any error, it has to seek."""

    def __init__(self, settings: KafkaSettings, *, alone: bool = False) -> None:
        self.assignment: frozenset[Partition] = frozenset()
        self.ends: dict[Partition, int] = {}  # How far each partition reached at its last fetch
        self._alone = alone
        self._reassigned = False
        self._assigning = threading.Lock()
        self._pieces: Iterator[Piece] = iter(())
        self._consumer = connect(
            KafkaConsumer,
            settings,
            group_id=None if alone else settings.group_id,
            session_timeout_ms=settings.session_timeout,
            heartbeat_interval_ms=min(settings.session_timeout // 3, 3000),
            enable_auto_commit=False,
            auto_offset_reset="none",  # Any other policy would skip lost records in silence.
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            metadata_max_age_ms=10_000,
            # A poll takes all that has come, so the next fetch is of every partition and runs while that is decoded.
            max_poll_records=_ALL_PARTITIONS,
            # A fetch has a fixed cost, so the broker collects live traffic for a moment.
            fetch_min_bytes=1 << 20,
            fetch_max_wait_ms=100,
            metrics_enabled=False,
        )
        adapt(self._consumer)
        limit_fetches(self._consumer, _LEAST_FETCH_BYTES)
        if not alone:
            self._consumer.subscribe(settings.topics, listener=self)

    # These two run on the client's IO thread, also between polls. Anything slow there would stop the heartbeats.

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        with self._assigning:
            for partition in assigned:
                self._consumer.pause(partition)
                self._consumer.seek(partition, 0)
            self.assignment = frozenset((partition.topic, partition.partition) for partition in assigned)
            self._reassigned = True

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        with self._assigning:
            self.assignment = frozenset()
            self._reassigned = True

    def poll(self, timeout: float) -> Piece | None:
        """Return the next committed records, or None if nothing comes in time.

        Raises `ReassignedError` instead if the assignment changed or a position is out of range.
        """
        piece = next(self._pieces, None)
        if piece is None:
            self._pieces = _by_topic(self._fetch(timeout))
            piece = next(self._pieces, None)
        if self._reassigned:
            self._reassigned = False
            raise ReassignedError
        if piece and len(values := piece.records.values):
            size = len(values.data) * _FETCH_RECORDS // len(values)
            limit_fetches(self._consumer, min(max(size, _LEAST_FETCH_BYTES), PIECE_BYTES))
        return piece

    def _fetch(self, timeout: float) -> list[Batches]:
        try:
            polled = self._consumer.poll(timeout_ms=timeout * 1000)
        except _BAD_POSITION as error:
            raise ReassignedError from error
        except (errors.AuthorizationError, errors.InvalidSessionTimeoutError) as error:
            raise InputError(f"Kafka refuses the consumer: {error}") from error
        except errors.KafkaError as error:
            raise UnavailableError(f"cannot read from Kafka: {error}") from error
        for name in polled:
            self.ends[name.topic, name.partition] = self._consumer.highwater(name) or 0
        return [batches for some in polled.values() for batches in some]

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._pieces, self.ends = iter(()), {}
        with self._assigning:
            if self._alone:
                self._consumer.assign([TopicPartition(*name) for name in positions])
            # If the assignment has changed again, the next poll says so.
            for name in positions if self._alone else self.assignment:
                partition = TopicPartition(*name)
                if name in positions:
                    self._consumer.seek(partition, positions[name])
                    self._consumer.resume(partition)
                else:
                    self._consumer.pause(partition)

    def commit(self, positions: Mapping[Partition, int]) -> None:
        offsets = {
            TopicPartition(*name): OffsetAndMetadata(offset, "", -1) for name, offset in positions.items()
        }
        self._consumer.commit_async(offsets)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)


def _by_topic(fetched: list[Batches]) -> Iterator[Piece]:
    for topic in dict.fromkeys(batches.partition[0] for batches in fetched):
        for records, positions in pieces([batches for batches in fetched if batches.partition[0] == topic]):
            yield Piece(topic, records, positions)

"""Implements `Consumer` on kafka-python."""

import time
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.cluster import connect
from streamwatch.sources.kafka.consumer import MAX_RECORDS, Records
from streamwatch.sources.stream import Partition, ReassignedError

_BAD_POSITION = errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError, errors.LogTruncationError
_NO_GENERATION = -1
_SYNC_SECONDS = 5.0  # Ample for the assignment to follow a join


class KafkaPythonConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings, *, alone: bool = False) -> None:
        self.assignment: frozenset[Partition] = frozenset()
        self._alone = alone
        self._reassigned = False
        self._topics = settings.topics
        self._assigned_in = _NO_GENERATION
        self._joined_at: float | None = None  # Set from a join until its assignment comes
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
            max_poll_records=MAX_RECORDS,
            # A fetch leaves out the partitions that still have records buffered. If the others are caught up,
            # it waits in vain, and holds up the next. So fetches wait briefly, and may be large.
            fetch_max_wait_ms=200,
            max_partition_fetch_bytes=8 << 20,
            metrics_enabled=False,
        )
        if not alone:
            self._consumer.subscribe(settings.topics, listener=self)

    # These two run on the client's IO thread, where anything slow would stop the heartbeats.

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)
        self.assignment = frozenset((partition.topic, partition.partition) for partition in assigned)
        self._assigned_in = self._consumer.group_metadata().generation_id
        self._reassigned = True

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = frozenset()
        self._reassigned = True

    def poll(self, timeout: float) -> tuple[list[Records], dict[Partition, int]]:
        try:
            polled = self._consumer.poll(timeout_ms=timeout * 1000)
            self._repeat_abandoned_join()
            # An empty poll can still have passed a marker or an aborted transaction.
            moved = polled or self._consumer.assignment()
            reached = {name: self._consumer.position(name, timeout_ms=0) for name in moved}
        except _BAD_POSITION as error:
            raise ReassignedError from error
        except (errors.AuthorizationError, errors.InvalidSessionTimeoutError) as error:
            raise InputError(f"Kafka refuses the consumer: {error}") from error
        except errors.KafkaError as error:
            self._reassigned = True  # The client may have moved past records that it did not return.
            raise UnavailableError(f"cannot read from Kafka: {error}") from error
        if self._reassigned:
            self._reassigned = False
            raise ReassignedError
        positions = {(name.topic, name.partition): at for name, at in reached.items() if at is not None}
        return [_records(name, records) for name, records in polled.items()], positions

    def _repeat_abandoned_join(self) -> None:
        """The library forgets a join that new metadata set off, if a poll ends before the assignment has come.

        It would then never read again, nor send a heartbeat.
        """
        if self._consumer.group_metadata().generation_id in (self._assigned_in, _NO_GENERATION):
            self._joined_at = None
        elif self._joined_at is None:
            self._joined_at = time.monotonic()
        elif time.monotonic() - self._joined_at > _SYNC_SECONDS:
            self._joined_at = None
            self._consumer.unsubscribe()
            self._consumer.subscribe(self._topics, listener=self)

    def seek(self, positions: Mapping[Partition, int]) -> None:
        wanted = {TopicPartition(*name): offset for name, offset in positions.items()}
        if self._alone:
            self._consumer.assign(list(wanted))
        # If the assignment has changed again, the next poll says so.
        for partition in wanted.keys() & self._consumer.assignment():
            self._consumer.seek(partition, wanted[partition])
            self._consumer.resume(partition)

    def commit(self, positions: Mapping[Partition, int]) -> None:
        offsets = {
            TopicPartition(*name): OffsetAndMetadata(offset, "", -1) for name, offset in positions.items()
        }
        self._consumer.commit_async(offsets)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)


def _records(partition: Any, records: list[Any]) -> Records:
    return Records(
        topic=partition.topic,
        values=[record.value for record in records],
        partitions=np.full(len(records), partition.partition, np.int32),
        offsets=np.fromiter(map(attrgetter("offset"), records), np.int64, len(records)),
        times=np.fromiter((record.timestamp or -1 for record in records), np.int64, len(records)),
        keys=lambda: [record.key for record in records],
        headers=lambda: [record.headers for record in records],
    )

"""Implements `Consumer` on librdkafka, through confluent-kafka."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamwatch.errors import InputError, StreamwatchError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.consumer import MAX_RECORDS, Records
from streamwatch.sources.kafka.options import librdkafka_options
from streamwatch.sources.stream import Partition, ReassignedError

log = logging.getLogger(__name__)

_BAD_POSITION = KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION
_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
)
# The library skips the records that it reports these for.
_UNREADABLE = KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED


class LibrdkafkaConsumer:
    def __init__(self, settings: KafkaSettings, *, alone: bool = False) -> None:
        self.assignment: frozenset[Partition] = frozenset()
        self._reassigned = False
        self._topics = settings.topics
        options = {
            "group.id": settings.group_id,
            "session.timeout.ms": settings.session_timeout,
            "heartbeat.interval.ms": min(settings.session_timeout // 3, 3000),
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",  # Any other policy would skip lost records in silence.
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "check.crcs": True,
            "topic.metadata.refresh.interval.ms": 10_000,
            "fetch.queue.backoff.ms": 10,  # The default, a second, starves a quick reader.
            "fetch.wait.max.ms": 100,  # A fetch of partitions that are caught up holds back the others.
            "queued.min.messages": 30_000,  # The fetcher holds more, in less memory.
            "logger": logging.getLogger("kafka.librdkafka"),
        }
        self._consumer = Consumer(librdkafka_options(settings) | options)
        if not alone:
            self._consumer.subscribe(settings.topics, on_assign=self._assigned, on_revoke=self._revoked)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])  # Until `seek` says from where
        self.assignment = frozenset((one.topic, one.partition) for one in partitions)
        self._reassigned = True

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.assignment = frozenset()
        self._reassigned = True

    def poll(self, timeout: float) -> tuple[list[Records], dict[Partition, int]]:
        messages = self._consumer.consume(MAX_RECORDS, timeout)
        ends: dict[Partition, int] = {}
        if any(map(Message.error, messages)):
            messages = [message for message in messages if not self._is_notice(message, ends)]
        if self._reassigned:
            self._reassigned = False
            raise ReassignedError
        by_topic = {self._topics[0]: messages}
        if len(self._topics) > 1:
            by_topic = {topic: [] for topic in self._topics}
            for message in messages:
                by_topic[message.topic() or ""].append(message)
        return [_records(topic, some) for topic, some in by_topic.items() if some], ends

    def _is_notice(self, message: Any, ends: dict[Partition, int]) -> bool:
        error = message.error()
        if error is None:
            return False
        if error.code() == KafkaError._PARTITION_EOF:
            ends[message.topic(), message.partition()] = message.offset()
        elif error.code() in _BAD_POSITION:
            self._reassigned = True
        elif error.code() in _REFUSALS:
            raise InputError(f"Kafka refuses the consumer: {error.str()}")
        elif error.fatal() or error.code() in _UNREADABLE:
            raise StreamwatchError(f"cannot read {message.topic()}[{message.partition()}]: {error.str()}")
        else:
            log.warning("Kafka: %s", error.str())
        return True

    def seek(self, positions: Mapping[Partition, int]) -> None:
        # Not the library's `seek`: a lookup of the starting offset that is still under way would undo that.
        try:
            self._consumer.assign([TopicPartition(*name, offset) for name, offset in positions.items()])
        except KafkaException:
            self._reassigned = True

    def commit(self, positions: Mapping[Partition, int]) -> None:
        with suppress(KafkaException):
            self._consumer.commit(offsets=[TopicPartition(*name, at) for name, at in positions.items()])

    def close(self) -> None:
        self._consumer.close()


def _records(topic: str, messages: list[Any]) -> Records:
    count = len(messages)
    return Records(
        topic=topic,
        values=list(map(Message.value, messages)),
        partitions=np.fromiter(map(Message.partition, messages), np.int32, count),
        offsets=np.fromiter(map(Message.offset, messages), np.int64, count),
        times=np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, count),
        keys=lambda: list(map(Message.key, messages)),
        headers=lambda: [message.headers() for message in messages],
    )

"""Connects to a cluster and asks it about topics."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import OffsetSpec

from streamwatch.errors import InputError, StreamwatchError, UnavailableError
from streamwatch.settings.kafka import ClusterSettings, KafkaSettings
from streamwatch.sources.kafka.internals import keep_last_answers
from streamwatch.sources.kafka.options import kafka_python_options
from streamwatch.sources.stream import Extent, Partition
from streamwatch.times import Millis, to_millis

_TIMEOUT_MS = 5000
_REFUSED = {
    "OAUTHBEARER": "it refuses the token; check sasl.scope and sasl.extensions",
    "AWS_MSK_IAM": "it refuses the token; check sasl.region, and that the role may kafka-cluster:Connect",
}


class _Causes(logging.Handler):
    """This collects causes from kafka-python's log, since a client that cannot bootstrap raises a bare timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.seen += (arg for arg in record.args or () if isinstance(arg, BaseException))


def connect(client_type: Callable[..., Any], cluster: ClusterSettings, **options: Any) -> Any:
    """Connect a kafka-python client, or raise an error that names the cause."""
    keep_last_answers()
    networks = []

    def network(**config: Any) -> Any:
        networks.append(KafkaAdminClient.DEFAULT_CONFIG["kafka_client"](**config))
        # The library takes this option and does not pass it on, so a consumer would create a deleted topic anew.
        networks[-1].cluster.config["allow_auto_create_topics"] = config.get(
            "allow_auto_create_topics", False
        )
        return networks[-1]

    causes, log = _Causes(), logging.getLogger("kafka.net")
    log.addHandler(causes)
    try:
        settings = kafka_python_options(cluster) | options
        return client_type(**settings, kafka_client=network, bootstrap_timeout_ms=_TIMEOUT_MS)
    except errors.KafkaError as error:
        for one in networks:  # Else each failed attempt leaves a thread behind.
            one.close()
        raise _explained([error, *causes.seen], cluster) from error
    finally:
        log.removeHandler(causes)


def _explained(causes: list[BaseException], cluster: ClusterSettings) -> Exception:
    where = f"Kafka at {','.join(cluster.bootstrap_servers)}"
    for cause in causes:
        if isinstance(cause, StreamwatchError):  # From getting a token
            return cause
        if isinstance(cause, errors.SaslAuthenticationFailedError) and cluster.sasl:
            advice = _REFUSED.get(cluster.sasl.mechanism, "wrong sasl.username or sasl.password")
            return InputError(f"authentication to {where} failed: {advice} ({cause})")
        if isinstance(cause, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
            return InputError(f"{where} does not offer this sasl.mechanism ({cause})")
        if isinstance(cause, errors.AuthorizationError):
            return InputError(
                f"{where} refuses access; grant Describe and Read on topics and group ({cause})"
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(cause):
            return InputError(f"the certificate of {where} is not trusted; check tls.ca_file ({cause})")
    telling = next((cause for cause in causes if not isinstance(cause, errors.KafkaTimeoutError)), causes[0])
    return UnavailableError(f"{where} does not answer; check the address, tls and sasl ({telling})")


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._admin: Any = None

    def survey(self) -> dict[Partition, Extent]:
        with self._connected() as admin:
            ids = {}
            for topic in admin.describe_topics(self._settings.topics):
                error = errors.for_code(topic["error_code"])
                if error is errors.UnknownTopicOrPartitionError:
                    raise UnavailableError(f"the topic {topic['name']} does not exist")
                if error is errors.InvalidTopicError:
                    raise InputError(f"source.kafka.topics: {topic['name']!r} is no valid topic name")
                if error is not errors.NoError:
                    raise error(topic["name"])
                for partition in topic["partitions"]:
                    ids[topic["name"], partition["partition_index"]] = str(topic.get("topic_id") or "")
            # The end includes open transactions: until they finish, their partition is not complete.
            first, end = (
                self._offsets(admin, ids, spec) for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        return {name: Extent(topic_id, first[name], end[name]) for name, topic_id in ids.items()}

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        start = self._settings.start_from
        if not isinstance(start, datetime):
            return {
                name: extent.first if start == "earliest" else extent.end for name, extent in extents.items()
            }
        return self.offsets_at(extents, to_millis(start))

    def offsets_at(self, extents: Mapping[Partition, Extent], time: Millis) -> dict[Partition, int]:
        with self._connected() as admin:
            found = self._offsets(
                admin, extents, max(time, 0)
            )  # Kafka takes negative times for other requests.
        return {name: found[name] if found[name] >= 0 else extent.end for name, extent in extents.items()}

    @staticmethod
    def _offsets(admin: Any, partitions: Mapping[Partition, object], spec: int) -> dict[Partition, int]:
        found = admin.list_partition_offsets({TopicPartition(*name): spec for name in partitions})
        if len(found) < len(partitions):
            raise errors.LeaderNotAvailableError
        return {(name.topic, name.partition): answer.offset for name, answer in found.items()}

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        self._admin = self._admin or connect(KafkaAdminClient, self._settings, request_timeout_ms=_TIMEOUT_MS)
        try:
            yield self._admin
        except errors.KafkaError as error:
            self.close()
            raise _explained([error], self._settings) from error

    def close(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

"""Sends messages to a Kafka topic, as CloudEvents."""

from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError

from streamwatch.errors import StreamwatchError
from streamwatch.notify.payload import CLOUDEVENTS_JSON, cloud_event
from streamwatch.notify.sender import DeliveryError, RefusedError, Sender
from streamwatch.results import Message
from streamwatch.settings.kafka import ClusterSettings
from streamwatch.settings.receivers import TopicSettings
from streamwatch.sources.kafka.options import kafka_python_options
from streamwatch.times import SECOND, Millis

# Given a version, the producer's constructor does not wait for a broker. Without one it does, and
# leaves a thread behind each time that none answers. Kafka 4 still speaks this one.
_API_VERSION = (2, 3)


class TopicSender(Sender):
    def __init__(self, settings: TopicSettings, link_base: str, cluster: ClusterSettings) -> None:
        self._settings = settings
        self._link_base = link_base
        self._cluster = cluster
        self._producer: KafkaProducer | None = None

    def send(self, message: Message, now: Millis) -> None:
        try:
            self._producer = self._producer or self._connect()
            self._producer.send(
                self._settings.topic,
                value=cloud_event(message, self._link_base),
                key=str(message.key).encode(),  # One partition per series keeps its messages in order.
                headers=[("content-type", CLOUDEVENTS_JSON.encode())],
            ).get(self._settings.timeout / SECOND)
        except MessageSizeTooLargeError:
            raise RefusedError("the message is larger than the topic allows") from None
        except (KafkaError, StreamwatchError, OSError) as error:
            self.close()  # Else the producer might yet deliver this record, after a later one.
            raise DeliveryError(f"{type(error).__name__} on topic {self._settings.topic}") from None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close(timeout=0)

    def _connect(self) -> KafkaProducer:
        options = kafka_python_options(self._cluster)
        options |= {
            "api_version": options["api_version"] or _API_VERSION,
            "acks": "all",
            "enable_idempotence": False,  # The outbox can repeat a message anyway; its id tells.
            "max_block_ms": self._settings.timeout,
            "metrics_enabled": False,
        }
        return KafkaProducer(**options)

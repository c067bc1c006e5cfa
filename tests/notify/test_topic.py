import json
import threading

import pytest
from kafka import KafkaConsumer

from services.process import free_port, wait_for
from streamwatch.notify.sender import DeliveryError, RefusedError
from streamwatch.notify.topic import TopicSender
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.options import kafka_python_options
from tests.notify.messages import BASE, NOW, alert, receiver_settings, trigger


def test_a_series_messages_reach_the_sources_cluster_in_order(kafka):
    topic, source = kafka.topic(4), KafkaSettings(**kafka.source("events")["kafka"])
    sender = TopicSender(receiver_settings("kafka", topic=topic), BASE, source)
    sender.send(alert(), NOW)
    with pytest.raises(RefusedError, match="larger"):
        sender.send(alert(description="x" * 2_000_000), NOW)
    sender.send(trigger(), NOW)
    sender.send(alert(state="resolved"), NOW)
    sender.close()

    options = kafka_python_options(source) | {"auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000}
    with KafkaConsumer(topic, **options) as consumer:
        records = [next(consumer) for _ in range(3)]
    assert [json.loads(record.value)["id"] for record in records] == ["a1-firing", "t1", "a1-resolved"]
    assert len({record.partition for record in records}) == 1
    assert records[0].headers == [("content-type", b"application/cloudevents+json")]


def test_a_broker_that_is_down_is_worth_a_retry_and_leaves_no_thread():
    cluster = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    receiver = receiver_settings("kafka", topic="alerts", cluster=cluster, timeout="200ms")
    sender = TopicSender(receiver, BASE, receiver.cluster)
    before = set(threading.enumerate())
    for _ in range(3):
        with pytest.raises(DeliveryError, match="topic alerts") as failure:
            sender.send(alert(), NOW)
        assert failure.type is DeliveryError
    wait_for(lambda: set(threading.enumerate()) <= before, 20, threading.enumerate)

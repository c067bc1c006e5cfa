"""The consume loop of the peers on librdkafka, tuned as streamwatch tunes its own."""

import time
import uuid

from confluent_kafka import Consumer

TUNING = {"fetch.queue.backoff.ms": 10}


def timed_loop(address, topic, count, handle):
    """Print the records per second, from the assignment to the last record. `handle` takes a list of values."""
    began = []
    options = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": address, **options, **TUNING})
    consumer.subscribe([topic], on_assign=lambda *_: began.append(time.perf_counter()))
    seen = 0
    while seen < int(count):
        messages = consumer.consume(min(10_000, int(count) - seen), 1)
        handle([message.value() for message in messages])
        seen += len(messages)
    print(seen / (time.perf_counter() - began[0]))
    consumer.close()

"""The consume loop of the peers on librdkafka, tuned as streamwatch tunes its own."""

import gc
import time
import uuid

from confluent_kafka import Consumer

TUNING = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}


def tune_collector():
    gc.freeze()
    gc.set_threshold(200_000)


def timed_loop(address, topic, count, handle, *, tuned=True):
    """Print the records per second, from the assignment to the last record. `handle` takes a list of values."""
    began = []
    options = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": address, **options, **TUNING})
    consumer.subscribe([topic], on_assign=lambda *_: began.append(time.perf_counter()))
    seen, batch = 0, 4096 if tuned else 10_000
    if tuned:
        tune_collector()
    while seen < int(count):
        messages = consumer.consume(min(batch, int(count) - seen), 1)
        handle([message.value() for message in messages])
        seen += len(messages)
    print(seen / (time.perf_counter() - began[0]))
    consumer.close()

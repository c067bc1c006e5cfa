"""kafka-python's poll loop, which drops what it gets."""

import sys
import time
import uuid

from kafka import KafkaConsumer

address, topic, count = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=address,
    group_id=uuid.uuid4().hex,
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    max_poll_records=20_000,
    metrics_enabled=False,
)
seen = sum(map(len, consumer.poll(timeout_ms=30_000, max_records=1).values()))
began = time.perf_counter()
while seen < int(count):
    seen += sum(map(len, consumer.poll(timeout_ms=1000).values()))
print(seen / (time.perf_counter() - began))
consumer.close()

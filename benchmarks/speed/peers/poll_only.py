"""kafka-python's poll loop, which drops what it gets. It is tuned as streamwatch tunes its own."""

import sys
import time
import uuid

from kafka import KafkaConsumer
from reading import tune_collector

address, topic, count = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=address,
    group_id=uuid.uuid4().hex,
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    max_poll_records=4096,
    fetch_max_wait_ms=200,
    max_partition_fetch_bytes=8 << 20,
    metrics_enabled=False,
)
tune_collector()
seen = sum(map(len, consumer.poll(timeout_ms=30_000, max_records=1).values()))
began = time.perf_counter()
while seen < int(count):
    seen += sum(map(len, consumer.poll(timeout_ms=1000).values()))
print(seen / (time.perf_counter() - began))
consumer.close()

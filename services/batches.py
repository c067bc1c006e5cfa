"""Simulated answers to a fetch, with all that a partition can hold, and two readers of them to compare."""

import struct
from typing import NamedTuple

from crc32c import crc32c
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from streamwatch.sources.kafka.batches import Batches, pieces

HEADERS = ["", "a", "ab", "b", "größe"]
LOG_APPEND_TIME, CONTROL = 0x08, 0x20
# On both sides of each size at which a varint gains a byte
_SIZES = [0, 1, 5, 5, 20, 20, 50, 57, 58, 63, 64, 100, 100, 100, 300, 8180, 8191, 8192]


class Aborted(NamedTuple):
    first_offset: int
    producer_id: int


class Fetch(NamedTuple):
    start: int
    data: bytes
    aborted: list[Aborted]


def sealed(batch):
    """Give a batch its right length and checksum."""
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def batch(offset, records, codec=0, producer=-1, flags=0, last_delta=None):
    """Build a batch of (offset delta, time, key, value, headers). With a `producer`, it is of a transaction."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for record in records:
        builder.append(*record)
    built = builder.build()
    struct.pack_into(">q4xi", built, 0, offset, offset % 5)
    built[22] |= flags
    if last_delta is not None:
        struct.pack_into(">i", built, 23, last_delta)
    return sealed(built)


def marker(offset, producer, *, commit):
    return batch(offset, [(0, 1, struct.pack(">hh", 0, commit), bytes(6), [])], 0, producer, CONTROL)


def _string(random):
    size = random.choice(_SIZES)
    return random.choice([None, random.randbytes(size), b"x" * size, b"\0" * size])


def _records(random, count):
    delta, time = -1, random.choice([-1, 0, 1_767_225_600_000])
    for _ in range(count):
        delta += random.choice([1, 1, 1, 2, 70, 9000])  # Compaction leaves gaps.
        headers = [(random.choice(HEADERS), _string(random)) for _ in range(random.choice([0, 0, 1, 4]))]
        jump = random.choice([0, 1, -1, 64, -70_000, 2**40])
        yield delta, time + jump, _string(random), _string(random), headers


def _old_messages(random, offset, count):
    """Kafka's first two formats. The second wraps compressed messages in one that has their last offset."""
    magic, codec = random.choice([(0, 0), (1, 0), (1, 1), (1, 2)])
    builder = LegacyRecordBatchBuilder(magic, codec, 1 << 30)
    for number in range(count):
        builder.append(number + (0 if codec else offset), 1000 + number, _string(random), _string(random))
    built = builder.build()
    if codec:
        struct.pack_into(">q", built, 0, offset + count - 1)
    return bytes(built)


def fetch(random):
    offset = first = random.choice([0, 7, 2**40])
    batches, begun, aborted = [], {}, []
    start = None
    for _ in range(random.choice([1, 2, 6, 25])):
        producer, count = random.choice([-1, -1, 0, 1, 2**40]), random.choice([0, 1, 1, 1, 2, 5, 20])
        if producer in begun and random.random() < 0.5:
            commit, began = random.random() < 0.5, begun.pop(producer)
            aborted += [] if commit else [Aborted(began, producer)]
            batches.append(marker(offset, producer, commit=commit))
            size = 1
        elif count and random.random() < 0.03:
            batches.append(_old_messages(random, offset, count))
            size = count
        else:
            records = list(_records(random, count))
            size = (records[-1][0] if records else 0) + random.choice([1, 1, 4])
            flags, codec = random.choice([0, 0, LOG_APPEND_TIME]), random.choice([0, 0, 0, 1, 2, 3, 4])
            batches.append(batch(offset, records, codec, producer, flags, size - 1))
            begun |= {} if producer < 0 or producer in begun else {producer: offset}
        start = first + random.choice([0, random.randrange(size)]) if start is None else start
        offset += size + random.choice([0, 0, 3])
    # A transaction may end after the fetch does, and a broker may cut a last batch short.
    aborted += [Aborted(began, producer) for producer, began in begun.items() if random.random() < 0.5]
    random.shuffle(aborted)
    cut = batch(offset, _records(random, 2))
    return Fetch(start, b"".join(batches) + cut[: random.choice([0, 5, 12, 40, len(cut) - 1])], aborted)


def by_the_library(fetches):
    """Read a fetch of each partition with kafka-python, and return the rows and the positions after them."""
    rows, positions = [], {}
    for number, (start, data, aborted) in enumerate(fetches):
        reader = Fetcher.PartitionRecords(
            start,
            TopicPartition("t", number),
            MemoryRecords(data),
            isolation_level=IsolationLevel.READ_COMMITTED,
            aborted_transactions=aborted,
        )
        for record in reader.record_iterator:
            time, headers = -1 if record.timestamp is None else record.timestamp, dict(record.headers)
            rows.append((number, record.offset, time, record.key, record.value, *map(headers.get, HEADERS)))
        positions["t", number] = reader.next_fetch_offset
    return rows, positions


def by_streamwatch(fetches):
    rows, positions = [], {}
    for records, reached in pieces([Batches(("t", number), *one) for number, one in enumerate(fetches)]):
        numbers = (column.tolist() for column in (records.partitions, records.offsets, records.times))
        rows += zip(*numbers, records.keys, records.values, *map(records.header, HEADERS), strict=True)
        positions |= reached
    return rows, positions

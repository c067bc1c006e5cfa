"""Reading Kafka as a stream, on a real broker."""

from contextlib import closing
from functools import partial

import pytest
from confluent_kafka import Producer

from services.process import wait_for
from services.registry import Registry
from streamwatch.errors import UnavailableError
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.kafka.stream import KafkaStream
from streamwatch.sources.stream import ReassignedError
from streamwatch.sources.table import ERROR, OFFSET, PARTITION, RECORD_TIME
from streamwatch.times import rfc3339
from tests.records import TEN, encoded, pair

pytestmark = pytest.mark.xdist_group("kafka")


def numbered(numbers):
    return encoded(pair(id=number) for number in numbers)


def ids(rows):
    return sorted(int(row["id"]) for row in rows)


def test_records_come_with_their_positions_and_a_seek_reads_them_again(kafka, reader):
    topic, values = kafka.topic(2), [*numbered(range(3)), None]
    kafka.send(topic, [(1, value) for value in values])
    one = reader(kafka.source(topic))
    rows = [(row[PARTITION], row[OFFSET], row["id"], row.get(ERROR)) for row in one.to_end()]
    assert rows == [(1, 0, "0", None), (1, 1, "1", None), (1, 2, "2", None), (1, 3, None, "tombstone")]
    assert one.raw == [*values[:3], b""]
    one.stream.commit(one.stream.positions)
    one.stream.seek({**one.stream.positions, (topic, 1): 2})
    assert [row[OFFSET] for row in one.to_end()[4:]] == [2, 3]


def test_a_backlog_of_many_polls_is_read_once(apache_kafka, reader):
    topic = apache_kafka.topic(3)
    apache_kafka.send(topic, [(number % 3, value) for number, value in enumerate(numbered(range(15_000)))])
    assert ids(reader(apache_kafka.source(topic)).to_end()) == list(range(15_000))


def test_a_seek_drops_the_records_that_were_taken_ahead(apache_kafka):
    topic, producer = apache_kafka.topic(), Producer({"bootstrap.servers": apache_kafka.address})
    for number in range(300_000):
        producer.produce(topic, b'{"id":%d,"more":"%060d"}' % (number, 0))
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    settings = Settings(source=apache_kafka.source(topic))
    with closing(KafkaStream(settings.kafka, partial(wanted, settings), 1000, alone=True)) as stream:
        stream.seek({(topic, 0): 0})
        (first,) = stream.poll(60)
        assert 100_000 <= first.frame.height == stream.positions[topic, 0] < 300_000
        stream.seek({(topic, 0): 7})
        read = []
        while stream.positions[topic, 0] < 300_000:
            for table in stream.poll(1):
                read += map(int, table.frame["id"])
                assert table.raw(table.frame.height - 1).startswith(b'{"id":%d,' % read[-1])
    assert read == list(range(7, 300_000))


def test_each_codec(apache_kafka, reader):
    topic = apache_kafka.topic()
    for index, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = Producer({"bootstrap.servers": apache_kafka.address, "compression.type": codec})
        for value in numbered(range(100 * index, 100 * index + 100)):
            producer.produce(topic, value)
        assert producer.flush(30) == 0
        apache_kafka.send(
            topic, numbered(range(400 + 100 * index, 500 + 100 * index)), compression_type=codec
        )
    assert ids(reader(apache_kafka.source(topic)).to_end()) == list(range(800))


def test_an_aborted_transaction_is_passed_over(apache_kafka, reader):
    topic = apache_kafka.topic()
    producer = Producer({"bootstrap.servers": apache_kafka.address, "transactional.id": topic})
    producer.init_transactions(60)
    for number, value in enumerate(numbered(range(4))):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        (producer.abort_transaction if number % 2 else producer.commit_transaction)(60)
    one = reader(apache_kafka.source(topic))
    wait_for(lambda: one.stream.survey()[topic, 0].end == 8)
    assert ids(one.to_end()) == [0, 2]


def test_keys_headers_record_times_and_starting_points(apache_kafka, reader):
    topic, producer = apache_kafka.topic(), Producer({"bootstrap.servers": apache_kafka.address})
    for number in range(3):
        producer.produce(topic, b"{}", str(number), headers={"test": "t"}, timestamp=TEN + 1000 * number)
    producer.flush()
    mappings = [{"fields": {"id": "$key", "experiment": "$header.test"}}]
    rows = reader(apache_kafka.source(topic, start_from=rfc3339(TEN + 500)), mappings=mappings).to_end()
    read = [(row["$key"], row["$header.test"], row[RECORD_TIME] - TEN) for row in rows]
    assert read == [("1", "t", 1000), ("2", "t", 2000)]
    assert reader(apache_kafka.source(topic, start_from="latest")).to_end() == []


def test_a_second_member_takes_a_share(apache_kafka, reader):
    source = apache_kafka.source(apache_kafka.topic(2))
    members = [reader(source), reader(source)]
    wait_for(lambda: [one.poll() or len(one.stream.positions) for one in members] == [1, 1], interval=0)
    assert members[0].stream.positions.keys() != members[1].stream.positions.keys()


def test_a_position_that_is_gone_is_not_skipped_in_silence(apache_kafka, reader):
    topic = apache_kafka.topic()
    one = reader(apache_kafka.source(topic))
    one.to_end()
    one.stream.seek({(topic, 0): 99})
    with pytest.raises(ReassignedError):
        wait_for(lambda: one.stream.poll(0.2), 30)


def test_records_from_a_registry_and_its_outage(apache_kafka, reader):
    topic, producer = apache_kafka.topic(), Producer({"bootstrap.servers": apache_kafka.address})
    with Registry() as registry:
        kinds = [(kind, framing) for kind in ("avro", "protobuf", "json") for framing in ("id", "header")]
        for number, (kind, framing) in enumerate(kinds):
            for value, headers in registry.records(kind, kind, [pair(id=str(number))], framing):
                producer.produce(topic, value, headers=headers)
        producer.flush()
        registry.failure = 503
        one = reader(apache_kafka.source(topic, registry={"url": registry.url}))
        with pytest.raises(UnavailableError, match="registry"):
            one.to_end()
        registry.failure = None
        read = [(int(row["id"]), row["score_b"], row.get(ERROR)) for row in one.to_end()]
    assert read == [(number, 0.5, None) for number in range(6)]

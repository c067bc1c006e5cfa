"""What streamwatch relies on in kafka-python beyond its public interface, on a real broker."""

import contextlib
import time

import pytest

from services.process import wait_for
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources import shared_memory
from streamwatch.sources.kafka import internals
from streamwatch.sources.kafka.batches import DamagedError
from streamwatch.sources.kafka.consumer import Consumer
from streamwatch.sources.stream import ReassignedError

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture
def consumer_of():
    with contextlib.ExitStack() as stack:
        yield lambda source, **options: stack.enter_context(
            contextlib.closing(Consumer(KafkaSettings(**source["kafka"]), **options))
        )


def share(consumer, timeout):
    with contextlib.suppress(ReassignedError):
        consumer.poll(timeout)
    return len(consumer.assignment)


def next_values(consumer):
    return list(wait_for(lambda: consumer.poll(0.2), interval=0).records.values)


def test_a_poll_gives_whole_fetches_where_they_were_received_and_the_next_goes_on_after_them(
    apache_kafka, consumer_of, monkeypatch
):
    buffers, copied, write = [], [], internals._Response.write
    monkeypatch.setattr(
        shared_memory,
        "allocate",
        lambda size: buffers.append(shared_memory.private_memory(size)) or buffers[-1],
    )
    monkeypatch.setattr(internals._Response, "write", lambda *given: copied.append(given[1]) or write(*given))
    topic, values = apache_kafka.topic(), [b"%1000d" % number for number in range(2000)]
    apache_kafka.send(topic, values)
    consumer = consumer_of(apache_kafka.source(topic), alone=True)
    consumer.seek({(topic, 0): 3})
    read = wait_for(lambda: consumer.poll(0.2), interval=0).records.values
    assert list(read) == values[3:]
    assert read.data.obj is max(buffers, key=len).obj
    assert sum(map(len, copied)) < len(read.data) / 10
    apache_kafka.send(topic, [b"later"])
    assert next_values(consumer) == [b"later"]


def test_fetches_grow_with_the_size_of_the_records(apache_kafka, consumer_of):
    topic = apache_kafka.topic()
    apache_kafka.send(topic, [b"x" * 10_000] * 3000)
    consumer = consumer_of(apache_kafka.source(topic), alone=True)
    consumer.seek({(topic, 0): 0})
    megabytes = [sum(map(len, next_values(consumer))) / 2**20 for _ in range(3)]
    assert megabytes[0] <= 4
    assert 10 < megabytes[2] <= 12  # The second was sent ahead, before any record was seen.


def test_an_answer_that_comes_just_after_a_look_is_taken_before_the_next_fetch(
    apache_kafka, consumer_of, monkeypatch
):
    topic, asked = apache_kafka.topic(2), []
    consumer = consumer_of(apache_kafka.source(topic), alone=True)
    fetcher = consumer._consumer._fetcher
    look, fetchable = fetcher.fetched_records, fetcher._fetchable_partitions
    apache_kafka.send(topic, [b"first"])
    consumer.seek({(topic, 0): 0, (topic, 1): 0})
    wait_for(fetcher.send_fetches)
    wait_for(lambda: len(fetcher._completed_fetches) == 2)
    too_early = iter([({}, False)])
    monkeypatch.setattr(
        fetcher, "fetched_records", lambda *given, **more: next(too_early, None) or look(*given, **more)
    )
    monkeypatch.setattr(fetcher, "_fetchable_partitions", lambda: asked.append(fetchable()) or asked[-1])
    assert next_values(consumer) == [b"first"]
    assert {len(partitions) for partitions in asked} == {2}


def test_a_fetch_that_is_damaged_on_its_way_is_named_and_then_read_again(
    apache_kafka, consumer_of, monkeypatch
):
    topic, read = apache_kafka.topic(), internals._Response.read
    apache_kafka.send(topic, [b"sound"])
    consumer = consumer_of(apache_kafka.source(topic), alone=True)
    consumer.seek({(topic, 0): 0})
    with monkeypatch.context() as patch, pytest.raises(DamagedError, match="fails its checksum"):
        patch.setattr(
            internals._Response, "read", lambda *given: bytes(read(*given)).replace(b"sound", b"wound")
        )
        next_values(consumer)
    consumer.seek({(topic, 0): 0})
    assert next_values(consumer) == [b"sound"]


def test_members_settle_though_each_join_ends_between_two_polls(apache_kafka, consumer_of):
    source = apache_kafka.source(apache_kafka.topic(2))
    members = [consumer_of(source), consumer_of(source)]
    wait_for(lambda: [time.sleep(0.1) or share(one, 0.001) for one in members] == [1, 1], 30, interval=0)


def test_a_new_partition_is_assigned_though_polls_end_in_the_middle_of_the_join(apache_kafka, consumer_of):
    topic = apache_kafka.topic()
    consumer = consumer_of(apache_kafka.source(topic))
    wait_for(lambda: share(consumer, 0.2), interval=0)
    with apache_kafka.admin() as admin:
        admin.create_partitions({topic: 2})
    wait_for(lambda: share(consumer, 0.001) == 2, 45, interval=0.02)
    assert consumer.assignment == {(topic, 0), (topic, 1)}

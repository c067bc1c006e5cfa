"""The reader of record batches, held against kafka-python's own."""

from random import Random

import pytest

from benchmarks import fuzz_kafka
from services.batches import CONTROL, Aborted, Fetch, batch, by_streamwatch, by_the_library, fetch, marker
from streamwatch.sources.kafka import batches
from streamwatch.sources.kafka.batches import Batches, DamagedError, pieces


def values(*some):
    return [(delta, 1, None, value, []) for delta, value in enumerate(some)]


@pytest.mark.parametrize("piece_bytes", [batches.PIECE_BYTES, 3000])
def test_generated_fetches_read_as_the_library_reads_them(monkeypatch, piece_bytes):
    monkeypatch.setattr(batches, "PIECE_BYTES", piece_bytes)
    for seed in range(200):
        random = Random(seed + piece_bytes)
        fetches = [fetch(random) for _ in range(random.choice([1, 3]))]
        assert by_streamwatch(fetches) == by_the_library(fetches), seed


def test_so_do_fetches_that_lie_in_one_response_in_another_order():
    for seed in range(60):
        fetches = [fetch(Random(seed * 3 + number)) for number in range(3)]
        response = b"".join(b"head" + one.data for one in reversed(fetches))
        views = [memoryview(response)[response.index(one.data) :][: len(one.data)] for one in fetches]
        within = [one._replace(data=view) for one, view in zip(fetches, views, strict=True)]
        assert by_streamwatch(within) == by_the_library(fetches), seed


def test_the_positions_after_each_piece_part_what_was_read_from_what_was_not(monkeypatch):
    monkeypatch.setattr(batches, "PIECE_BYTES", 3000)
    for seed in range(40):
        fetches = [fetch(Random(seed * 3 + number)) for number in range(3)]
        everything = [row[:2] for row in by_the_library(fetches)[0]]
        read, positions = [], {("t", number): one.start for number, one in enumerate(fetches)}
        for records, reached in pieces([Batches(("t", number), *one) for number, one in enumerate(fetches)]):
            read += zip(records.partitions, records.offsets, strict=True)
            positions |= reached
            assert read == [(number, at) for number, at in everything if at < positions["t", number]]


def test_a_record_of_megabytes_among_small_ones():
    fetches = [Fetch(0, batch(0, values(b"a", b"b" * 3_000_000, b"c")), [])]
    assert by_streamwatch(fetches) == by_the_library(fetches)


def test_a_marker_that_compaction_has_emptied():
    """kafka-python's own reader fails on it."""
    data = batch(0, [], 0, 7, CONTROL) + batch(1, values(b"no"), 0, 7) + marker(2, 7, commit=False)
    rows, positions = by_streamwatch([Fetch(0, data + batch(3, values(b"yes"), 0, 7), [Aborted(1, 7)])])
    assert ([row[4] for row in rows], positions) == ([b"yes"], {("t", 0): 4})


def test_a_flipped_bit_is_named_with_its_place():
    data = batch(0, values(b"a")) + batch(1, values(b"score")).replace(b"score", b"scorE")
    with pytest.raises(DamagedError, match=r"offset 1 of t\[0\] fails its checksum"):
        by_streamwatch([Fetch(0, data, [])])


def test_damage_gives_only_clear_errors(monkeypatch):
    monkeypatch.setattr(fuzz_kafka, "SLOWEST_SECONDS", float("inf"))
    outcomes = {fuzz_kafka.outcome(fuzz_kafka.damaged(Random(seed))) for seed in range(500)}
    assert {"refused: a batch has malformed records", "refused: a batch cannot be decompressed"} < outcomes

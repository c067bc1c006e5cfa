import gc
import os
import pickle

import polars as pl
import pytest

from streamwatch.sources import shared_memory
from streamwatch.sources.kafka.arrow import put_together, taken_apart

SIZE = 2 << 20


@pytest.fixture
def file():
    with shared_memory.new_file() as opened:
        yield opened


def test_memory_is_private_once_all_slots_are_taken(file):
    memory = shared_memory.SharedMemory(file.fileno())
    blocks = [memory.allocate(SIZE) for _ in range(30)]
    places = [memory.place_of(block) for block in blocks]
    assert len(set(places[:24])) == 24 and None not in places[:24] and places[24:] == [None] * 6


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="Only Linux takes it back.")
def test_the_memory_of_idle_slots_goes_back_to_the_system(file, monkeypatch):
    monkeypatch.setattr(shared_memory, "_IDLE_SECONDS", -1)
    memory = shared_memory.SharedMemory(file.fileno())
    kept, dropped = memory.allocate(SIZE), memory.allocate(SIZE)
    kept[:] = dropped[:] = b"x" * SIZE
    del dropped
    memory.allocate(4)
    assert os.fstat(file.fileno()).st_blocks * 512 == SIZE
    assert kept == b"x" * SIZE


@pytest.mark.parametrize("rows", [slice(None), slice(3, 90), slice(0)])
def test_a_frame_that_is_taken_apart_outlives_its_original_and_comes_together_as_it_was(rows):
    def frame():
        texts = [None if n % 7 == 0 else "é" * n for n in range(100)]
        numbers = {"x": [None, 0.5] * 50, "n": pl.Series(range(100), dtype=pl.Int32), "at": range(100)}
        return pl.DataFrame({"text": texts, "none": pl.Series([None] * 100, dtype=pl.String), **numbers})[
            rows
        ]

    columns = taken_apart(frame())
    gc.collect()
    expected = frame()
    arrived = put_together(pickle.loads(pickle.dumps(columns, pickle.HIGHEST_PROTOCOL)))
    assert arrived.schema == expected.schema and arrived.equals(expected)

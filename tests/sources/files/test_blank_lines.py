import gzip
import tracemalloc

import pytest

ROWS = {"csv": ("id,score_a\n", "x,1\n"), "json": ("", '{"id": "x", "score_a": 1}\n')}


@pytest.mark.parametrize("blank", ["\n", " \r\n"])
@pytest.mark.parametrize("kind", ROWS)
def test_a_flood_of_blank_lines_takes_little_memory_and_is_counted(read, kind, blank):
    (header, row), count = ROWS[kind], 5_000_000
    flood = blank * count
    content = gzip.compress((flood + header + row + flood + row + flood).encode(), 1)
    tracemalloc.start()
    try:
        rows = read(content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    first = count + bool(header) + 1
    assert (rows["id"], rows["line"]) == (["x", "x"], [first, first + count + 1])
    assert peak < 130 << 20  # A few copies of one block of bytes, and nothing for each of its lines

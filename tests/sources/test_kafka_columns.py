"""Columns that are built from spans of a fetch's bytes."""

from random import Random

import numpy as np
import polars as pl
import pytest

from streamwatch.sources.kafka.columns import texts
from streamwatch.sources.spans import Spans


def spans_of(values):
    """Each value follows a byte that is no text, and that must not be taken for a part of it."""
    data, starts = bytearray(), []
    for value in values:
        data += b"\xff"
        starts.append(len(data))
        data += value or b""
    sizes = [-1 if value is None else len(value) for value in values]
    return Spans(bytes(data), np.array(starts, np.int64), np.array(sizes, np.int64))


@pytest.mark.parametrize("letters", ["ab\0", "abİ😀"])
@pytest.mark.parametrize("longest", [0, 3, 12, 40])
def test_text_of_every_length_equals_what_polars_makes_of_it(letters, longest):
    random = Random(longest)
    values = [None, *("".join(random.choices(letters, k=random.randint(0, longest))) for _ in range(500))]
    column = texts(spans_of([value if value is None else value.encode() for value in values]))
    assert column.to_list() == values
    # Polars compares the views themselves where it can, so their spare bytes and prefixes matter too.
    assert column.eq_missing(pl.Series(values, dtype=pl.String)).all()


@pytest.mark.parametrize("value", [b"\xc3", b"a" * 11 + b"\xc3", b"a" * 30 + b"\x80"])
def test_bytes_that_are_not_utf_8_are_refused(value):
    with pytest.raises(pl.exceptions.ComputeError):
        texts(spans_of([b"sound", value]))

import numpy as np
import polars as pl
import pytest

from streamwatch.events.batch import Events
from streamwatch.events.hashing import hash_text
from streamwatch.summary import DamagedSummaryError, Summary, decode, encode, encoding, summarize
from streamwatch.summary.encoding import decode_all, encode_all
from tests.summaries import of_uplift
from tests.summary.simulated import mixed


@pytest.fixture(scope="module")
def stored():
    return encode(summarize(mixed(np.random.default_rng(0), 3)))


def same_rows(one, other):
    """Compare bit for bit, in any order."""
    return one.schema == other.schema and sorted(map(repr, one.rows())) == sorted(map(repr, other.rows()))


@pytest.mark.parametrize("compress", [False, True])
def test_summaries_come_back_bit_for_bit_however_they_are_batched(compress):
    random = np.random.default_rng(1)
    summaries = [summarize(mixed(random, n), reservoir=50) for n in (1, 400, 3, 30)] + [Summary()]
    encoded = encode_all(summaries, compress=compress)
    for decoded in (decode_all(encoded), [decode(*one) for one in encoded]):
        for one, back in zip(summaries, decoded, strict=True):
            assert encode(back)[0] == encode(one)[0] and back.reservoir == one.reservoir
            assert back.rows.keys() == one.rows.keys()
            assert all(same_rows(rows, back.rows[kind]) for kind, rows in one.rows.items())


ODD_ROWS = {
    "extremes": {
        "time": [None, -(2**63), 2**63 - 1],
        "key": pl.Series([0, 2**63, 2**64 - 1], dtype=pl.UInt64),
        "score_a": [-0.0, 5e-324, 1.7e308],
        "score_b": [None, float("nan"), -float("inf")],
        "treatment": [True, None, False],
    },
    "text": {
        "key": pl.Series([1, 2, 3, 4], dtype=pl.UInt64),
        "id": ["", None, "a\0\0", "\0é😀"],
        "segment.empty": [""] * 4,
        "segment.null": pl.Series([None] * 4, dtype=pl.String),
        "segment.uneven": ["a", "b", "c" * 200, "d"],
    },
    "one empty string": {"id": [""]},
    "no number": {"uplift_score": pl.Series([None], dtype=pl.Float64)},
    "another type": {"time": [2, 1], "nothing": [None, None]},
    "no rows": {"time": pl.Series([], dtype=pl.Int64)},
}


@pytest.mark.parametrize("compress", [False, True])
def test_odd_rows_come_back_as_they_were(compress):
    frames = [part for rows in map(pl.DataFrame, ODD_ROWS.values()) for part in (rows, rows[:1], rows[::-1])]
    encoded = encode_all([Summary(reservoir=9, rows={"pairs": rows}) for rows in frames], compress=compress)
    for decoded in (decode_all(encoded), [decode(*one) for one in encoded]):
        for rows, back in zip(frames, decoded, strict=True):
            assert same_rows(rows, back.rows["pairs"])


def test_a_kept_pair_takes_few_bytes():
    random, n = np.random.default_rng(2), 1000
    rows = pl.DataFrame(
        {
            "time": random.integers(0, 3_600_000, n),
            "id": random.integers(10**11, 10**12, n).astype(str),
            "score_a": random.random(n).round(6),
            "score_b": random.random(n).round(6),
        }
    ).with_columns(series=pl.lit(7, pl.Int64), key=hash_text(pl.col("id")))
    summary = summarize(Events(pairs=rows))
    plain, tight = (sum(map(len, encode_all([summary], compress=each)[0])) / n for each in (False, True))
    # The information in a row is 11.6 bytes, and its difference is in the histogram besides.
    assert plain < 43 and tight < 16


def damaged(content):
    for at in range(len(content)):
        yield content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        yield content[: max(at, 1)]


def test_any_flipped_bit_or_cut_is_refused(stored):
    body, sample = stored
    for arguments in [
        (b"",),
        *((each,) for each in damaged(body)),
        *((body, each) for each in damaged(sample)),
    ]:
        with pytest.raises(DamagedSummaryError, match="damaged"):
            decode(*arguments)


def test_a_sample_is_no_body(stored):
    with pytest.raises(DamagedSummaryError, match="damaged"):
        decode(stored[1])


def test_another_format_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "VERSION", 200)
        body, _ = encode(Summary())
    with pytest.raises(DamagedSummaryError, match="format 200"):
        decode(body)


@pytest.mark.parametrize("outcome", [0.5, -1, 255, 256, 2**32, 1e308])
def test_narrowing_loses_nothing(outcome):
    summary = of_uplift([1, 2], [True, False], [outcome, 1])
    np.testing.assert_array_equal(
        decode(*encode(summary)).uplift.histogram.sums, summary.uplift.histogram.sums
    )

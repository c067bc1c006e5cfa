"""The array routines under parsing, de-duplication and folding, each against Polars or NumPy's own."""

import numpy as np
import polars as pl
import pytest

from streamwatch.events.duplicates import PrintSet, Sieve
from streamwatch.events.grouping import CACHED_ROWS, Groups, factorize, matching, slices
from streamwatch.events.lanes import SETTLED_ROWS, LaneTimes

ROWS = 2 * CACHED_ROWS + 7


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hashes(rng, distinct, size=ROWS):
    return rng.choice(rng.integers(0, 2**64, distinct, np.uint64), size)


@pytest.mark.parametrize(("distinct", "size"), [(1, 0), (1, 1), (3, ROWS), (5000, ROWS), (10 * ROWS, ROWS)])
def test_factorize_numbers_each_value_once(rng, distinct, size):
    values = hashes(rng, distinct, size)
    unique, firsts = np.unique(values, return_index=True)
    rows, codes = factorize(values, first=False)
    assert len(rows) == len(unique)
    assert (values[rows][codes] == values).all()
    assert sorted(factorize(values)[0]) == sorted(firsts)


@pytest.mark.parametrize(
    ("distinct", "left", "right"), [(2, 0, 5), (2, 5, 0), (2, 40, 30), (ROWS, ROWS, ROWS)]
)
def test_matching_is_an_inner_join(rng, distinct, left, right):
    sides = np.split(hashes(rng, distinct, left + right), [left])
    first, second = (pl.DataFrame({"value": side}).with_row_index() for side in sides)
    joined = first.join(second, on="value").drop("value")
    assert sorted(zip(*matching(*sides), strict=True)) == sorted(joined.rows())


@pytest.mark.parametrize("distinct", [1, 64, 700])
def test_runs_hold_each_group_once_and_in_order(rng, distinct):
    owners, numbers = hashes(rng, distinct).view(np.int64), rng.integers(-2, 2, ROWS)
    numbers[: ROWS // 2] = 0  # With one owner, that group is longer than a run.
    found = [
        run.rows[part].tolist() for run in Groups.by(owners, numbers).runs() for part in slices(run.edges)
    ]
    rows = pl.DataFrame({"owner": owners, "number": numbers}).with_row_index()
    assert found == rows.group_by("owner", "number").agg("index").sort("owner", "number")["index"].to_list()


@pytest.mark.parametrize("size", [1, 300, ROWS])
def test_a_set_of_prints_is_exact(rng, size):
    values = hashes(rng, 3 * ROWS, 2 * ROWS)
    own, others = values[:size], values[size - 1 :]
    distinct, counts = np.unique(own, return_counts=True)
    assert PrintSet(own).find(others).tolist() == np.flatnonzero(np.isin(others, own)).tolist()
    assert set(PrintSet(own).repeats()) == set(distinct[counts > 1])


def test_the_fullest_sieve_passes_all_its_own_prints_and_few_others(rng):
    own, others = (rng.integers(2**64, size=size, dtype=np.uint64) for size in (2**16 - 1, 10**6))
    sieve = Sieve(own)
    assert len(sieve.passes(own)) == len(own)
    assert len(sieve.passes(others)) < 0.005 * len(others)


@pytest.mark.parametrize("size", [1, 11, 31, 9000])
def test_lanes_are_measured_on_their_good_rows(rng, size):
    rows = pl.DataFrame({"lane": rng.integers(0, 3, size, np.uint32), "time": rng.integers(0, 10**6, size)})
    number, time = pl.int_range(pl.len()), pl.col("time")
    rows = rows.with_columns(time=pl.when(number % 7 < 6).then(time), good=number % 5 < 4)
    times, counts = LaneTimes(*rows), rows["good"] & rows["time"].is_not_null()
    settled = time.tail(SETTLED_ROWS).quantile(0.1, "lower")
    reached = rows.filter(counts).group_by("lane").agg(time.max(), settled=settled, rows=pl.len())
    assert list(times.reached()) == sorted(reached.rows())
    lags = rows.filter(counts).select(time.cum_max().over("lane") - time)
    assert times.lags().filter(counts).to_list() == lags["time"].to_list()

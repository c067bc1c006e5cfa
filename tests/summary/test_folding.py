import numpy as np
import polars as pl
import pytest

from streamwatch.errors import InputError
from streamwatch.events.batch import Events
from streamwatch.summary import encode, fold, summarize
from tests.summaries import of_pairs, of_uplift
from tests.summary.comparison import mismatches
from tests.summary.simulated import KINDS, mixed, rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_each_group_is_the_summary_of_its_own_rows(rng):
    events = mixed(rng, 3000, sparse=True)
    frames = {kind: getattr(events, kind) for kind in KINDS}
    frames = {
        kind: frame.with_columns(
            series=rng.integers(1, 4, len(frame)), time=rng.integers(-100, 200, len(frame))
        )
        for kind, frame in frames.items()
    }
    folded = list(fold(Events(**frames), 100, 50))
    assert [part[:2] for part in folded] == [
        (series, start) for series in (1, 2, 3) for start in (-100, 0, 100)
    ]
    for series, start, summary in folded:
        inside = (pl.col("series") == series) & pl.col("time").is_between(start, start + 99)
        own = Events(**{kind: frame.filter(inside) for kind, frame in frames.items()})
        assert not list(mismatches(summary, summarize(own, reservoir=50)))


def test_the_sample_is_the_rows_with_the_smallest_keys(rng):
    events = mixed(rng, 500, sparse=True)
    sample = summarize(events, reservoir=50).sample
    for kind in ("pairs", "counts", "uplift"):
        assert getattr(sample, kind).equals(getattr(events, kind).sort("key").head(50))


def test_a_sample_holds_no_text_of_other_groups(rng):
    pairs = mixed(rng, 20_000).pairs.with_columns(id=pl.format("an id too long to be inlined {}", "time"))
    _, _, first = next(fold(Events(pairs=pairs), 10))
    assert len(encode(first)[1]) < 3000


def test_a_record_of_two_kinds_is_one_event(rng):
    events = mixed(rng, 10)
    uplift = events.uplift.with_columns(repeat=pl.Series([True] * 4 + [False, None] * 3))
    assert summarize(Events(pairs=events.pairs, uplift=uplift)).n == 16


def test_tallies_alone_give_a_summary_without_events(rng):
    tallies = rows(rng, 4, tally=["matched", "unmatched_b", "not_finite", "not_finite"], count=[3, 1, 2, 5])
    [(_, _, summary)] = fold(Events(tallies=tallies), 100)
    assert (summary.n, summary.match_rate, summary.rejected) == (0, 0.75, {"not_finite": 7})


def test_events_without_a_time_have_no_interval(rng):
    events = Events(pairs=mixed(rng, 3).pairs.with_columns(time=pl.lit(None, pl.Int64)))
    assert summarize(events).n == 3
    with pytest.raises(InputError, match="timestamp"):
        list(fold(events, 100))


def test_arrays_give_what_frames_give(rng):
    events = mixed(rng, 500)
    pairs = of_pairs(events.pairs["score_a"], events.pairs["score_b"])
    uplift = of_uplift(*events.uplift.select("uplift_score", "treatment", "outcome"))
    assert not list(mismatches(pairs, summarize(Events(pairs=events.pairs), reservoir=0)))
    assert not list(mismatches(uplift, summarize(Events(uplift=events.uplift), reservoir=0)))


@pytest.mark.parametrize("labels", [np.arange(0, 64_000, 64), [f"user {i}" for i in range(1000)]])
def test_unit_labels_spread_over_the_buckets(labels):
    sizes = of_pairs(np.zeros(1000), np.ones(1000), labels).pairs.units.histogram.sums
    assert sizes.min() > 0
    assert sizes.max() < 35  # of 15.6 expected, 5 standard deviations up


def test_moments_keep_their_precision_far_from_zero(rng):
    d = 1e9 + rng.normal(size=200_000)
    moments = of_pairs(np.zeros(len(d)), d).pairs.d
    assert moments.mean == pytest.approx(d.mean(), rel=1e-14)
    assert moments.variance == pytest.approx(d.var(ddof=1), rel=1e-7)  # sums of squares would keep no digit

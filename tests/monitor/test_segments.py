"""Simulated countries, folded as the engine folds them, through one monitor."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats

from streamwatch.analysis.assembly import analyze_summary
from streamwatch.analysis.options import Options
from streamwatch.events.batch import Events
from streamwatch.monitor import Monitor
from streamwatch.settings.root import Settings
from streamwatch.summary import decode, encode, merge, summarize
from streamwatch.summary.breakdown import MOST_VALUES
from tests.monitor.driver import KEY, Driver

SETTINGS = Settings.model_validate(
    {"segments": ["country", "request"], "evaluate_every": "1h", "window": "1h"}
)
SHARES = {"us": 0.5, "de": 0.25, "fr": 0.2, "nz": 0.05}


def frame(rng, n=1000, shares=SHARES, shift=0.0, **lifts):
    country = rng.choice(list(shares), n, p=list(shares.values()))
    lift = pl.Series(country).replace_strict({"fr": -0.06} | lifts, default=0.02).to_numpy()
    a, keys = rng.normal(0.5, 0.02, n), rng.integers(0, 2**63, n).astype(np.uint64)
    b = a + rng.normal(lift + shift, 0.05)
    columns = {"series": 1, "time": 0, "key": keys, "score_a": a, "score_b": b, "segment.country": country}
    return pl.DataFrame(columns).with_columns(pl.col("key").cast(pl.String).alias("segment.request"))


def folded(rows, reservoir=0):
    return summarize(Events(pairs=rows), reservoir=reservoir)


def traffic(rng, **options):
    return folded(frame(rng, **options))


@cache
def _two_days():
    series = Driver(settings=SETTINGS)
    assert series.run(48, traffic) == []
    return series.monitor.encode(), series.end


@pytest.fixture
def series():
    series = Driver(settings=SETTINGS, seed=1, restarts=True)
    state, series.end = _two_days()
    series.monitor = Monitor(KEY, SETTINGS, state)
    return series


def test_a_small_segment_alerts_alone_holds_the_gate_and_retrains_after_a_day(series):
    assert series.run(6, traffic, nz=-0.03) == ["SegmentDecay firing"]
    alert = series.alert("SegmentDecay")
    assert [one.value for one in alert.where.segments] == ["nz"]
    assert "country = nz" in alert.summary
    assert alert.current.low < -0.03 < alert.current.high
    assert (series.last.alerts, series.gate.verdict) == (["SegmentDecay"], "inconclusive")
    assert "SegmentDecay is firing" in series.gate.reason
    country, request = series.monitor.segments(series.window[-1])
    assert (country.segments[0].value, country.segments[0].state) == ("nz", "decayed")
    assert (request.segments, request.left_out) == ([], 1000)
    assert series.run(24, traffic, nz=-0.03) == ["retrain"]
    assert series.run(12, traffic) == ["SegmentDecay resolved"]


def test_an_absent_segment_has_not_recovered(series):
    series.run(6, traffic, nz=-0.03)
    assert series.run(12, traffic, shares={"us": 0.55, "de": 0.25, "fr": 0.2}) == []
    assert series.firing == {"SegmentDecay"}


def test_a_second_segment_is_announced(series):
    series.run(6, traffic, nz=-0.03)
    assert series.run(12, traffic, nz=-0.03, de=-0.015) == ["SegmentDecay resolved", "SegmentDecay firing"]
    assert {one.value for one in series.monitor.firing[0].where.segments} == {"nz", "de"}


def test_a_rise_of_the_others_is_no_decay(series):
    assert "SegmentDecay firing" not in series.run(12, traffic, us=0.08, de=0.08)


def test_a_fall_of_the_whole_names_its_segment(series):
    series.run(6, traffic, de=-0.15)
    alert = series.alert("MeanDecay")
    assert (alert.where.scope, [one.value for one in alert.where.segments]) == ("concentrated", ["de"])
    assert "concentrated in country = de" in alert.summary


def test_a_fall_everywhere_blames_no_segment(series):
    assert "retrain" in series.run(30, traffic, shift=-0.06)
    assert series.alert("MeanDecay").where.scope == "everywhere"
    assert "SegmentDecay" not in series.firing


def test_a_fall_everywhere_names_a_segment_that_fell_much_further(series):
    series.run(6, traffic, shift=-0.06, nz=-0.2)
    assert "over the segments. It is deepest in country = nz" in series.alert("MeanDecay").summary


def test_a_changed_mix_does_not_retrain_until_a_decay_comes_on_top(series):
    shares = {"us": 0.1, "de": 0.05, "fr": 0.8, "nz": 0.05}
    series.run(30, traffic, shares=shares)
    assert series.alert("MeanDecay").where.scope == "mix"
    assert not series.triggers
    assert "retrain" in series.run(4, traffic, shares=shares, shift=-0.04)


def test_a_wild_value_sets_no_baseline():
    series = Driver(settings=SETTINGS)
    for hour in range(48):
        rows = frame(series.rng)
        if hour % 6 == 3:
            rows[rows["segment.country"].index_of("nz"), "score_b"] = -999.0
        series.feed(folded(rows))
    [nz] = (one for one in series.monitor.segments(series.window[-1])[0].segments if one.value == "nz")
    assert (nz.state, nz.baseline.value) == ("watched", pytest.approx(0.02, abs=0.005))


def clicks(rng, n=400, nz=0.02):
    rows = frame(rng, n).drop("score_a", "score_b")
    rate = 0.2 + np.where(rows["segment.country"] == "nz", nz, 0.02)
    rows = rows.with_columns(
        clicks_a=rng.binomial(100, 0.2, n),
        impressions_a=100,
        clicks_b=rng.binomial(100, rate),
        impressions_b=100,
    )
    return summarize(Events(counts=rows.drop("segment.request")), reservoir=0)


def test_a_segment_of_count_events_alerts():
    series = Driver(settings=SETTINGS)
    assert series.run(30, clicks) == []
    assert series.run(8, clicks, nz=-0.05) == ["SegmentDecay firing"]
    [nz] = series.alert("SegmentDecay").where.segments
    assert (nz.value, nz.after) == ("nz", pytest.approx(-0.05, abs=0.025))


def repeated(rng, n=500, **lifts):
    """Each unit sends ten copies of its event."""
    return pl.concat([frame(rng, n, **lifts).drop("segment.request").with_columns(unit="key")] * 10)


def test_repeated_units_raise_no_alert_and_hide_no_fall():
    series = Driver(settings=SETTINGS)
    assert series.feed(*(folded(repeated(series.rng)) for _ in range(60))) == []
    assert series.feed(*(folded(repeated(series.rng, nz=-0.05)) for _ in range(8))) == ["SegmentDecay firing"]
    assert series.alert("SegmentDecay").where.segments[0].value == "nz"


def test_copies_of_one_units_events_narrow_no_interval():
    rows = repeated(np.random.default_rng(0), 4000)
    segments = analyze_summary(KEY, folded(rows, 500), SETTINGS, Options(parts=("segments",))).segments
    ratios = []
    for one in segments:
        own = rows.filter(pl.col("segment.country") == one.value).unique("unit")
        low, high = stats.ttest_rel(own["score_b"], own["score_a"]).confidence_interval()
        ratios.append((one.figures.mean.high - one.figures.mean.low) / (high - low))
    # 16 buckets give each error to about a fifth; ignoring the units gives a third of the width.
    assert 0.8 < np.mean(ratios) < 1.5


@pytest.mark.parametrize("size", [600, 5000, 30_000])
def test_common_values_among_too_many_are_exact_however_the_events_were_batched(size):
    rows = frame(np.random.default_rng(0), 30_000).drop("segment.request")
    country, rare = pl.col("segment.country"), (pl.col("key") % 3000).cast(pl.String)
    rows = rows.with_columns(pl.when(country == "us").then(rare).otherwise(country).alias("segment.country"))
    found = merge(map(folded, rows.iter_slices(size))).pairs.segments["country"]
    sizes, expected = (
        dict(zip(found.values, found.sizes, strict=True)),
        rows["segment.country"].value_counts(),
    )
    assert all(sizes[value] == n for value, n in expected.rows() if value in SHARES)
    assert len(sizes) <= MOST_VALUES
    assert sum(sizes.values()) + found.left_out == rows.height


def test_breakdowns_merge_to_the_moments_of_all_rows_and_ids_are_only_counted():
    rows = frame(np.random.default_rng(0), 3 * (MOST_VALUES + 1))
    first, second, third = rows.iter_slices(MOST_VALUES + 1)
    parts = [first, second, third.drop("segment.country")]
    found = merge(decode(*encode(folded(part))) for part in parts).pairs.segments
    d = pl.col("score_b") - pl.col("score_a")
    expected = (
        pl.concat(parts, how="diagonal").group_by("segment.country").agg(n=pl.len(), m=d.mean(), v=d.var())
    )
    values, n, mean, variance = expected.sort("segment.country", nulls_last=True)
    cells = found["country"].cells
    assert (found["country"].values, cells.n.tolist()) == (values.to_list(), n.to_list())
    np.testing.assert_allclose([cells.mean, cells.squares / (cells.n - 1)], [mean, variance])
    assert (found["request"].values, found["request"].left_out) == ([], rows.height)


def test_a_stored_report_names_a_loser_that_its_sample_cannot():
    shares = {f"c{n}": 0.999 / 30 for n in range(30)} | {"nz": 0.001}
    rows = frame(np.random.default_rng(0), 60_000, shares, nz=-0.05)
    analysis = analyze_summary(KEY, folded(rows, 500), SETTINGS, Options(parts=("segments",)))
    [nz] = (one for one in analysis.segments if one.loses)
    own = rows.filter(pl.col("segment.country") == "nz")
    assert (nz.value, nz.figures.n) == ("nz", own.height)
    expected = stats.ttest_rel(own["score_b"], own["score_a"]).confidence_interval()
    assert (nz.figures.mean.low, nz.figures.mean.high) == pytest.approx(expected)
    assert {one.field: one.untested for one in analysis.segments_left_out} == {
        "country": 0,
        "request": rows.height,
    }

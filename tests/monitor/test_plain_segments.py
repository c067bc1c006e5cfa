"""A simulated plain test of a coupon, by country."""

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
from streamwatch.stats.segments import segment_effects
from streamwatch.summary import decode, encode, merge, summarize
from tests.monitor.driver import KEY, Driver

SHARES = {"us": 0.5, "de": 0.25, "fr": 0.17, "nz": 0.08}


def settings(**rules):
    return Settings(segments=["country", "request"], evaluate_every="1h", window="1h", defaults=rules)


def frame(rng, n=8000, shares=SHARES, shift=0.0, sign=1, **effects):
    country = pl.Series(list(shares)).gather(rng.choice(len(shares), n, p=list(shares.values())))
    effect = country.replace_strict({"fr": -0.02} | effects, default=0.06).to_numpy() + shift
    treated = rng.random(n) < 0.5
    return pl.DataFrame(
        {
            "key": rng.integers(0, 2**63, n).astype(np.uint64),
            "uplift_score": np.nan,
            "treatment": treated,
            "outcome": sign * (rng.random(n) < 0.2 + treated * effect).astype(float),
            "segment.country": country,
        }
    )


def folded(rows, reservoir=0):
    return summarize(Events(uplift=rows), reservoir=reservoir)


def traffic(rng, **options):
    return folded(frame(rng, **options))


@cache
def _three_days(sign):
    series = Driver(settings=settings(higher_is_better=sign > 0))
    assert series.run(72, traffic, sign=sign) == []
    return series.monitor.encode(), series.end


def seasoned(sign=1):
    series = Driver(settings=settings(higher_is_better=sign > 0), seed=1, restarts=True)
    state, series.end = _three_days(sign)
    series.monitor = Monitor(KEY, series.settings, state)
    return series


@pytest.mark.parametrize("sign", [1, -1])
def test_an_effect_that_turns_in_one_country_alerts_and_is_named(sign):
    series = seasoned(sign)
    assert series.run(24, traffic, sign=sign, nz=-0.04) == ["SegmentDecay firing"]
    alert = series.alert("SegmentDecay")
    assert alert.summary.startswith("The average effect in country = nz fell")
    assert alert.statistic == "ate"
    assert alert.current.low < -0.04 < alert.current.high
    assert alert.baseline.value == pytest.approx(0.06, abs=0.01)
    [nz, us, *_] = series.monitor.segments(series.window[-1])[0].segments
    assert (nz.state, us.state) == ("decayed", "watched")
    assert us.mean.low < 0.06 < us.mean.high
    assert "SegmentDecay resolved" in series.run(48, traffic, sign=sign)


@pytest.mark.parametrize(
    ("change", "scope"),
    [
        ({"us": -0.12}, "concentrated"),
        ({"shift": -0.1}, "everywhere"),
        ({"shares": {"us": 0.05, "de": 0.05, "fr": 0.85, "nz": 0.05}}, "mix"),
    ],
)
def test_a_fall_of_the_effect_says_where_it_lies(change, scope):
    series = seasoned()
    series.run(12, traffic, **change)
    assert series.alert("EffectDecay").where.scope == scope


def test_a_country_that_is_never_treated_has_no_effect_and_harms_no_other():
    series = seasoned()
    for _ in range(24):
        rows = frame(series.rng).filter((pl.col("segment.country") != "nz") | ~pl.col("treatment"))
        assert "SegmentDecay firing" not in series.feed(folded(rows))
    found = {one.value: one.mean for one in series.monitor.segments(series.window[-1])[0].segments}
    assert found["nz"] is None
    assert found["us"].low < 0.06 < found["us"].high


def test_merged_sums_give_the_weighted_effect_of_all_rows_and_ids_are_only_counted():
    rng = np.random.default_rng(0)
    rows = frame(rng, 3000).with_columns(pl.col("key").cast(pl.String).alias("segment.request"))
    first, second, third = rows.iter_slices(1000)
    parts = [
        first.with_columns(propensity=rng.uniform(0.3, 0.7, 1000), unit=pl.col("key") % 97),
        second,
        third.drop("segment.country").with_columns(unit=pl.col("key") % 97),
    ]
    uplift = merge(decode(*encode(folded(part))) for part in parts).uplift
    chance, arm = pl.col("propensity").fill_null(0.5), pl.col("treatment")
    treated, control = (
        (weight * pl.col("outcome")).sum() / weight.sum() for weight in (arm / chance, ~arm / (1 - chance))
    )
    expected = pl.concat(parts, how="diagonal").group_by("segment.country").agg(pl.len(), treated - control)
    values, n, effects = expected.sort("segment.country", nulls_last=True)
    found = segment_effects(uplift, "country", True)
    assert (found.values, found.sizes.tolist()) == (values.to_list(), n.to_list())
    np.testing.assert_allclose(found.cells.mean, effects)
    assert (uplift.segments["request"].values, uplift.segments["request"].left_out) == ([], 3000)


def report_of(rows):
    return analyze_summary(KEY, folded(rows, 500), settings(), Options(parts=("segments",)))


def test_a_stored_report_names_a_loser_that_its_sample_cannot():
    shares = {f"c{n}": 0.99 / 30 for n in range(30)} | {"nz": 0.01}
    rows = frame(np.random.default_rng(0), 200_000, shares, nz=-0.1)
    analysis = report_of(rows)
    [nz] = (one for one in analysis.segments if one.loses)
    own = rows.filter(pl.col("segment.country") == "nz")
    assert (nz.value, nz.figures.n, analysis.sampled) == ("nz", own.height, {})
    arms = (own.filter(treatment=arm)["outcome"] for arm in (True, False))
    welch = stats.ttest_ind(*arms, equal_var=False).confidence_interval()
    # Ours has the variance of two more outcomes in each arm, which is about a hundredth of it here.
    assert (nz.figures.ate.low, nz.figures.ate.high) == pytest.approx(welch, abs=0.0005)


def test_copies_of_one_units_events_narrow_no_interval():
    once = frame(np.random.default_rng(0)).with_columns(unit="key")
    single, copied = (
        np.mean([one.figures.ate.high - one.figures.ate.low for one in report_of(rows).segments])
        for rows in (once.drop("unit"), pl.concat([once] * 16))
    )
    assert copied == pytest.approx(single, rel=0.35)  # from 16 buckets; ignoring the units gives a quarter

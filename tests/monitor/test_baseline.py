import math

import numpy as np
import pytest

from streamwatch.errors import InputError
from streamwatch.summary import Summary
from tests.monitor.driver import Driver, changes, pairs, uplift


def test_it_warms_up_learns_for_a_day_and_is_pinned():
    series = Driver()
    series.run(300, n=200)
    baselines = [evaluation.baseline for evaluation in series.evaluations]
    assert [each.state for each in baselines] == ["warming_up"] * 11 + ["learning"] * 276 + ["pinned"] * 13
    assert (baselines[5].progress, baselines[5].references) == (0.5, {})
    series.run(50, lift=0.05)
    assert series.last.baseline == baselines[-1]


def test_its_values_are_those_of_all_its_events():
    series = Driver()
    intervals = [pairs(series.rng) for _ in range(40)]
    series.feed(*intervals)
    d = np.concatenate([each.pairs.histogram.low for each in intervals])
    references = series.last.baseline.references
    assert references["mean"].value == pytest.approx(d.mean())
    for name, level in (("ue", 0.95), ("floor", 0.05)):
        assert references[name].value == pytest.approx(np.quantile(d, level), abs=0.0005)  # 0.01 s.d.
        assert references[name].margin == pytest.approx(0.08 * d.std(ddof=1))


@pytest.mark.parametrize(("lift", "margin"), [(0.02, 0.004), (0.004, 0.001), (-0.004, 0.001), (0, 0.00025)])
def test_the_margin_of_the_mean_shrinks_with_the_lift(lift, margin):
    series = Driver()
    series.run(12, lift=lift, n=30_000)
    assert series.last.baseline.references["mean"].margin == pytest.approx(margin, rel=0.1)


def test_thin_traffic_warms_up_for_longer():
    series = Driver()
    series.run(39, n=5)
    assert series.last.baseline.state == "warming_up"
    series.run(1, n=5)
    assert series.last.baseline.state == "learning"


def test_an_empty_interval_is_left_out():
    rng = np.random.default_rng(0)
    intervals = [pairs(rng) for _ in range(12)]
    whole, gapped = Driver(), Driver(health={"stale_after": "1h"})
    whole.feed(*intervals)
    assert gapped.feed(*intervals[:5], Summary(), *intervals[5:]) == []
    assert gapped.last.baseline == whole.last.baseline
    assert whole.last.baseline.state == "learning"


def test_the_run_up_to_an_alert_is_not_learnt():
    series = Driver()
    series.run(40)
    series.run(20, lift=0.011)
    assert "MeanDecay" in series.firing
    assert series.last.baseline.intervals <= 41


def test_an_outage_of_a_does_not_blind_it():
    series = Driver()
    series.run(20)
    before = series.last.baseline
    assert series.run(3, lift=0.52, a=0.0) == []
    assert series.last.baseline == before
    assert "MeanDecay firing" in series.run(4, lift=0.005)


def test_a_configured_one_is_watched_at_once():
    series = Driver(decay={"baseline": {"mean": 0.05}})
    assert series.run(1) == ["MeanDecay firing", "retrain"]
    assert series.last.baseline.state == "configured"
    assert series.alert("MeanDecay").baseline.value == 0.05
    assert "MeanDecay resolved" in series.run(6, lift=0.055)


def test_a_reset_ends_the_alerts_and_takes_what_follows_as_normal():
    series = Driver()
    series.run(20)
    series.run(3, lift=-0.01)
    ended = series.monitor.reset_baseline(series.end)
    assert sorted(changes(ended)) == ["FloorDecay resolved", "MeanDecay resolved", "UEDecay resolved"]
    assert all("Nothing shows that the series recovered" in alert.summary for alert in ended)
    assert series.monitor.baseline.state == "warming_up"
    assert series.run(30, lift=-0.01) == []


def test_one_from_history_is_pinned_and_watched_at_once():
    series = Driver()
    series.monitor.adopt_baseline(series.monitor.learn_baseline([pairs(series.rng) for _ in range(12)]), 0)
    adopted = series.monitor.baseline
    assert series.run(5, lift=0.03) == []
    assert adopted.state == "pinned" and series.last.baseline == adopted
    assert "MeanDecay firing" in series.run(1, lift=-0.01)


def test_a_day_of_history_makes_a_strong_daily_cycle_normal():
    def day(rng):
        return (pairs(rng, 0.02 + 0.015 * math.cos(2 * math.pi * step / 288)) for step in range(288))

    unprepared, prepared = Driver(), Driver()
    prepared.monitor.adopt_baseline(prepared.monitor.learn_baseline(day(prepared.rng)), 0)
    assert "MeanDecay firing" in unprepared.feed(*day(unprepared.rng))
    assert prepared.feed(*day(prepared.rng)) == []


def test_a_busy_series_that_starts_before_its_daily_peak_stays_quiet():
    series = Driver()
    lifts = 0.02 + 0.005 * np.cos(2 * np.pi * (np.arange(200) - 48) / 288)
    assert series.feed(*(pairs(series.rng, lift, n=20_000) for lift in lifts)) == []


def test_a_mild_dip_in_the_first_day_is_learnt_once_it_has_ended():
    series = Driver()
    series.run(60, lift=0.025)
    assert "MeanDecay firing" in series.run(120, lift=0.016)
    assert series.last.baseline.intervals < 70
    assert "MeanDecay resolved" in series.run(168, lift=0.025)
    assert series.run(120, lift=0.016) == []


@pytest.mark.parametrize("fall", [{"lift": -0.01}, {"sd": 0.08}])
def test_a_deep_one_is_not(fall):
    series = Driver()
    series.run(60)
    series.run(60, **fall)
    series.run(168)
    assert not series.firing and series.last.baseline.intervals < 240
    assert "FloorDecay firing" in series.run(3, **fall)


def test_too_little_history_is_refused_and_changes_nothing():
    series = Driver()
    series.run(20)
    with pytest.raises(InputError, match="at least 12 intervals"):
        series.monitor.adopt_baseline(
            series.monitor.learn_baseline([pairs(series.rng) for _ in range(11)]), series.end
        )
    assert series.monitor.baseline == series.last.baseline


def test_turning_the_direction_starts_afresh_but_for_uplift():
    def both(rng, lift):
        return Summary(500, pairs(rng, lift).pairs, uplift=uplift(rng, 500).uplift)

    series = Driver()
    series.run(20, both, lift=0.02)
    series.run(3, both, lift=-0.03)
    assert series.gate.verdict == "fail"
    series.reload(higher_is_better=False)
    assert "MeanDecay resolved" in series.run(1, both, lift=-0.03)
    assert "settings" in series.alert("MeanDecay", "resolved").summary
    assert set(series.last.baseline.references) == {"auuc", "qini"}


def test_a_new_margin_applies_to_the_baseline_that_was_learnt():
    series = Driver()
    series.run(20)
    series.reload(decay={"margins": dict.fromkeys(("ue", "floor", "mean"), 0.05)})
    assert series.run(10, lift=-0.01) == []
    assert series.last.baseline.intervals == 30

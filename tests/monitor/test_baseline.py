import numpy as np
import pytest

from streamwatch.errors import InputError
from streamwatch.settings.root import Settings
from streamwatch.summary import Summary
from streamwatch.times import HOUR
from tests.monitor.driver import EVERY, Driver, changes, pairs, seasoned, uplift


def references(series):
    return series.monitor.baseline.references


def history(intervals, every=EVERY):
    return {at * every: interval for at, interval in enumerate(intervals)}


def hourly(**options):
    return Driver(settings=Settings.model_validate({"evaluate_every": "1h"}), **options)


def test_it_warms_up_learns_for_four_weeks_and_is_pinned():
    series = hourly()
    series.run(700, n=200)
    baselines = [evaluation.baseline for evaluation in series.evaluations]
    assert [each.state for each in baselines] == ["warming_up"] * 11 + ["learning"] * 660 + ["pinned"] * 29
    assert (baselines[5].progress, baselines[5].references) == (0.5, {})
    series.run(100)
    pinned = series.last.baseline
    series.run(200, lift=0.025)
    assert series.last.baseline == pinned


def test_margins_are_wide_for_a_week_and_earned_in_the_second():
    series = hourly()
    series.run(14 * 24)
    margins = [
        series.evaluations[day * 24 - 1].baseline.references["mean"].margin / 0.05 for day in (1, 7, 10, 14)
    ]
    assert margins == pytest.approx([0.3, 0.3, 0.15, 0.08], rel=0.05)


def test_its_values_are_those_of_all_its_events():
    series = Driver()
    intervals = [pairs(series.rng) for _ in range(40)]
    series.monitor.adopt_baseline(series.monitor.learn_baseline(history(intervals)), 0)
    d = np.concatenate([each.pairs.histogram.low for each in intervals])
    assert references(series)["mean"].value == pytest.approx(d.mean())
    for name, level in (("ue", 0.95), ("floor", 0.05)):
        assert references(series)[name].value == pytest.approx(np.quantile(d, level), abs=0.0005)  # 0.01 s.d.
        assert references(series)[name].margin == pytest.approx(0.3 * d.std())


@pytest.mark.parametrize(("lift", "margin"), [(0.02, 0.004), (0.004, 0.001), (-0.004, 0.001), (0, 0.00025)])
def test_the_margin_of_the_mean_shrinks_with_the_lift(lift, margin):
    assert references(seasoned(traffic={"lift": lift}))["mean"].margin == pytest.approx(margin, rel=0.1)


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


@pytest.mark.parametrize("lift", [-0.005, -0.03, -0.3])
def test_an_early_incident_does_not_hide_the_next(lift):
    series = Driver()
    series.run(30)
    for _ in range(3):
        assert "MeanDecay firing" in series.run(6, lift=lift)
        series.run(20)
        assert not series.firing
    assert references(series)["mean"].value == pytest.approx(0.02, abs=0.0025)


def test_an_outage_of_a_does_not_blind_it():
    series = Driver()
    series.run(20)
    before = series.last.baseline
    assert series.run(12, lift=0.52, a=0.0) == []
    assert series.last.baseline == before
    series.run(20)
    assert "MeanDecay firing" in series.run(2, lift=-0.02)


def test_a_configured_one_is_watched_at_once():
    series = Driver(decay={"baseline": {"mean": 0.05}})
    assert series.run(1) == ["MeanDecay firing", "retrain"]
    assert series.last.baseline.state == "configured"
    assert series.alert("MeanDecay").baseline.value == 0.05
    assert "MeanDecay resolved" in series.run(6, lift=0.055)


def test_a_reset_ends_the_alerts_and_takes_what_follows_as_normal():
    series = Driver()
    series.run(20)
    series.run(3, lift=-0.05)
    ended = series.monitor.reset_baseline(series.end)
    assert sorted(changes(ended)) == ["FloorDecay resolved", "MeanDecay resolved", "UEDecay resolved"]
    assert all("Nothing shows that the series recovered" in alert.summary for alert in ended)
    assert series.monitor.baseline.state == "warming_up"
    assert series.run(30, lift=-0.01) == []


def test_one_from_history_is_pinned_and_watched_at_once():
    series = Driver()
    series.monitor.adopt_baseline(
        series.monitor.learn_baseline(history(pairs(series.rng) for _ in range(12))), 0
    )
    adopted = series.monitor.baseline
    assert series.run(5, lift=0.03) == []
    assert adopted.state == "pinned" and series.last.baseline == adopted
    assert "MeanDecay firing" in series.run(1, lift=-0.03)


def weeks(rng, count):
    """Hourly intervals whose weekends are 0.8 s.d. lower."""
    return {
        (168 * week + hour) * HOUR: pairs(rng, 0.02 - 0.04 * (hour >= 120))
        for week in range(count)
        for hour in range(168)
    }


def test_history_teaches_the_cycles():
    unprepared, prepared = hourly(), hourly()
    prepared.monitor.adopt_baseline(prepared.monitor.learn_baseline(weeks(prepared.rng, 2)), 0)
    assert "MeanDecay firing" in unprepared.feed(*weeks(unprepared.rng, 1).values())
    assert prepared.feed(*weeks(prepared.rng, 2).values()) == []


def test_history_keeps_its_times():
    series = Driver()
    intervals = [pairs(series.rng) for _ in range(60)]
    for every, margin in ((EVERY, 0.015), (6 * HOUR, 0.004)):  # five hours, or 15 days
        series.monitor.adopt_baseline(series.monitor.learn_baseline(history(intervals, every)), 0)
        assert references(series)["mean"].margin == pytest.approx(margin, rel=0.05)


def test_a_fall_that_comes_back_every_week_and_ends_by_itself_becomes_normal():
    series = hourly()
    assert "MeanDecay firing" in series.feed(*weeks(series.rng, 3).values())
    assert not [each for each in series.feed(*weeks(series.rng, 2).values()) if "firing" in each]


def test_a_busy_series_that_starts_before_its_daily_peak_stays_quiet():
    series = Driver()
    lifts = 0.02 + 0.005 * np.cos(2 * np.pi * (np.arange(200) - 48) / 288)
    assert series.feed(*(pairs(series.rng, lift, n=20_000) for lift in lifts)) == []


def test_too_little_history_is_refused_and_changes_nothing():
    series = Driver()
    series.run(20)
    with pytest.raises(InputError, match="at least 12 intervals"):
        series.monitor.adopt_baseline(
            series.monitor.learn_baseline(history(pairs(series.rng) for _ in range(11))), series.end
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


def test_a_margin_that_covers_an_open_fall_ends_its_alerts():
    series = seasoned()
    series.run(300, lift=0.0)
    series.reload(decay={"margins": dict.fromkeys(("ue", "floor", "mean"), 0.05)})
    series.run(24, lift=0.0)
    assert not series.firing

import numpy as np
import polars as pl
import pytest

from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.summary import Summary
from tests.monitor.driver import Driver, constant, counts, number_of, pairs, seasoned, uplift
from tests.summaries import of_pairs

OF_PAIRS = {"UEDecay", "FloorDecay", "MeanDecay"}


def test_a_fall_fires_once_and_resolves_under_the_same_id():
    series = seasoned()
    assert series.run(30) == []
    series.run(10, lift=-0.01)
    assert series.firing == OF_PAIRS
    series.run(40)
    assert series.firing == set()
    for name in OF_PAIRS:
        fired, resolved = series.alert(name), series.alert(name, "resolved")
        assert 31 <= number_of(fired.time) <= 33 and number_of(resolved.time) > 41
        assert (fired.id, fired.started) == (resolved.id, resolved.started)


def test_a_long_incident_stays_open_and_ends_as_soon_as_a_short_one():
    series = seasoned()
    series.run(30)
    series.run(400, lift=-0.01)
    assert series.firing == OF_PAIRS
    assert series.last.baseline.references["mean"].value == pytest.approx(0.02, abs=0.002)
    assert "MeanDecay resolved" in series.run(10)


def test_one_good_interval_ends_nothing():
    series = seasoned()
    series.run(30)
    series.run(5, lift=-0.01)
    assert series.run(1, lift=0.2) + series.run(5, lift=-0.01) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_fall_that_settles_at_the_margin_does_not_flap(seed):
    series = seasoned(seed=seed)
    series.run(30)
    series.run(5, lift=-0.01)
    assert not [change for change in series.run(200, lift=0.016) if change.endswith("firing")]


def test_a_slow_decline_is_not_followed_down():
    series = seasoned()
    series.feed(*(pairs(series.rng, 0.02 - 0.015 * step / 600) for step in range(600)))
    assert "MeanDecay" in series.firing


def test_a_drop_inside_the_margin_raises_nothing_however_many_pairs_show_it():
    series = Driver(decay={"margins": {"ue": 0.01, "floor": 0.01, "mean": 0.01}})
    series.run(12, n=50_000)
    assert series.run(1, lift=0.0195, n=1_000_000) == []
    assert series.last.mean.high < 0.0198
    assert "MeanDecay firing" in series.run(3, lift=0.008, n=50_000)


def test_identical_arms_give_zeros_and_a_note_and_then_an_alert():
    series, scores = Driver(), np.full(100, 0.7)
    assert series.feed(*[of_pairs(scores, scores)] * 20) == []
    assert (series.last.ue.value, series.last.floor.value, series.last.mean.value) == (0, 0, 0)
    assert "identical" in series.last.notes[0]
    assert series.gate.verdict == "inconclusive"
    assert "MeanDecay firing" in series.feed(of_pairs(scores, np.full(100, 0.6)))


def test_rounding_is_no_decay():
    series = Driver()
    series.feed(*[of_pairs([0.1] * 100, [0.4] * 100)] * 20)
    assert 0.7 - 0.4 < 0.4 - 0.1
    assert series.feed(*[of_pairs([0.4] * 100, [0.7] * 100)] * 20) == []


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_scores_does_not_matter(scale):
    def story(scale):
        series = Driver()
        for count, lift in ((30, 0.02), (10, -0.03), (30, 0.02)):
            series.run(count, lambda rng, d=lift: of_pairs(np.zeros(500), scale * rng.normal(d, 0.05, 500)))
        return [(each.alert, each.state, each.time) for each in series.messages if each.type == "alert"]

    assert story(scale) == story(1) != []


def test_values_that_overflow_leave_the_baseline_alone():
    series = Driver()
    series.run(20)
    before = series.last.baseline
    assert series.feed(of_pairs([1e308, -1e308], [-1e308, 1e308])) == []
    assert series.last.baseline == before
    assert "MeanDecay firing" in series.run(3, lift=-0.01)


def test_where_lower_is_better_a_rise_is_the_decay():
    series = Driver(higher_is_better=False)
    series.run(30, lift=-0.02)
    assert series.run(10, lift=-0.05) == []
    assert "MeanDecay firing" in series.run(3, lift=0.01)


def test_more_spread_lowers_only_the_floor():
    series = seasoned()
    series.run(30)
    series.run(6, sd=0.07)
    assert series.firing == {"FloorDecay"}


def test_counts_do_not_decay_with_their_impressions():
    series = seasoned(counts)
    assert series.run(12, counts, impressions=400) + series.run(12, counts, impressions=10) == []
    series.run(3, counts, impressions=400, lift=-0.01)
    assert series.firing == {"MeanDecay"}


def test_thin_uplift_intervals_are_pooled():
    series = Driver()
    assert series.run(300, uplift, n=20, gain=0.8) == []
    assert 40 <= series.last.baseline.intervals <= 60
    series.run(100, uplift, n=20, gain=-0.8)
    assert series.firing == {"AUUCDecay"}


def test_silence_is_no_recovery():
    series = seasoned()
    series.run(30)
    series.run(3, lift=-0.01)
    assert series.feed(*[Summary()] * 60) == ["StaleInput firing"]
    assert series.firing == OF_PAIRS | {"StaleInput"}
    assert series.last.ue is None


def test_an_experiment_and_a_metric_can_have_rules_of_their_own():
    lenient = {"decay": {"margins": dict.fromkeys(("ue", "floor", "mean"), 0.5)}}
    strict = {"decay": {"margins": {"mean": 0.01}}}
    settings = Settings.model_validate({"experiments": {"ranker": {**lenient, "metrics": {"ndcg": strict}}}})
    found = {}
    for key in (SeriesKey("other"), SeriesKey("ranker"), SeriesKey("ranker", "ndcg")):
        series = Driver(key, settings=settings)
        series.feed(*[constant(0.2)] * 12, *[constant(0.1)] * 12)
        found[str(key)] = series.firing
    assert found == {"other": OF_PAIRS, "ranker": set(), "ranker/ndcg": {"MeanDecay"}}


def test_a_smaller_budget_waits_for_more_evidence():
    def delay(every):
        series = seasoned(decay={"false_alarm_every": every})
        series.run(30)
        series.run(30, lift=0.012)
        return number_of(series.alert("MeanDecay").time)

    assert delay(100) < delay(10**9)


def test_falling_back_on_a_is_caught_though_the_lift_was_lost_in_the_noise():
    series, scores = Driver(), np.full(20, 0.5)
    series.run(60, lift=0.001, n=20)
    series.feed(*[of_pairs(scores, scores)] * 36)
    assert series.firing == {"UEDecay"}
    assert "B's score is the same as A's on 100.0% of pairs" in series.alert("UEDecay").description


def test_a_lower_ue_on_traffic_that_is_easier_for_both_is_no_decay():
    assert seasoned().run(48, sd=0.03, a=0.7) == []


def test_a_series_that_varies_gets_a_wider_range_than_a_steady_one():
    steady, restless = Driver(), Driver()
    steady.run(200)
    restless.feed(*(pairs(restless.rng, lift) for lift in restless.rng.normal(0.02, 0.008, 200)))
    narrow, wide = (each.last.normal["mean"] for each in (steady, restless))
    assert wide.low < narrow.low - 0.005 and narrow.high + 0.005 < wide.high
    for series in (steady, restless):
        assert all(
            one.normal[name].low < getattr(one, name).value
            for one in series.evaluations
            for name in one.normal
        )
    assert restless.run(1, lift=-0.01) == [] and "MeanDecay firing" in steady.run(1, lift=-0.01)


def test_late_events_alone_are_judged_though_no_time_passes():
    series = seasoned()
    series.run(1)
    for _ in range(3):
        late = pairs(series.rng, -0.01)
        series.monitor.step(series.end, late, late)
    assert "MeanDecay" in series.firing


def test_the_real_drift_of_elec2_is_caught(public_data):
    table = pl.read_csv(public_data / "elec2.csv")
    series = Driver(settings=Settings.model_validate({"evaluate_every": "1d", "window": "1d"}))
    series.feed(*(of_pairs(day["score_a"], day["score_b"]) for day in table.head(80 * 336).iter_slices(48)))
    is_open = [bool(evaluation.alerts) for evaluation in series.evaluations]
    assert np.mean(is_open[: 32 * 7]) < 0.05 and np.mean(is_open[32 * 7 :]) > 0.5


def test_a_tie_by_chance_does_not_hide_a_fallback():
    series, scores = Driver(), np.full(2, 0.5)
    series.run(600, lift=0.001, n=2)
    series.feed(of_pairs(scores, scores))
    series.run(600, lift=0.001, n=2)
    assert "UEDecay firing" in series.feed(*[of_pairs(scores, scores)] * 48)

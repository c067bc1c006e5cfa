import numpy as np
import pytest

from streamwatch.wording import brief
from tests.monitor.driver import Driver, number_of, seasoned, uplift
from tests.summaries import of_pairs


def test_an_alert_has_all_that_someone_woken_needs():
    series = Driver()
    series.run(30)
    series.run(1, lift=-0.01)
    alert = series.alert("MeanDecay")
    current, baseline = alert.current, alert.baseline
    assert (alert.statistic, alert.n, number_of(alert.onset)) == ("mean", 500, 30)
    assert current.low < -0.01 < current.high and baseline.value == pytest.approx(0.02, abs=0.002)
    now, before = brief(current.value), brief(baseline.value)
    assert alert.summary == f"The mean lift fell to {now}, against a baseline of {before}."
    for fact in (
        "Experiment ranker, metric ndcg, version v7.",
        f"last 5m (500 events) the mean lift is {now}",
        f"95% interval: {brief(current.low)} to {brief(current.high)}",
        f"baseline of {before} with a margin of {brief(baseline.margin)}",
        "began at 1970-01-01T02:30:00Z",
    ):
        assert fact in alert.description


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("a_gains", "cause"),
    [(0.0, "mostly, B got worse"), (0.04, "mostly, A got better"), (0.02, "A got better and B worse")],
)
def test_it_says_which_arm_moved(sign, a_gains, cause):
    series = Driver(higher_is_better=sign > 0)
    series.run(20, lift=sign * 0.02)
    series.run(1, lift=sign * -0.02, a=0.5 + sign * a_gains)
    assert cause in series.alert("MeanDecay").description


@pytest.mark.parametrize(
    ("change", "name", "cause"),
    [({"sd": 0.03}, "UEDecay", "steadier, not worse"), ({"sd": 0.08}, "FloorDecay", "look at the spread")],
)
def test_it_tells_a_change_of_spread_from_a_fall(change, name, cause):
    series = seasoned()
    series.run(20)
    series.run(5, **change)
    assert cause in series.alert(name).description


def test_a_ue_that_falls_with_the_rest_is_not_called_steadier():
    series = seasoned()
    series.run(20)
    series.run(5, lift=-0.02)
    assert "steadier" not in series.alert("UEDecay").description


@pytest.mark.parametrize(
    ("gain", "effect", "cause"),
    [
        (0.0, 0.2, "the ranking got worse"),
        (0.4, 0.0, "the effect of the treatment fell, not the ranking"),
        (0.0, 0.0, "the effect fell, and so did the gain from the ranking"),
    ],
)
def test_it_says_whether_the_effect_or_the_ranking_fell(gain, effect, cause):
    series = Driver()
    series.run(15, uplift, n=20_000, effect=0.2)
    series.run(2, uplift, n=20_000, gain=gain, effect=effect)
    assert cause in series.alert("AUUCDecay").description


def test_its_figures_are_those_of_all_events_since_the_onset():
    series = seasoned()
    series.run(30)
    series.run(100, lift=0.0145)
    alert = series.alert("MeanDecay")
    intervals = number_of(alert.time) - number_of(alert.onset)
    assert intervals > 12 and alert.n == 500 * intervals
    assert number_of(alert.onset) == pytest.approx(30, abs=10)
    assert alert.current.low < 0.0145 < alert.current.high


def test_it_blames_no_arm_when_both_have_moved_the_same_way():
    series = seasoned()
    series.run(2, lift=-0.01, a=0.6)
    assert "does not show which arm" in series.alert("MeanDecay").description


def test_heavy_losses_that_leave_the_floor_alone_are_named():
    def failing(rng):
        a = rng.normal(0.5, 0.02, 500)
        return of_pairs(a, a + np.append([-0.5] * 10, np.sort(rng.normal(0.02, 0.05, 500))[10:]))

    series = seasoned()
    series.run(288, failing)
    assert "heavily on 2.0% of pairs, against 0.0% before." in series.alert("FloorDecay").summary

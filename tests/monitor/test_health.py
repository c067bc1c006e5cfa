import numpy as np
import pytest

from streamwatch.summary import Summary
from streamwatch.times import HOUR, MINUTE, to_millis
from tests.monitor.driver import Driver, changes, tallied, uplift
from tests.summaries import of_uplift

MISMATCH = ["SampleRatioMismatch firing"]


def split(treated, control):
    arms = np.arange(treated + control) < treated
    return of_uplift(np.linspace(0, 1, len(arms)), arms, np.arange(len(arms)) % 2)


@pytest.mark.parametrize(
    ("plan", "treated", "control", "expected"),
    [
        (0.5, 1000, 0, MISMATCH),
        (0.5, 0, 1000, MISMATCH),
        (0.5, 2, 0, []),
        (1.0, 1000, 0, []),
        (0.0, 0, 1000, []),
        (1.0, 900, 100, MISMATCH),
        (0.5, 100_400, 99_600, []),  # significant, and too small to matter
    ],
)
def test_the_split_against_its_plan(plan, treated, control, expected):
    assert Driver(treated_share=plan).feed(split(treated, control)) == expected


def test_a_mismatch_explains_itself_blocks_the_gate_and_ends():
    series = Driver(treated_share=0.5)
    series.run(5, uplift)
    assert series.gate.verdict == "pass"
    series.feed(split(1000, 0))
    summary = "1,000 of 1,000 uplift events were treated, against the planned 50.0%."
    assert series.alert("SampleRatioMismatch").summary == summary
    assert series.gate.verdict == "inconclusive" and summary in series.gate.reason
    assert series.run(30, uplift) == ["SampleRatioMismatch resolved"]


@pytest.mark.parametrize("lag", [0, 6])
def test_traffic_may_follow_a_new_plan(lag):
    series = Driver(treated_share=0.9)
    series.run(20, uplift, treated=0.9)
    series.reload(treated_share=0.5)
    series.run(lag, uplift, treated=0.9)
    series.run(20, uplift, treated=0.5)
    assert series.messages == []


def test_traffic_that_never_follows_a_new_plan_is_a_mismatch():
    series = Driver(treated_share=0.9, attribution="10m")
    series.run(5, uplift, treated=0.9)
    series.reload(treated_share=0.5, attribution="10m")
    assert series.run(14, uplift, treated=0.9) == []  # the attribution, and one window
    assert series.run(1, uplift, treated=0.9) == MISMATCH


@pytest.mark.parametrize("seed", range(3))
def test_without_a_plan_a_change_of_the_split_is_flagged_until_one_is_given(seed):
    series = Driver(seed=seed)
    assert series.run(20, uplift, n=500, treated=0.1) == []
    assert series.run(10, uplift, n=500, treated=0.16) == MISMATCH
    assert "the baseline's" in series.alert("SampleRatioMismatch").summary
    series.reload(treated_share=0.16)
    assert series.run(10, uplift, n=500, treated=0.16) == ["SampleRatioMismatch resolved"]


def test_with_propensities_the_split_may_vary():
    series = Driver()
    series.run(15, uplift, treated=0.2, propensity=0.2)
    assert series.run(10, uplift, treated=0.6, propensity=0.6) == []


def test_rejected_records_raise_an_alert_with_their_reason():
    series = Driver()
    assert series.run(20, tallied, not_finite=10, duplicate=400, tombstone=400) == []
    assert series.run(1, tallied, not_finite=200) == ["HighRejectRate firing"]
    alert = series.alert("HighRejectRate")
    assert alert.summary == "200 of 700 records were rejected, and the limit is 5%."
    assert "NaN or infinite" in alert.description
    assert series.gate.verdict == "inconclusive"
    assert series.run(6) == ["HighRejectRate resolved"]


def test_a_handful_of_rejects_or_an_allowed_share_raises_nothing():
    assert Driver().run(1, tallied, n=2, not_finite=19) == []
    assert Driver(health={"max_reject_share": 0.5}).run(20, tallied, not_finite=200) == []
    assert Driver(health={"max_reject_share": 1}).run(20, tallied, n=1, not_finite=900) == []


def test_a_series_of_nothing_but_rejects_is_unhealthy_and_not_stale():
    series = Driver()
    assert series.feed(*[Summary(tallies={"missing_score": 100})] * 20) == ["HighRejectRate firing"]
    assert "missing_score" in series.last.absent["ue"]


def test_halves_without_a_partner_raise_an_alert():
    series = Driver()
    assert series.run(10, tallied, matched=500, unmatched_a=10) == []
    assert series.run(2, tallied, matched=500, unmatched_a=125) == ["LowMatchRate firing"]
    assert series.alert("LowMatchRate").summary == "Only 80.0% of ids were paired, and the limit is 95%."
    assert series.run(6, tallied, matched=500) == ["LowMatchRate resolved"]


@pytest.mark.parametrize(
    ("rules", "after"), [({}, 5 * MINUTE), ({"health": {"stale_after": "3h"}}, 3 * HOUR)]
)
def test_silence_raises_one_alert_until_data_comes(rules, after):
    series = Driver(**rules)
    series.run(3)
    monitor, due = series.monitor, series.end + after
    assert monitor.presence.idle_at == due and monitor.presence.idle(due - 1) == []
    [alert] = monitor.presence.idle(due + HOUR)
    assert (alert.alert, to_millis(alert.time), to_millis(alert.onset)) == ("StaleInput", due, series.end)
    assert monitor.presence.idle(due + 2 * HOUR) == []
    series.end = due + 2 * HOUR
    assert series.run(1) == ["StaleInput resolved"]


def test_a_gap_inside_a_backlog_reads_as_it_would_have_live():
    series = Driver()
    series.run(3)
    series.end += 2 * HOUR
    assert series.run(1) == ["StaleInput firing", "StaleInput resolved"]


def test_forgetting_a_series_ends_its_alerts():
    series = Driver()
    series.run(1, tallied, not_finite=200)
    assert changes(series.monitor.presence.close(series.end)) == ["HighRejectRate resolved"]

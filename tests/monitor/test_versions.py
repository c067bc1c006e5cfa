import numpy as np
import pytest
from scipy import stats

from streamwatch.monitor.shortfall import Hours
from streamwatch.summary.moments import Moments
from streamwatch.times import HOUR, to_millis
from tests.monitor.driver import EVERY, Driver, changes, seasoned, uplift


@pytest.fixture
def old():
    return seasoned()


def test_a_worse_version_is_a_regression_and_no_decay(old):
    new = old.successor("v8")
    assert new.run(2, lift=0.0) == ["VersionRegression firing"]
    assert "version v7's 0.0" in new.alert("VersionRegression").summary
    assert new.run(300, lift=0.005) == []
    assert new.last.baseline.state == "learning"
    assert new.gate.verdict == "inconclusive" and "VersionRegression" in new.gate.reason
    assert new.run(40) == ["VersionRegression resolved"]


@pytest.mark.parametrize(("lift", "sd"), [(0.02, 0.05), (0.04, 0.05), (0.02, 0.02)])
def test_an_equal_better_or_steadier_version_passes(old, lift, sd):
    new = old.successor("v8")
    assert new.run(30, lift=lift, sd=sd) == []
    assert new.gate.verdict == "pass"


def test_a_bad_version_does_not_become_the_yardstick(old):
    bad = old.successor("v8")
    bad.run(20, lift=0.0)
    as_bad = bad.successor("v9")
    assert as_bad.run(3, lift=0.0) == ["VersionRegression firing"]
    assert "version v7's" in as_bad.alert("VersionRegression").summary


def test_a_later_fall_is_decay_alone(old):
    new = old.successor("v8")
    new.run(20)
    new.run(5, lift=-0.05)
    assert new.firing == {"UEDecay", "FloorDecay", "MeanDecay"}


def test_a_reset_accepts_the_new_version(old):
    new = old.successor("v8")
    new.run(3, lift=0.0)
    assert changes(new.monitor.reset_baseline(new.end)) == ["VersionRegression resolved"]
    assert new.run(20, lift=0.0) == []


def test_a_replaced_version_may_fall_silent_until_it_is_rolled_back_to(old):
    old.successor("v8")
    old.end *= 10
    assert old.monitor.presence.idle(old.end) == []
    assert old.run(1) == []
    assert changes(old.monitor.presence.idle(old.end * 2)) == ["StaleInput firing"]


def test_a_worse_ranking_is_a_regression():
    old = seasoned(uplift)
    assert old.successor("v8").run(3, uplift, gain=0) == ["VersionRegression firing"]


def test_the_alerts_of_a_superseded_version_end_and_a_straggler_does_not_bring_them_back(old):
    old.run(5, lift=-0.05)
    old.successor("v8")
    assert old.monitor.presence.idle(old.end) == []
    due = old.monitor.presence.idle_at
    ended = old.monitor.presence.idle(old.end + 100 * EVERY)
    assert {(one.change, to_millis(one.time)) for one in ended} == {("superseded", due)}
    assert (len(ended), old.firing, old.monitor.presence.idle_at) == (3, set(), None)
    old.end += 100 * EVERY
    assert old.run(1, n=1, lift=-0.05) == []
    assert "MeanDecay firing" in old.run(3, lift=-0.05), "after a rollback it is as bad as before"


def test_a_few_events_of_a_canary_do_not_explain_a_silence(old):
    old.run(5, lift=-0.05)
    old.monitor.presence.supersede(old.end + EVERY, 10)
    assert changes(old.monitor.presence.idle(old.end + 100 * EVERY)) == ["StaleInput firing"]
    assert "MeanDecay" in old.firing


def test_a_version_that_is_worse_from_its_first_event_alerts_until_it_has_made_that_up():
    new = Driver(restarts=True)
    assert new.run(11, lift=-0.01) == []
    assert new.run(30, lift=-0.01) == ["WorseThanA firing"]
    assert (new.gate.cause, new.alert("WorseThanA").current.side()) == ("worse", -1)
    assert new.run(12, lift=0.03) == []
    assert new.run(4, lift=0.03) == ["WorseThanA resolved"]


@pytest.mark.parametrize(("lift", "min_lift"), [(0.0, 0.0), (0.01, 0.02), (-0.01, -0.02)])
def test_b_is_not_worse_if_it_is_level_or_ahead_or_within_what_is_accepted(lift, min_lift):
    assert Driver(gate={"min_lift": min_lift}).run(40, lift=lift) == []


def test_a_better_model_that_loses_its_first_hours_on_busy_traffic_is_not_worse():
    new = Driver()
    for lift in np.repeat([-3, -12, -5, -10, -1, -3, 8, 15], 12) / 1000:
        assert new.run(1, lift=lift, n=2000) == []
    assert [one.gate.cause for one in new.evaluations].count("worse") > 60


def test_the_reach_of_hours_is_that_of_a_t_test_on_their_means():
    means, hours, seen = np.array([3.0, 1.0, 4.0, 0.0, 5.0, 1.0]), Hours(HOUR), []
    for number, mean in enumerate(means.repeat(12), 1):
        seen.append(Moments(10, mean, 0.0, mean, mean))
        hours.note(number * EVERY, events := Moments.merge(seen))
    assert hours.reach(events) == pytest.approx(stats.t.isf(stats.norm.sf(3.5), 5) * stats.sem(means))

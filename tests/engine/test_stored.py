"""Reports of what the daemon has stored, after it has merged old intervals."""

import pytest

from streamwatch.analysis import Options
from streamwatch.analysis.stored import read_window
from streamwatch.times import HOUR, MINUTE, to_datetime
from tests.records import TEN, pair, traffic


@pytest.fixture
def daemon(rig):
    """B is better for two and a half hours and then worse. The first three hours are one summary each."""
    one = rig()
    one.step(traffic([0.1] * 30 + [-0.5] * 24, each=50), at=TEN + 270 * MINUTE)
    one.step(at=TEN + 280 * MINUTE)
    return one


def read(one, since=None, until=None, **options):
    return read_window(one.store, one.store.evaluated(), one.settings, Options(**options), since, until)


def test_the_daemons_verdict_goes_only_with_the_events_that_it_judged(daemon):
    gates = {evaluation.time: evaluation.gate for evaluation in daemon.history()}
    assert read(daemon, until=TEN + 2 * HOUR).report.only.result.gate == gates[to_datetime(TEN + 2 * HOUR)]
    assert gates[to_datetime(TEN + 150 * MINUTE)].verdict == "pass"
    result = read(daemon, until=TEN + 150 * MINUTE).report.only.result
    assert (result.mean.high < 0, result.gate.verdict) == (True, "fail")
    assert "cover 2026-01-01T11:00:00Z to 2026-01-01T13:00:00Z" in result.notes[-2]
    assert "was pass" in result.notes[-1]


def test_a_range_inside_a_summary_gets_all_of_it_with_its_late_events(daemon):
    daemon.step([pair(timestamp=TEN + 65 * MINUTE)])
    stored = read(daemon, TEN + 80 * MINUTE, TEN + 110 * MINUTE)
    assert (stored.since, stored.until) == (to_datetime(TEN + HOUR), to_datetime(TEN + 2 * HOUR))
    assert stored.report.only.result.n == 601


def test_late_events_end_the_claim_of_a_stored_verdict(daemon):
    daemon.step([pair(timestamp=TEN + 65 * MINUTE, score_b=-1)] * 500)
    assert read(daemon, until=TEN + 2 * HOUR).report.only.result.gate.verdict == "fail"


def test_a_time_slice_is_no_shorter_than_a_summary(daemon):
    points = read(daemon, TEN, parts="temporal", slice_every="5m").report.only.temporal.points
    assert [point.n for point in points] == [600] * 4 + [300]

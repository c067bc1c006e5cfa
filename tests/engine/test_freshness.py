"""Nothing is green, and nothing passes, without fresh and usable data. At the default timings."""

import pytest

from streamwatch.engine.evaluate import operations
from streamwatch.engine.evaluate.observer import stored_snapshot
from streamwatch.errors import UnavailableError
from streamwatch.series import SeriesKey
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, to_millis
from tests.engine.producers import GOOD, Producer, flow, turning
from tests.records import TEN, pair, separate, traffic

pytestmark = pytest.mark.parametrize("store_address", ["sqlite"], indirect=True)


@pytest.fixture
def green(rig):
    one = rig()
    flow(one, [Producer()], 72)
    assert standing(one) == ("healthy", "pass", "better")
    return one


def standing(one, status=None):
    status = status or one.status()
    return status.state, status.gate.verdict, status.gate.cause


@pytest.mark.parametrize("neighbours", [[], [Producer("y")]])
def test_a_busy_series_that_stops_is_stale_within_minutes(green, neighbours):
    flow(green, neighbours, 82)
    assert standing(green) == ("stale", "inconclusive", "stale")
    assert to_millis(green.status().data_until) == TEN + 75 * MINUTE, SECOND
    assert green.delivered() == [("StaleInput", "firing")]
    flow(green, [Producer(), *neighbours], 92)
    assert standing(green) == ("healthy", "pass", "better")


def test_nothing_is_green_while_the_broker_is_down_and_the_lag_is_unknown(green):
    assert green.worker.snapshot.progress.lag == {("events", 0): 0}
    green.worker.report(UnavailableError("Kafka does not answer"))
    assert standing(green) == ("stale", "inconclusive", "not_ready")
    assert (green.status().gate.reason, green.worker.snapshot.progress.lag) == ("Kafka does not answer.", {})


def stored_cause(one, after=0):
    """The cause that `streamwatch gate -c` gives."""
    return stored_snapshot(one.store, one.settings, one.now + after).gate(one.now + after, "x").cause


def test_a_store_whose_daemon_has_died_gives_no_pass(green):
    assert [stored_cause(green, after) for after in (0, 29 * SECOND)] == ["better"] * 2
    assert stored_cause(green, 30 * SECOND) == "not_ready"


def test_a_store_gives_no_pass_once_its_last_replica_is_cut_off_or_has_stopped(green):
    green.worker.report(UnavailableError("Kafka does not answer"))
    assert stored_cause(green) == "not_ready"
    green.worker.report(None)
    assert stored_cause(green) == "better"
    other, _ = green.new_worker()
    green.worker.finish()
    assert stored_cause(green) == "better"
    other.finish()
    assert stored_cause(green) == "not_ready"


@pytest.mark.parametrize(("record", "each"), [(b'{"experiment": "x", "sco', 40), (pair(score_b=None), 1)])
def test_records_that_cannot_be_used_keep_nothing_green(green, record, each):
    for _ in range(18):
        dated = record | {"timestamp": green.now} if isinstance(record, dict) else record
        green.step([dated] * each, at=green.now + MINUTE)
    assert green.status().state in ("unhealthy", "stale") and green.status().gate.verdict == "inconclusive"


def test_unreadable_records_just_after_a_large_backlog_are_alerted_on_within_minutes(rig):
    one = rig()
    one.step(traffic([GOOD] * 12, each=2000, start=TEN - HOUR))
    for minute in range(1, 4):
        one.log[0] += [b"{"] * 40
        flow(one, [Producer()], minute)
    assert ("HighRejectRate", "firing") in one.delivered()
    assert standing(one) == ("unhealthy", "inconclusive", "data_fault")


def test_old_events_that_were_read_just_now_are_not_fresh(rig):
    one = rig()
    one.step([*traffic([GOOD] * 14, start=TEN - DAY), pair(experiment="y")], at=TEN + SECOND)
    assert one.status().n and standing(one) == ("stale", "inconclusive", "stale")


def test_a_reset_does_not_turn_a_loss_into_a_pass(rig):
    one, producers = rig(), [Producer(lift=turning(0, -0.01), each=100)]
    one.step(traffic([GOOD] * 7 * 288, each=10, start=TEN - 7 * DAY))
    flow(one, producers, 120)
    operations.reset_baseline(one.store, one.settings, SeriesKey("x"), one.now)
    one.step()
    assert one.status().gate.cause == "reset"
    for minute in range(121, 160):
        flow(one, producers, minute)
        assert one.status().gate.verdict != "pass"
    assert one.status().gate.cause == "worse"


def test_a_series_whose_exposures_stop_is_stale_before_they_have_all_matured(rig):
    one, (_, apart) = rig(defaults={"attribution": "40m"}), separate(6000)
    records = [record for record in apart if "arm" not in record]
    states = []
    for minute in range(1, 81):
        due = [r for r in records if (r["timestamp"] - TEN) // MINUTE == minute - 1]
        one.step(due, at=TEN + minute * MINUTE)
        states.append(one.status("delayed").state)
    assert (states[59], states[79]) == ("warming_up", "stale") and one.status("delayed").pending

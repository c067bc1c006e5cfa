"""Every event is judged once however late it is, and series by series. At the default timings, unless said."""

import numpy as np
import pytest

from streamwatch.engine.evaluate import leader, operations
from streamwatch.metrics import Exporter
from streamwatch.monitor.state import MonitorState
from streamwatch.series import SeriesKey
from streamwatch.sources.table import RecordTable
from streamwatch.store import monitors
from streamwatch.times import DAY, HOUR, MINUTE, to_millis
from tests.engine.producers import BAD, GOOD, Producer, flow, turning
from tests.engine.test_worker import same
from tests.records import EVERY, TEN, pair, traffic

on_sqlite = pytest.mark.parametrize("store_address", ["sqlite"], indirect=True)


def judged(one, experiment="x"):
    """How many events the gate has weighed."""
    with one.store.transaction() as db:
        return (
            MonitorState.decode(monitors.state(db, SeriesKey(experiment).id)[1])
            .gate.sequences["mean"]
            .moments.n
        )


def drain(one):
    for _ in range(3):
        one.step(at=one.now + EVERY + MINUTE)


def fired(one, experiment="x"):
    return [incident.firing.alert for incident in one.store.incidents(SeriesKey(experiment))]


def exported(one, name, experiment="x"):
    lines = Exporter().exposition(one.worker.snapshot, one.now).decode().splitlines()
    [line] = (line for line in lines if line.startswith(f'streamwatch_{name}{{experiment="{experiment}"'))
    return float(line.split()[-1])


@on_sqlite
@pytest.mark.parametrize("delay", [6, 60])
@pytest.mark.parametrize("config", [{}, {"evaluate_every": "1m", "grace": "5s"}], ids=["defaults", "quick"])
def test_an_experiment_that_is_delivered_late_alerts_as_its_punctual_neighbour_does(rig, delay, config):
    one, producers = rig(**config), [Producer("x", turning(90)), Producer("late", turning(90), delay)]
    flow(one, producers, 90)
    assert [one.status(name).gate.verdict for name in ("x", "late")] == ["pass", "pass"]
    flow(one, producers, 110)
    for name in ("x", "late"):
        assert ("MeanDecay" in one.status(name).alerts, one.status(name).gate.verdict) == (True, "fail")
        assert "StaleInput" not in fired(one, name)
    drain(one)
    assert [judged(one, name) for name in ("x", "late")] == [producer.sent for producer in producers]


@pytest.mark.parametrize("partition", [0, 1])
def test_a_collapse_on_hosts_that_are_an_hour_behind_alerts(rig, partition):
    one, producers = (
        rig(partitions=2),
        [Producer(), Producer(lift=turning(100), delay=60, partition=partition)],
    )
    flow(one, producers, 100)
    assert (one.status().state, one.status().gate.verdict) == ("behind", "pass")
    assert (exported(one, "late_ratio"), one.status().n) == pytest.approx((0.5, 4800), rel=0.1)
    flow(one, producers, 120)
    assert "MeanDecay" in one.status().alerts and one.status().gate.verdict == "fail"
    drain(one)
    assert judged(one) == sum(producer.sent for producer in producers)
    by_event_time = one.store.slices(SeriesKey("x"), TEN - HOUR, TEN)
    assert sum(piece.summary.n for piece in by_event_time) == 60 * 40


@on_sqlite
@pytest.mark.parametrize("neighbours", [[], [Producer("y")], [Producer("y", partition=1)]])
@pytest.mark.parametrize("backlog", [0, 20])
def test_a_series_that_flows_two_hours_behind_is_judged_and_shown_as_behind(rig, neighbours, backlog):
    one, producers = rig(partitions=2), [Producer(delay=120), *neighbours]
    flow(one, producers, backlog, is_read=False)
    flow(one, producers, 30)
    for minute in range(31, 80):
        flow(one, producers, minute)
        assert (one.status().state, one.status().gate.verdict) == ("behind", "pass")
    assert (one.delivered(), one.store.incidents()) == ([], [])
    assert exported(one, "delay_seconds") == pytest.approx(7200, abs=120)
    assert to_millis(one.status().time) >= one.now - 2 * HOUR - 2 * EVERY


def test_another_experiments_slow_partition_holds_a_series_back_no_longer_than_the_lag_limit(rig):
    one, producers = rig(partitions=2), [Producer("x", turning(80)), Producer("slow", delay=55, partition=1)]
    flow(one, producers, 100)
    assert to_millis(one.status().time) >= one.now - EVERY - one.settings.limits.lag
    assert "MeanDecay" in one.status().alerts and one.status().gate.verdict == "fail"
    assert (("MeanDecay", "firing") in one.delivered(), one.worker.snapshot.stream_alerts) == (True, [])


@on_sqlite
def test_a_backlog_beside_a_slow_partition_gives_no_pass_from_an_hour_ago(rig):
    one, producers = rig(partitions=2), [Producer("x", turning(100)), Producer("slow", delay=55, partition=1)]
    flow(one, producers, 149, is_read=False)
    for minute in range(150, 160):
        flow(one, producers, minute)
        assert one.status().gate.verdict != "pass"
    assert "MeanDecay" in one.status().alerts


@on_sqlite
def test_a_fast_host_in_a_backlog_makes_no_other_event_late(rig):
    good, clean, mixed = traffic([GOOD] * 24, each=1000), rig(), rig()
    records = [
        one | {"experiment": "fast", "timestamp": one["timestamp"] + 50 * MINUTE} if at % 100 == 0 else None
        for at, one in enumerate(good)
    ]
    mixed.log[0] += [each for both in zip(good, records, strict=True) for each in both if each]
    clean.step(good, at=TEN + 2 * HOUR)

    def some(timeout, poll=mixed.stream.poll):
        """The backlog comes in many polls, with saves between them."""
        start, [table] = mixed.stream.positions["events", 0], poll(timeout)
        mixed.stream.positions["events", 0] = min(start + 1500, len(mixed.log[0]))
        return [RecordTable(table.origin, table.frame.head(1500), table.raw)]

    mixed.stream.poll = some
    for _ in range(0, len(mixed.log[0]), 1500):
        mixed.step(at=clean.now)
    del mixed.stream.poll
    for one in (clean, mixed):
        one.step(at=one.now + MINUTE)
    assert same(mixed.history(), clean.history()) and mixed.worker.snapshot.progress.late == 0


@on_sqlite
@pytest.mark.parametrize("timestamp", ["soon", TEN + 30 * MINUTE], ids=["unreadable", "punctual"])
def test_one_odd_timestamp_in_a_series_that_is_behind_costs_only_itself(rig, timestamp):
    one, producers = rig(), [Producer(delay=60), Producer("y")]
    flow(one, producers, 30)
    one.log[0].append(pair(timestamp=timestamp))
    flow(one, producers, 88)
    ends = [to_millis(evaluation.time) for evaluation in one.history()]
    assert ends == list(range(TEN - HOUR + EVERY, TEN + 26 * MINUTE, EVERY))


@on_sqlite
def test_old_events_alone_are_judged_but_keep_no_series_green(rig):
    one = rig()
    flow(one, [Producer()], 80)
    flow(one, [Producer(delay=600)], 95)
    assert (one.status().state, one.status().gate.cause) == ("stale", "stale")
    flow(one, [Producer(delay=600)], 200)
    assert one.status().alerts == ["StaleInput"]
    assert one.history()[-1].late == pytest.approx(60 * 40, rel=0.25), "the window stays a window"
    flow(one, [Producer(lift=turning(0), delay=600)], 220)
    assert "MeanDecay" in one.status().alerts


@on_sqlite
@pytest.mark.parametrize("reset", [False, True])
def test_late_events_from_better_times_hide_no_loss(rig, reset):
    one, producers = rig(), [Producer(lift=turning(20, -0.02)), Producer(delay=180)]
    flow(one, producers, 30)
    if reset:
        operations.reset_baseline(one.store, one.settings, SeriesKey("x"), one.now)
    for minute in range(31, 90):
        flow(one, producers, minute)
        assert one.status().gate.verdict != "pass"
    assert (one.status().gate.cause == "worse", "too_late" in one.worker.snapshot.progress.rejected) == (
        reset,
    ) * 2


@on_sqlite
def test_events_from_beyond_retention_are_counted_and_not_judged(rig):
    one = rig()
    flow(one, [Producer()], 80)
    one.log[0] += traffic([BAD] * 5, start=TEN - 12 * DAY)
    flow(one, [Producer()], 91)
    assert (one.status().state, one.worker.snapshot.progress.rejected) == ("healthy", {"too_late": 1000})


@on_sqlite
@pytest.mark.parametrize("every", [15, 30])
def test_a_job_that_delivers_in_batches_is_not_stale_between_them(rig, every):
    one, job = rig(), Producer()
    for minute in range(1, 6 * every):
        one.step(at=TEN + minute * MINUTE)
        if minute % every == 0:
            random = np.random.default_rng(minute)
            one.step(
                [record for past in range(minute - every, minute) for record in job.records(past, random)]
            )
        assert minute <= every or one.status().gate.verdict == "pass"
    assert one.store.incidents() == []
    for _ in range(4):
        one.step(at=one.now + every * MINUTE // 2)
    assert one.status().alerts == ["StaleInput"]


def test_a_straggler_is_judged_once_and_does_not_make_a_stopped_series_green(rig):
    one = rig()
    flow(one, [Producer()], 30)
    drain(one)
    assert (one.status().state, one.status().n) == ("stale", 1200)
    one.step([pair(timestamp=TEN - DAY)])
    assert (one.status().state, one.status().n, one.status().late) == ("stale", 1201, 1)
    one.restart()
    drain(one)
    assert (judged(one), len(one.history()), fired(one)) == (1201, 6, ["StaleInput"])


@on_sqlite
def test_a_backfill_of_many_old_intervals_is_judged_whole(rig):
    one = rig()
    flow(one, [Producer()], 11)
    one.log[0] += traffic([BAD] * 300, each=5, start=TEN - 2 * DAY)
    drain(one)
    assert judged(one) == 11 * 40 + 1500


@on_sqlite
def test_lag_is_alerted_on_while_a_join_has_work_in_every_turn(rig, monkeypatch):
    one = rig(partitions=2)
    one.stream.assignment = [("events", 0)]
    monkeypatch.setattr(leader, "run_joins", lambda *_: True)
    monkeypatch.setattr("streamwatch.engine.live.worker._LONGEST_LEAD", 0)
    for one.now in (TEN, TEN + 6 * MINUTE):
        one.worker.read(0)
        one.worker.cycle()
    assert one.delivered() == [("ConsumerLag", "firing")]


@on_sqlite
def test_a_backfill_into_a_running_daemon_closes_as_fast_as_it_is_written(rig):
    one, start = rig(), TEN - 30 * DAY
    one.step()
    for hour, name in enumerate("xxy"):
        one.step(traffic([GOOD] * 12, 20, start + hour * HOUR, experiment=name), at=one.now + 1000)
    assert (len(one.history()), len(one.history("y")), one.worker.snapshot.progress.late) == (24, 11, 0)

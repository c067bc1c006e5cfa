"""Each event counts once, and event time decides. On both databases."""

import pytest

from benchmarks.faults.checks import differ
from streamwatch.engine.evaluate import joiner, operations, upkeep
from streamwatch.errors import InputError
from streamwatch.series import SeriesKey
from streamwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.records import EVERY, TEN, pair, separate, traffic

DECAY = [0.02] * 16 + [-0.03] * 3


def same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    return not any(differ(a.model_dump(), b.model_dump()) for a, b in zip(ours, theirs, strict=True))


def live(one, records, each=200):
    for start in range(0, len(records), each):
        one.step(records[start : start + each], at=records[start : start + each][-1]["timestamp"])
    one.step(at=one.now + MINUTE)


def test_bad_records_are_counted_and_the_offset_moves_on(rig):
    one = rig()
    one.step([pair(), None, b"\xff\x7b", b"[]", pair()])
    one.step(at=TEN + HOUR // 2)
    assert one.status().n == 2
    assert one.worker.snapshot.progress.rejected == {"tombstone": 1, "invalid_json": 1, "not_an_object": 1}
    assert [letter.offset for letter in one.store.dead_letters()] == [3, 2, 1]
    one.restart()
    one.step()
    assert one.stream.positions == {("events", 0): 5}
    assert (one.worker.snapshot.progress.accepted, one.status().n) == (0, 2)


def test_an_event_from_the_future_makes_no_other_late(rig):
    one = rig()
    for stamp in (TEN, TEN + DAY, TEN + MINUTE, TEN + 2 * MINUTE):
        one.step([pair(timestamp=stamp)], at=one.now + MINUTE)
    one.step(at=TEN + 10 * MINUTE)
    progress = one.worker.snapshot.progress
    assert (one.status().n, progress.late, progress.rejected) == (3, 0, {"future_timestamp": 1})


def test_an_experiment_without_scores_says_why_and_harms_no_other(rig):
    one = rig()
    one.step([pair(score_a=None, score_b=None)] * 30 + [pair(experiment="y")])
    one.step(at=TEN + 10 * MINUTE)
    assert one.status("y").mean.value == 0.25
    assert (one.status().ue, one.status().rejected) == (None, {"no_scores": 30})
    assert "no_scores" in one.status().absent["ue"]


@pytest.mark.parametrize(("rows_a_series", "is_put_off"), [(100_000, True), (1, False)])
def test_a_backlog_of_few_events_a_series_is_evaluated_at_its_end_as_live_traffic_is(
    rig, monkeypatch, rows_a_series, is_put_off
):
    monkeypatch.setattr("streamwatch.engine.live.worker._BACKLOG_ROWS", 1)
    monkeypatch.setattr("streamwatch.engine.live.worker._ROWS_A_SERIES", rows_a_series)
    monkeypatch.setattr("streamwatch.engine.live.worker._LONGEST_PAUSE", 600)
    records, steady, behind = traffic(DECAY), rig(), rig()
    live(steady, records)
    behind.now = steady.now
    for start in range(0, len(records) - 400, 400):
        behind.log[0][:] = records[: start + 400]
        behind.worker.read(0)
        behind.log[0][:] = records
        behind.worker.cycle()
    assert (len(behind.history()) < 3) == is_put_off
    behind.step()
    behind.step(at=behind.now + MINUTE)
    assert same(behind.history(), steady.history())


def test_a_backlog_with_one_partition_far_ahead_gives_what_live_traffic_gives(rig):
    records, steady, behind = traffic(DECAY), rig(), rig(partitions=2)
    live(steady, records)
    behind.log[:] = records[::2], records[1::2]
    behind.stream.assignment = [("events", 0)]
    behind.step(at=steady.now - MINUTE)
    assert not behind.history()
    behind.restart()
    behind.step()
    behind.step(at=steady.now)
    assert same(behind.history(), steady.history())
    assert "MeanDecay" in behind.status().alerts


def test_a_late_event_joins_its_interval_and_runs_no_detector_again(rig):
    one = rig()
    one.step([pair(), pair(timestamp=TEN + EVERY + MINUTE)], at=TEN + EVERY + MINUTE)
    one.step([pair()])
    one.step(at=TEN + 3 * EVERY)
    assert [evaluation.n for evaluation in one.history()] == [1, 3]
    assert one.worker.snapshot.progress.late == 1


def test_silence_removes_the_figures_and_keeps_the_incident(rig):
    one = rig()
    live(one, traffic(DECAY))
    assert one.status().ue
    one.step(at=one.now + HOUR + 2 * EVERY)
    assert (one.status().ue, one.status().gate.verdict) == (None, "inconclusive")
    assert {"StaleInput", "MeanDecay"} <= set(one.status().alerts)


@pytest.mark.parametrize(("lifts", "is_told"), [(DECAY, True), (DECAY + [0.02] * 12, False)])
def test_catching_up_pages_only_for_incidents_that_are_still_open(rig, lifts, is_told):
    one = rig()
    one.log[0] += traffic(lifts, each=2000)
    one.step(at=TEN + len(lifts) * EVERY)
    one.step(at=one.now + MINUTE)
    delivered = one.delivered()
    assert "MeanDecay" in [incident.firing.alert for incident in one.store.incidents()]
    assert (("MeanDecay", "firing") in delivered, delivered.count("retrain")) == (is_told, is_told)
    assert bool(delivered) == is_told


def test_leases_that_last_for_one_save_hold_no_message_back(rig):
    one, records = rig(), traffic(DECAY)
    live(one, records[:3200])
    for start in range(3200, len(records), 50):
        one.worker, one.stream = one.new_worker()
        one.worker.read(0)
        one.log[0] += records[start : start + 50]  # So the worker is never at the end when it saves.
        one.now = records[start + 49]["timestamp"]
        one.worker.cycle()
    assert ("MeanDecay", "firing") in one.delivered()


def test_duplicates_are_known_across_partitions_and_restarts(rig):
    one = rig(partitions=2)
    one.step([pair(id=1), pair(id=1), pair(id=2)])
    one.restart()
    one.step([pair(id=2), pair(id=3)], partition=1)
    one.step(at=TEN + 2 * EVERY)
    assert one.status().n == 3


def test_a_worker_that_lost_its_partition_saves_nothing(rig):
    one = rig()
    one.log[0] += [pair()] * 10
    frozen = one.worker
    frozen.read(0)
    one.restart()
    one.step()
    frozen.cycle()
    one.step(at=TEN + 2 * EVERY)
    assert (one.status().n, frozen.snapshot.progress.accepted) == (10, 0)


def test_each_replica_shows_the_merged_whole_and_each_decision_is_taken_once(rig):
    records, alone, shared = traffic(DECAY), rig(), rig(partitions=2, limits={"lag": "1d"})
    live(alone, records)
    workers = [shared.new_worker([number])[0] for number in range(2)]
    shared.log[:] = records[::2], records[1::2]
    for shared.now in (alone.now - MINUTE, alone.now, alone.now + SECOND):
        for worker in workers:
            worker.read(0)
            worker.cycle()
    assert same(shared.history(), alone.history())
    assert [worker.snapshot.results(shared.now)[0].n for worker in workers] == [2400, 2400]
    assert sorted(shared.delivered(), key=str) == sorted(alone.delivered(), key=str) != []


def test_exposures_stay_pending_until_their_window_has_closed(rig):
    one = rig()
    exposures = [
        {"experiment": "x", "id": n, "timestamp": TEN, "uplift_score": n, "treatment": n % 2}
        for n in range(10)
    ]
    one.step(
        exposures + [{"id": n, "outcome": 1, "timestamp": TEN + MINUTE} for n in (7, 9)], at=TEN + MINUTE
    )
    one.step(at=TEN + HOUR)
    assert (one.status().pending, one.status().auuc, one.history()) == (10, None, [])
    one.step(at=TEN + DAY + 2 * EVERY)
    assert (one.status().pending, one.status().n, one.status().ate.value) == (0, 10, pytest.approx(0.4))


def test_a_missing_outcome_is_not_zero_while_its_partition_is_behind(rig):
    one = rig(partitions=2, defaults={"attribution": "10m"})
    joined, apart = separate(600)
    one.log[:] = [r for r in apart if "experiment" in r], [r for r in apart if "experiment" not in r]
    one.stream.assignment = [("events", 0)]
    one.step(at=TEN + 2 * HOUR)
    one.step(at=TEN + 3 * HOUR)
    assert (one.status("delayed").pending, one.history("delayed")) == (600, [])
    one.restart()
    one.step()
    one.step(at=TEN + 4 * HOUR)
    reference = rig()
    reference.step(joined, at=TEN + 2 * HOUR)
    reference.step(at=TEN + 4 * HOUR)
    assert same(one.history("delayed"), reference.history("delayed"))


def test_the_limit_on_pending_rows_holds_one_series_back_and_alerts(rig):
    one = rig(limits={"pending_per_series": 5})
    half = {"experiment": "x", "timestamp": TEN, "arm": "a", "score": 1}
    one.step([half | {"id": n} for n in range(5)])
    one.step([half | {"id": 5}, half | {"id": 6, "experiment": "y"}])
    assert (one.status().pending, one.status("y").pending) == (5, 1)
    assert one.delivered() == [("LimitReached", "firing")]


@pytest.mark.parametrize("each", [200, 10])
def test_a_stray_exposure_holds_no_series_back(rig, each):
    one, stray = rig(), {"experiment": "x", "id": 1, "timestamp": TEN, "uplift_score": 1, "treatment": 1}
    one.log[0].append(stray)
    live(one, traffic([0.02] * 6, each), each)
    assert len(one.history()) == 6


def test_a_partition_that_ended_inside_an_old_incident_pages_nobody(rig):
    one, lifts = rig(partitions=2), DECAY + [0.02] * 12
    one.log[:] = traffic(lifts, each=2000), [pair(experiment="ended", timestamp=TEN + 18 * EVERY + MINUTE)]
    one.step(at=TEN + len(lifts) * EVERY)
    assert "MeanDecay" in one.status().alerts
    assert "not yet caught up" in one.status().gate.reason
    one.step(at=one.now + MINUTE)
    one.step(at=one.now + MINUTE)
    assert one.delivered() == [("StaleInput", "firing")]
    live(one, traffic([-0.03] * 2, each=2000, start=TEN + len(lifts) * EVERY), each=2000)
    assert "retrain" in one.delivered(), "the trigger that was never sent must not use up the cooldown"


@pytest.mark.parametrize("pace", [0, 1])
def test_a_stuck_or_slow_clock_on_one_partition_does_not_silence_the_rest(rig, pace):
    one, records = rig(partitions=2), traffic(DECAY)
    for start in range(0, len(records), 200):
        one.step(records[start : start + 200], at=records[start + 199]["timestamp"])
        one.step([pair(experiment="old", timestamp=TEN - DAY + pace * start)], one.now + SECOND, partition=1)
    assert ("MeanDecay", "firing") in one.delivered()


def test_after_a_canary_the_version_that_stays_is_watched_for_silence(rig):
    one = rig()
    records = traffic([0.02] * 20, 10, version="7") + traffic([0.02] * 3, 10, TEN + EVERY, version="8")
    live(one, sorted(records, key=lambda record: record["timestamp"]), each=10)
    assert one.delivered() == []
    one.step(at=one.now + 2 * HOUR)
    assert [(open.firing.alert, open.firing.version) for open in one.store.incidents()] == [
        ("StaleInput", "7")
    ]


def test_outcomes_that_stop_are_no_reason_to_retrain(rig):
    one = rig(defaults={"attribution": "10m"}, evaluate_every="2m")
    records = [r for r in separate(30_000)[1] if "arm" not in r]
    one.step([r for r in records if "experiment" in r or r["timestamp"] < TEN + 9 * EVERY], at=TEN + HOUR)
    one.step(at=TEN + HOUR + 3 * EVERY)
    delivered = one.delivered()
    assert (("NoOutcomes", "firing") in delivered, "retrain" in delivered) == (True, False)


def test_a_rejected_record_from_the_future_leaves_silence_noticed(rig):
    one = rig()
    one.step([pair(), pair(score_a=None, timestamp=TEN + 1000 * DAY)])
    one.step(at=TEN + 2 * HOUR)
    one.step(at=one.now + MINUTE)
    assert one.status().alerts == ["StaleInput"]


def test_a_shorter_attribution_costs_the_waiting_exposures_nothing(rig):
    one = rig()
    one.step([r for r in separate(120)[1] if "arm" not in r], at=TEN + 2 * HOUR)
    one.restart(defaults={"attribution": "30m"})
    one.step([{"id": "other", "outcome": 1, "timestamp": one.now}])
    for hours in (4, 26):
        one.step(at=TEN + hours * HOUR)
    assert (one.history("delayed")[-1].n, one.history("delayed")[-1].rejected) == (120, {})


def test_outcomes_past_the_limit_are_a_gap(rig):
    one = rig(limits={"pending": 5})
    for start in (0, 5):
        one.step([{"id": start + n, "outcome": 1, "timestamp": TEN} for n in range(5)])
    assert one.delivered() == [("LimitReached", "firing"), ("DataGap", "firing")]


def test_repeats_count_alike_live_and_in_a_backlog(rig):
    records, steady, behind = [pair(id=1, timestamp=TEN + n * 40 * MINUTE) for n in range(4)], rig(), rig()
    live(steady, records, each=1)
    behind.step(records, at=steady.now)
    assert [one.worker.snapshot.progress.accepted for one in (steady, behind)] == [1, 1]


def test_many_halves_are_joined_by_shards_to_the_same_result(rig, monkeypatch):
    halves, histories = [r for r in separate(1200)[1] if "arm" in r], []
    for large in (10**6, 150):
        monkeypatch.setattr(joiner, "_LARGE", large)
        monkeypatch.setattr(joiner, "_ROWS", large)
        monkeypatch.setattr(joiner, "_SHARDS", 4)
        one = rig()
        one.step(halves, at=TEN + HOUR)
        one.step(at=TEN + HOUR + 3 * EVERY)
        histories.append(one.history("split"))
    assert same(*histories)
    assert (histories[1][-1].n, histories[1][-1].match_rate) == (1200, 1)


def test_another_interval_over_existing_state_is_refused_with_the_remedy(rig):
    with pytest.raises(InputError, match=r"evaluate_every is 1m.*Set it back to 5m"):
        rig().restart(evaluate_every="1m")


def test_new_bounds_apply_from_then_on(rig):
    one = rig()
    one.step([pair(score_b=4)] * 3)
    one.restart(defaults={"bounds": [0, 1]})
    one.step([pair(score_b=4), pair()])
    one.step(at=TEN + 2 * EVERY)
    status = one.status()
    assert (status.n, status.rejected, status.observed_range) == (4, {"out_of_bounds": 1}, (0.25, 4))
    assert status.floor.low <= status.floor.value <= status.ue.value <= status.ue.high


def test_a_new_version_is_held_against_the_last(rig):
    one = rig()
    live(one, traffic([0.02] * 14, version="1") + traffic([-0.03] * 4, start=TEN + 14 * EVERY, version="2"))
    assert one.delivered() == [("VersionRegression", "firing")]


def test_a_reset_of_the_baseline_ends_the_incident(rig):
    one = rig()
    live(one, traffic(DECAY))
    one.delivered()
    operations.reset_baseline(one.store, one.settings, SeriesKey("x"), one.now)
    one.step()
    assert (one.status().state, ("MeanDecay", "resolved") in one.delivered()) == ("warming_up", True)
    assert one.status().gate.verdict == "inconclusive"


def test_old_summaries_are_merged_then_dropped_and_idle_series_forgotten(rig):
    one = rig(window="10m", retention={"windows": 3, "evaluations": 4, "idle_series": "1h"})
    live(one, traffic([0.02] * 20, each=10), each=10)
    slices = one.store.slices(SeriesKey("x"), 0, one.now)
    assert [(end - start, summary.n) for start, end, summary in slices] == [(2 * EVERY, 20)] * 2 + [
        (EVERY, 10)
    ] * 2
    assert len(one.history()) == 4
    one.step(at=one.now + 2 * HOUR)
    assert one.store.evaluated() == {}


@pytest.mark.parametrize(("after", "told"), [(MINUTE, [("LimitReached", "firing")]), (DAY + MINUTE, [])])
def test_a_replica_that_does_not_know_a_receiver_leaves_its_urgent_messages_for_a_day(rig, after, told):
    one = rig(limits={"series": 1})
    one.step([pair(), pair(experiment="y")])
    with one.store.transaction(write=True) as db:
        upkeep.trim(db, one.settings.model_copy(update={"notify": []}), one.now + after)
    assert one.delivered() == told


def test_copies_of_halves_that_another_replica_reads_are_counted(rig):
    one = rig(partitions=2)
    workers = [one.new_worker([number])[0] for number in range(2)]
    halves = [{"experiment": "x", "id": 1, "timestamp": TEN, "arm": arm, "score": 1} for arm in "ab"]
    one.log[:] = halves, halves
    for one.now in (TEN, TEN + HOUR):
        for worker in workers:
            worker.read(0)
            worker.cycle()
    progress = [worker.snapshot.progress for worker in workers]
    assert [(each.accepted, each.rejected) for each in progress] == [(2, {}), (0, {"duplicate": 2})]


def test_an_exposure_that_comes_after_its_outcomes_were_dropped_is_counted(rig):
    one = rig(defaults={"attribution": "10m"})
    one.step([{"id": 1, "outcome": 1, "timestamp": TEN}])
    one.step(at=TEN + DAY + HOUR)
    one.step([{"experiment": "x", "id": 1, "timestamp": TEN, "uplift_score": 1, "treatment": 1}])
    one.step(at=one.now + 2 * EVERY)
    assert one.worker.snapshot.progress.rejected == {"late_exposure": 1}

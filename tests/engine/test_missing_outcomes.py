"""An outcome that is late or lost is no 0. All traffic is simulated, and judged at the default 5m and 1h."""

import numpy as np
import pytest

from streamwatch.engine.finite.replay import Replay
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.summary import merge
from streamwatch.times import HOUR, MINUTE, SECOND
from tests.engine.routes import ROUTES
from tests.engine.test_join_time import is_whole, made
from tests.records import EVERY, TEN, table

UNKNOWN = "outcome_unknown"


def deliver(one, until, written, every=5):
    """Go on to the minute `until`, with the records that `written` gives for each minute."""
    for minute in range((one.now - TEN) // MINUTE, until, every):
        one.now = TEN + (minute + every) * MINUTE - 2 * SECOND
        one.worker.save()
        records = [row for own in range(minute, minute + every) for row in written(own)]
        one.step(records, at=TEN + (minute + every) * MINUTE)


def outcomes(minute, experiment="x", part=slice(None)):
    return made("outcomes", minute, experiment)[part]


@pytest.mark.parametrize("punctual", [{}, {"experiment": "x"}], ids=["unnamed", "named"])
def test_a_series_waits_for_the_slower_of_two_producers(rig, punctual):
    one = rig(defaults={"attribution": "40m"})

    def late(minute):
        """The people of even minutes convert after 20 minutes, and the others just within their window."""
        soon, slow = (outcomes(minute - wait, part=slice(1, 2)) for wait in (0, 19))
        return (
            [] if minute % 2 else soon + [row | {"timestamp": row["timestamp"] + 19 * MINUTE} for row in slow]
        )

    def written(minute):
        first = [row | punctual for row in outcomes(minute, part=slice(1))]
        return made("exposures", minute) + first + late(minute - 15)

    deliver(one, 110, written)
    assert len(one.history()) >= 6 and is_whole(one.history())


def test_late_outcomes_are_awaited_while_only_those_of_others_come(rig):
    one = rig(defaults={"attribution": "21m"})

    def written(minute):
        return made("exposures", minute) + outcomes(minute, "y") + outcomes(minute - 60)

    deliver(one, 130, written)
    assert len(one.history()) >= 6 and is_whole(one.history())


def test_a_producer_that_is_later_than_the_whole_window_is_traced_and_then_awaited(rig):
    one = rig(window="15m", defaults={"attribution": "21m"})

    def written(minute):
        named = [row | {"experiment": "x"} for row in outcomes(minute, part=slice(1))]
        return made("exposures", minute) + named + outcomes(minute - 40, part=slice(1, 2))

    deliver(one, 140, written)
    assert (one.history()[-1].ate.value, one.history()[-1].n) == (1, 60)


def trial(minute, wait=40, each=60):
    """A minute's exposures, and their outcomes, which come up to `wait` minutes later. The effect is 0.4."""
    random, exposures, converted = np.random.default_rng(minute), [], []
    for n in range(each):
        own = {"id": f"{minute} {n}", "timestamp": TEN + minute * MINUTE + n * MINUTE // each}
        exposures.append(own | {"experiment": "x", "treatment": n % 2})
        if random.random() < 0.1 + 0.4 * (n % 2):
            converted.append(
                own | {"timestamp": own["timestamp"] + int(random.random() * wait * MINUTE), "outcome": 1}
            )
    return exposures + converted


def with_outage(minutes, lost, **shape):
    """Return the records in order of time, without the outcomes of a range of minutes."""
    rows = sorted(
        (row for minute in range(minutes) for row in trial(minute, **shape)), key=lambda row: row["timestamp"]
    )
    kept = (row for row in rows if "outcome" not in row or (row["timestamp"] - TEN) // MINUTE not in lost)
    return [row for row in kept if row["timestamp"] < TEN + minutes * MINUTE]


def by_minute(records):
    minutes = {}
    for row in records:
        minutes.setdefault((row["timestamp"] - TEN) // MINUTE, []).append(row)
    return lambda minute: minutes.get(minute, [])


def assert_no_zeros(one, alerts):
    assert [f"{name} {state}" for name, state in one.delivered()] == alerts
    effects = [each.ate for each in one.history() if each.ate]
    assert all(each.high > 0.37 for each in effects)
    stored = merge(piece.summary for piece in one.store.slices(SeriesKey("x"), 0, 2**62))
    assert stored.rejected[UNKNOWN] > 0 and stored.uplift.outcome.mean == pytest.approx(0.3, abs=0.02)


def test_outcomes_that_stop_are_unknown_until_they_are_back(rig):
    one, written = rig(defaults={"attribution": "40m"}), by_minute(with_outage(360, range(150, 270)))
    deliver(one, 260, written, every=10)
    assert (one.status().ate, one.status().gate.cause, one.status().alerts) == (
        None,
        "stale",
        ["NoOutcomes"],
    )
    deliver(one, 360, written, every=10)
    assert_no_zeros(one, ["NoOutcomes firing", "NoOutcomes resolved"])
    assert one.status().gate.cause == "better"


def test_a_backlog_that_is_read_in_pieces_has_no_zeros_either(rig):
    one, records = rig(defaults={"attribution": "40m"}), with_outage(270, range(150, 270))
    for start in range(0, len(records), 1500):
        one.step(records[start : start + 1500], at=TEN + 48 * HOUR + start)
    one.step(at=one.now + 2 * EVERY)
    assert "NoOutcomes" in one.status().alerts
    assert not any(
        "EffectDecay" in each.alerts or (each.ate and each.ate.high < 0.37) for each in one.history()
    )


@pytest.mark.parametrize("name", ["replay", "parquet", "analyze", "shards"])
def test_files_whose_outcomes_end_early_give_the_true_effect(name, tmp_path):
    config = {"window": "6h", "defaults": {"attribution": "40m"}}
    found = ROUTES[name](with_outage(240, range(120, 240)), config, tmp_path)
    assert found.series["x"].ate.value == pytest.approx(0.4, abs=0.03)
    assert found.series["x"].n == 80 * 60 and found.rejected[UNKNOWN] >= 115 * 60


def decisions(records, **rules):
    settings = Settings(defaults=rules)
    with Replay(settings) as replay:
        replay.read([table(records, settings)])
        return list(replay.decisions())


def alerts_of(taken):
    return [
        f"{one.alert} {one.state}" if one.type == "alert" else one.type
        for one in taken
        if one.type != "evaluation"
    ]


def test_an_outage_that_is_shorter_than_the_attribution_is_no_decay():
    taken = decisions(with_outage(400, range(120, 170), wait=3), attribution="3h")
    assert alerts_of(taken) == ["NoOutcomes firing", "NoOutcomes resolved"]


def test_outcomes_that_are_dated_by_an_hourly_job_are_all_used():
    records = [
        row | {"timestamp": (row["timestamp"] // HOUR + 1) * HOUR} if "outcome" in row else row
        for row in with_outage(300, (), wait=3)
    ]
    taken = decisions(records, attribution="70m")
    assert not alerts_of(taken) and not any(one.rejected for one in taken) and len(taken) >= 45


def test_exposures_of_a_stream_without_any_outcome_give_no_effect(rig):
    one = rig()
    one.step([row for row in trial(0) if "treatment" in row], at=TEN + MINUTE)
    one.step(at=TEN + 24 * HOUR + 3 * EVERY)
    last = one.history()[-1]
    assert (last.ate, last.rejected, "NoOutcomes" in last.alerts) == (None, {UNKNOWN: 60}, True)


def test_outcomes_that_never_match_give_no_effect():
    records = [row | {"id": "other"} if "outcome" in row else row for row in with_outage(90, ())]
    taken = decisions(records, attribution="40m")
    assert alerts_of(taken) == ["NoOutcomes firing"] and taken[-1].ate is None


@pytest.mark.parametrize(("later", "cause"), [(5 * HOUR, "data_fault"), (24 * HOUR + 2 * EVERY, "better")])
def test_a_pending_exposure_to_the_other_arm_holds_the_first_verdict_back(rig, later, cause):
    one, first = rig(), [row for minute in range(5) for row in trial(minute)]
    again = [
        row | {"timestamp": row["timestamp"] + later, "treatment": 1 - row["treatment"]}
        for row in first
        if "treatment" in row
    ]
    one.step([row for row in first if "treatment" in row], at=TEN + EVERY)
    one.step([row for row in first if "outcome" in row], at=TEN + 9 * EVERY)
    one.step(again[:120], at=again[119]["timestamp"])
    one.step(at=TEN + 26 * HOUR)
    [result] = one.history()
    assert (result.n, result.rejected, result.gate.cause) == (300, {}, cause)


@pytest.mark.parametrize("each", [60, 8])
def test_outcomes_whose_ids_stop_matching_are_no_decay(each):
    records = [
        row | {"id": f"new {row['id']}"} if "outcome" in row and row["timestamp"] > TEN + 5 * HOUR else row
        for row in with_outage(420, (), wait=1, each=each)
    ]
    taken = decisions(records, attribution="30m")
    assert alerts_of(taken) == ["NoOutcomes firing"] and taken[-1].ate is None
    during = [one.ate for one in taken if one.type == "evaluation" and "NoOutcomes" in one.alerts]
    assert all(ate is None or ate.value > 0.3 for ate in during)


def test_zeros_that_a_producer_fills_in_reach_neither_the_detector_nor_the_store(rig):
    one = rig()

    def written(minute):
        rows = trial(minute)
        converted = {row["id"] for row in rows if "outcome" in row and not 80 <= minute < 100}
        return [row | {"outcome": int(row["id"] in converted)} for row in rows if "treatment" in row]

    deliver(one, 120, written, every=10)
    assert_no_zeros(one, ["NoOutcomes firing", "NoOutcomes resolved"])

"""Joins go by the clocks of their own series and outcomes. At the default 5m and 1h."""

import numpy as np
import pytest

from streamwatch.store import schema
from streamwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.records import TEN, pair

EACH = 4  # Ids a minute


def made(kind, minute, experiment="x"):
    """Simulated rows of one minute. B's half comes 2 minutes after A's, and the treated convert after 20."""
    rows = []
    for n in range(EACH):
        at = TEN + minute * MINUTE + n * MINUTE // EACH
        own = {"experiment": experiment, "id": f"{experiment} {minute} {n}", "timestamp": at}
        if kind == "halves":
            rows += [own | {"arm": "a", "score": 0}]
            rows += [own | {"id": f"{experiment} {minute - 2} {n}", "arm": "b", "score": 1}] * (minute >= 2)
        elif kind == "exposures":
            rows += [own | {"uplift_score": n, "treatment": n % 2}]
        elif kind == "outcomes" and minute >= 20 and n % 2:
            rows += [{"id": f"{experiment} {minute - 20} {n}", "timestamp": at, "outcome": 1}]
        elif kind == "pairs":
            rows += [pair(experiment=experiment, timestamp=at)]
    return rows


def live(one, until, *producers, every=2):
    """Go on to the minute `until`. A producer is a kind, a delay in minutes, a partition and an experiment."""
    for minute in range((one.now - TEN) // MINUTE, until, every):
        one.now = TEN + (minute + every) * MINUTE - 2 * SECOND
        one.worker.save()
        for kind, delay, partition, experiment in producers:
            for own in range(max(minute - delay, 0), minute + every - delay):
                one.log[partition] += made(kind, own, experiment)
        one.step(at=TEN + (minute + every) * MINUTE)


PUNCTUAL = ("pairs", 0, 0, "y")


def is_whole(history):
    """Whether each window has all its exposures, and all their outcomes."""
    sizes = [min(5 * EACH * (at + 1), 60 * EACH) for at in range(len(history))]
    return [(each.n, each.ate.value, each.rejected, each.late) for each in history] == [
        (n, 1, {}, 0) for n in sizes
    ]


@pytest.mark.parametrize(("delay", "partition"), [(6, 0), (120, 0), (120, 1)])
def test_late_halves_wait_for_their_partners(rig, delay, partition):
    one = rig(partitions=1 + partition)
    one.step(at=TEN + max(delay - 4, 0) * MINUTE)
    live(one, delay + 30, PUNCTUAL, ("halves", delay, partition, "x"))
    assert [(each.n, each.match_rate) for each in one.history()][:3] == [(5 * EACH * k, 1) for k in (1, 2, 3)]
    assert (one.status().state, one.status().delay_seconds) == ("behind", pytest.approx(60 * delay, abs=150))


@pytest.mark.parametrize(
    ("exposures", "outcomes", "partition"),
    [(6, 6, 0), (120, 120, 0), (120, 120, 1), (120, 0, 0), (0, 120, 0), (0, 120, 1)],
)
def test_late_exposures_and_outcomes_wait_for_each_other(rig, exposures, outcomes, partition):
    one = rig(partitions=1 + partition, defaults={"attribution": "21m"})
    producers = ("exposures", exposures, 0, "x"), ("outcomes", outcomes, partition, "x")
    live(one, max(exposures, outcomes) + 56, PUNCTUAL, *producers, every=4)
    assert len(one.history()) >= 4 and is_whole(one.history())


def test_late_outcomes_are_awaited_among_the_punctual_ones_of_another_series(rig):
    one, kinds = rig(defaults={"attribution": "21m"}), ("exposures", "outcomes")
    live(
        one,
        176,
        *((kind, delay, 0, name) for kind in kinds for delay, name in ((0, "y"), (120, "x"))),
        every=4,
    )
    assert len(one.history()) >= 4 and is_whole(one.history())


def test_a_slow_partition_of_others_holds_joins_back_by_the_lag_at_most(rig):
    one = rig(partitions=2, defaults={"attribution": "21m"})
    for minute in range(0, 40, 2):
        one.log[1].append(pair(experiment="slow", timestamp=one.now - 55 * MINUTE))
        live(one, minute + 2, ("halves", 0, 0, "h"), ("exposures", 0, 0, "x"), ("outcomes", 0, 0, "x"))
    assert (len(one.history("h")), len(one.history())) == (6, 2)
    assert is_whole(one.history())


def test_outcomes_that_stall_and_catch_up_are_no_zeros(rig):
    one, exposures = rig(defaults={"attribution": "21m"}), ("exposures", 0, 0, "x")
    live(one, 80, exposures, ("outcomes", 0, 0, "x"), every=4)
    live(one, 124, exposures, every=4)
    one.log[0] += [row for minute in range(80, 124) for row in made("outcomes", minute)]
    live(one, 144, exposures, ("outcomes", 0, 0, "x"), every=4)
    assert len(one.history()) >= 22 and is_whole(one.history())


def test_outcomes_that_never_come_back_are_told(rig):
    one, exposures = rig(defaults={"attribution": "21m"}), ("exposures", 0, 0, "x")
    live(one, 60, exposures, ("outcomes", 0, 0, "x"), every=4)
    live(one, 140, exposures, every=4)
    assert "NoOutcomes" in one.status().alerts


def test_a_backfill_beside_live_traffic_is_joined_whole_within_minutes(rig):
    one = rig()
    one.step(at=TEN + 3 * DAY)
    begun = 3 * 24 * 60
    live(one, begun + 4, PUNCTUAL)
    rows = {
        kind: [row for minute in range(140) for row in made(kind, minute)]
        for kind in ("exposures", "outcomes")
    }
    halves = [row for minute in range(62) for row in made("halves", minute, "h")]
    np.random.default_rng(0).shuffle(halves)
    for burst in (rows["exposures"], halves[::2], rows["outcomes"], halves[1::2]):
        one.step(burst, at=one.now + 20 * SECOND)
    live(one, begun + 14, PUNCTUAL)
    assert len(one.history()) == 28 and is_whole(one.history()[:24])
    assert (one.history("h")[11].n, one.history("h")[11].match_rate) == (60 * EACH, 1)


def test_halves_of_a_stuck_clock_do_not_wait_for_ever(rig):
    one = rig()
    for minute in range(1, 30, 2):
        rows = [row | {"timestamp": TEN, "id": minute} for row in made("halves", 2)[:2]]
        one.step(rows, at=TEN + HOUR + minute * MINUTE)
    assert one.status().pending <= 6  # Of 30


def test_an_old_backlog_that_its_partition_has_passed_is_joined_at_once(rig):
    one, kinds = rig(defaults={"attribution": "21m"}), ("exposures", "outcomes")
    rows = [row for minute in range(90) for kind in kinds for row in made(kind, minute)]
    one.step([*rows, pair(experiment="y", timestamp=TEN + 3 * HOUR)], at=TEN + 9 * DAY)
    assert len(one.history()) == 18 and is_whole(one.history()[:14])


@pytest.mark.parametrize("age", [0, DAY])
def test_outcomes_that_are_late_within_a_backlog_are_awaited(rig, age):
    one = rig(defaults={"attribution": "21m"})
    for since, until in ((0, 200), (200, 240)):
        minutes = range(since, until)
        rows = [
            row for minute in minutes for row in made("exposures", minute) + made("outcomes", minute - 120)
        ]
        one.step(rows, at=TEN + until * MINUTE + age)
    assert len(one.history()) >= 10 and is_whole(one.history())


def test_one_arm_that_is_written_before_the_other_waits_for_it(rig):
    one, rows = rig(partitions=2), [row for minute in range(62) for row in made("halves", minute)]
    one.step(at=TEN + DAY)
    for number, arm in enumerate("ab"):
        one.step([row for row in rows if row["arm"] == arm], at=one.now + MINUTE, partition=number)
        one.step(at=one.now + 20 * SECOND)
    one.step(at=one.now + 10 * MINUTE)
    assert (one.history()[11].n, one.history()[11].match_rate) == (60 * EACH, 1)


def test_a_backfill_waits_for_a_replica_that_is_seconds_behind(rig):
    one, rows = rig(partitions=2), [row for minute in range(182) for row in made("halves", minute)]
    one.now = TEN + 9 * DAY
    workers = [one.new_worker([number])[0] for number in range(2)]
    for step, start in enumerate(range(0, len(rows), 80)):
        for at, row in enumerate(rows[start : start + 80]):
            one.log[at % 3 == 0].append(row)
        one.now += SECOND
        for worker in workers[: 1 if 4 < step < 14 else 2]:
            worker.read(0)
            worker.cycle()
    assert len(one.history()) > 30 and {each.match_rate for each in one.history()} == {1}


def test_the_late_outcomes_of_others_hold_no_join_back(rig):
    one = rig(defaults={"attribution": "21m"})
    one.step(made("exposures", 0), at=TEN + MINUTE)
    for minute in range(1, 42):
        foreign = {"id": "other", "outcome": 1, "timestamp": one.now - 4 * HOUR}
        own = foreign | {"timestamp": one.now}
        one.step([*made("exposures", minute), *made("outcomes", minute), foreign, own], at=one.now + MINUTE)
    assert len(one.history()) >= 3 and is_whole(one.history())


@pytest.mark.parametrize("kind", ["halves", "exposures", "outcomes"])
def test_a_damaged_chunk_costs_only_its_rows_and_is_a_gap(rig, kind):
    one = rig(defaults={"attribution": "21m"})
    producers = [(name, 0, 0, "x") for name in ("halves", "exposures", "outcomes")]
    live(one, 24, PUNCTUAL, *producers, every=4)
    with one.store.transaction(write=True) as db:
        db.execute(schema.pending.update().where(schema.pending.c.kind == kind).values(frame=b"\0"))
    live(one, 52, PUNCTUAL, *producers, every=4)
    assert ("DataGap", "firing") in one.delivered()
    assert len(one.history("y")) == 10 and one.history()


def test_a_few_late_hosts_hold_no_halves_back(rig):
    one = rig()
    for minute in range(0, 40, 2):
        rows = made("halves", minute - 180)[:1] + made("halves", minute) + made("halves", minute + 1)
        one.step(rows, at=TEN + (minute + 2) * MINUTE)
    assert one.history()[-1].time.timestamp() * 1000 == TEN + 30 * MINUTE

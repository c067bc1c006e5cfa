"""Of repeated ids the first counts, an outcome counts once, and what is used for nothing is told. On every path."""

import json
import time

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from streamwatch.cli import app
from streamwatch.engine.finite.sampling import Sample
from streamwatch.events.duplicates import with_first
from streamwatch.settings.root import Settings
from streamwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.engine.routes import ROUTES, write
from tests.records import EVERY, TEN, pair, table, traffic

CONFLICT = "conflicting_duplicate"
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def five_each():
    """Simulated 0/1 scores of 300 users, who come five times in ten minutes."""
    random = np.random.default_rng(0)
    a, b = (random.permutation(1500) < 1500 * mean for mean in (0.6, 0.52))
    return [
        pair(id=f"u{n % 300}", timestamp=TEN + 400 * n, score_a=int(a[n]), score_b=int(b[n]))
        for n in range(1500)
    ]


def exposure(id, **fields):
    return {
        "experiment": "x",
        "timestamp": TEN,
        "id": id,
        "uplift_score": id / 200,
        "treatment": id % 2,
    } | fields


def outcome(id, **fields):
    return {"timestamp": TEN + 7 * HOUR, "id": id, "outcome": 1} | fields


def halves(count):
    return [
        {"experiment": "x", "timestamp": TEN + n, "id": n, "arm": arm, "score": n % 3 + (arm == "b")}
        for n in range(count)
        for arm in "ab"
    ]


def run(tmp_path, command, records, *flags):
    write(path := tmp_path / "events.csv", records)
    done = CliRunner().invoke(app, [command, str(path), "--format=json", *flags])
    assert done.exit_code == 0, done.stderr
    if command == "report":
        return json.loads(done.stdout)["results"][0], done.stderr
    return [one for one in map(json.loads, done.stdout.splitlines()) if "gate" in one][-1], done.stderr


@pytest.mark.parametrize("command", ["report", "replay"])
def test_a_user_as_the_id_holds_the_verdict_back_and_the_remedy_works(tmp_path, command):
    result, _ = run(tmp_path, command, five_each())
    assert (result["n"], sum(result["rejected"].values()), result["gate"]["cause"]) == (
        300,
        1200,
        "data_fault",
    )
    assert "--field unit=" in result["gate"]["reason"]
    result, _ = run(tmp_path, command, five_each(), "--field", "unit=id")
    assert (result["n"], result["rejected"], result["mean"]["value"]) == (1500, {}, pytest.approx(-0.08))
    assert result["gate"]["verdict"] == "fail" if command == "report" else result["gate"]["verdict"] != "pass"


@every_route
def test_of_one_id_and_time_the_first_counts(route, tmp_path):
    found = route([pair(id=1, score_a=0.5, score_b=b) for b in (0.6, 0.1, 0.9, 0.6)], {}, tmp_path)
    assert found.series["x"].mean.value == pytest.approx(0.1)
    assert found.series["x"].rejected == found.rejected == {CONFLICT: 2, "duplicate": 1}


@pytest.mark.parametrize("rate", [0.5, 0.005])
def test_a_live_topic_whose_id_is_the_user_raises_an_alert_with_the_remedy(rig, rate):
    one, scores = rig(), (np.random.default_rng(0).random((18_000, 2)) < rate).tolist()
    records = [
        pair(id=n % 3000, timestamp=TEN + 100 * n, score_a=int(a), score_b=int(b))
        for n, (a, b) in enumerate(scores)
    ]
    for start in range(0, len(records), 3000):
        one.step(records[start : start + 3000], at=records[start + 2999]["timestamp"])
    one.step(at=one.now + MINUTE)
    status = one.status()
    assert (status.n, sum(status.rejected.values()), status.gate.cause) == (3000, 15_000, "data_fault")
    (incident,) = one.store.incidents()
    assert incident.firing.alert == "HighRejectRate" and "`unit`" in incident.firing.summary


def test_copies_with_a_later_time_are_harmless_and_stand_beside_the_result(rig):
    one, records = rig(), traffic([0.05] * 2)
    one.step(records, at=TEN + 2 * EVERY)
    one.restart()
    one.step([record | {"timestamp": record["timestamp"] + SECOND} for record in records])
    one.step(at=TEN + 3 * EVERY + MINUTE)
    assert (one.status().n, one.status().rejected, one.status().alerts) == (400, {"duplicate": 400}, [])


@every_route
def test_ids_that_are_exposed_in_both_arms_are_a_fault(route, tmp_path):
    for later in (0, 10 * MINUTE, 2 * HOUR):
        again = [exposure(n, treatment=1 - n % 2, timestamp=TEN + later) for n in range(80)]
        records = [*map(exposure, range(200)), *again, outcome(1), outcome(999, timestamp=TEN + 2 * DAY)]
        result = route(records, {"window": "3h"}, tmp_path).series["x"]
        assert (result.n, result.rejected, result.gate.cause) == (200, {CONFLICT: 80}, "data_fault")


@every_route
def test_an_outcome_is_credited_once(route, tmp_path):
    again = [
        exposure(n, timestamp=TEN + 2 * k * HOUR, uplift_score=k) for k in (1, 2, 3) for n in range(1, 100, 2)
    ]
    records = [
        *map(exposure, range(200)),
        *again,
        *map(outcome, range(100)),
        outcome(999, timestamp=TEN + 2 * DAY),
    ]
    result = route(records, {"window": "8h"}, tmp_path).series["x"]
    assert (result.n, result.ate.value, result.rejected) == (200, 0, {"repeated_exposure": 150})
    assert result.gate.cause != "data_fault"


def test_an_exposure_is_known_after_it_was_scored_and_counts_anew_after_a_pause(rig):
    one = rig(window="4d", defaults={"attribution": "2h"})
    for hours in (0, 1.5, 3, 6):
        at = TEN + int(hours * HOUR)
        one.step([exposure(1, timestamp=at), outcome(1, timestamp=at)], at=at + SECOND)
        one.restart()
    one.step(at=TEN + DAY)
    assert (one.history()[-1].n, one.history()[-1].rejected) == (2, {"repeated_exposure": 2})


@every_route
def test_an_outcome_before_the_exposure_does_not_hide_the_one_after(route, tmp_path):
    records = [outcome(1, timestamp=TEN - 10 * MINUTE), exposure(0), exposure(1), exposure(2), exposure(3)]
    records += [outcome(1, timestamp=TEN + MINUTE, outcome=value) for value in (4, 2)]
    result = route([*records, outcome(999, timestamp=TEN + 2 * DAY)], {}, tmp_path).series["x"]
    assert (result.ate.value, result.rejected) == (2, {CONFLICT: 1})


def test_two_systems_under_one_arm_are_a_fault_whose_remedy_is_told(tmp_path):
    scores = {"a": 0.5, "c1": 0.6, "c2": 0.1}
    records = [one | {"arm": arm, "score": score} for one in halves(50)[::2] for arm, score in scores.items()]
    (config := tmp_path / "config.yaml").write_text("mappings: [{arm_a: [a], arm_b: [c1, c2]}]")
    result, told = run(tmp_path, "report", records, "-c", str(config))
    assert (result["gate"]["cause"], result["rejected"]) == ("data_fault", {CONFLICT: 50})
    assert "under `challengers`" in told


@pytest.mark.parametrize("name", [name for name in ROUTES if name != "daemon"])
def test_outcomes_that_meet_no_exposure_are_told(name, tmp_path):
    outcomes = [outcome(n, timestamp=TEN + MINUTE) for n in range(30)]
    assert ROUTES[name](halves(30) + outcomes, {}, tmp_path).rejected == {"unused_outcome": 30}
    assert ROUTES[name]([*halves(30), exposure(1), *outcomes], {}, tmp_path).rejected.keys() == {
        "outcome_pending"
    }


def test_check_tells_of_unused_outcomes_and_of_conflicts():
    def hints(records):
        return " ".join(Sample([table(records, Settings())], Settings(), TEN + DAY).hints(TEN + DAY))

    assert "used for nothing" in hints([*halves(3), outcome(1)])
    assert "`unit`" in hints(five_each())
    assert not hints([exposure(1), outcome(1), outcome(2)])


@pytest.mark.parametrize(("exposed", "is_told"), [([], True), ([500, 501], True), ([1, 500], False)])
def test_the_daemon_tells_of_outcomes_only_if_none_meets_an_exposure(rig, exposed, is_told):
    one, outcomes = rig(defaults={"attribution": "10m"}), [outcome(n, timestamp=TEN) for n in range(100)]
    one.step([*halves(30), *map(exposure, exposed), *outcomes], at=TEN + SECOND)
    one.step(at=TEN + 30 * MINUTE)
    assert (("UnusedOutcomes", "firing") in one.delivered()) == is_told
    one.step([exposure(7, timestamp=one.now), outcome(7, timestamp=one.now)])
    one.step(at=one.now + 3 * HOUR)
    assert not one.worker.snapshot.stream_alerts


@pytest.mark.parametrize("step", [0, 10])
@every_route
def test_many_halves_of_one_id_pair_in_their_order(route, step, tmp_path):
    records = [one | {"id": 1, "timestamp": TEN + step * (n // 2)} for n, one in enumerate(halves(3000))]
    began = time.process_time()
    result = route(records, {"duplicates": {"within": 0}}, tmp_path).series["x"]
    assert (result.n, result.mean.value, result.std, result.match_rate) == (3000, 1, 0, 1)
    assert time.process_time() - began < 5  # Trying all nine million pairs takes longer.


def test_a_repeat_is_held_against_the_earliest_row_within_reach():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({name: random.integers(1, top, 500) for name, top in (("print", 30), ("time", 90))})
    listed = rows.rows()
    firsts = [
        next(at for at, (p, t) in enumerate(listed) if p == own and abs(t - time) <= 4)
        for own, time in listed
    ]
    found = with_first(rows.with_columns(digest=1), 4)
    assert dict(found.select("number", "first").rows()) == {
        at: first for at, first in enumerate(firsts) if first < at
    }


@pytest.mark.parametrize("command", ["report", "replay"])
def test_a_few_conflicts_do_not_turn_true_copies_into_faults(tmp_path, command):
    once = traffic([0.05] * 12, each=1000)
    result, _ = run(tmp_path, command, once + once[::10] + [one | {"score_b": 1} for one in once[1::1700]])
    assert (result["gate"]["verdict"], result["rejected"]) == ("pass", {"duplicate": 1200, CONFLICT: 8})

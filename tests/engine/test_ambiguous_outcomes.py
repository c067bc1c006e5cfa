"""A delayed outcome that repeats its exposure's treatment is a fault on every route, until the mapping declares it."""

from functools import partial

import pytest

from streamwatch.engine.finite.sampling import Sample
from streamwatch.settings.root import Settings
from streamwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.engine.routes import ROUTES, by_daemon
from tests.engine.test_routes_agree import CONFIG, comparable
from tests.records import TEN, table

AMBIGUOUS = "ambiguous_outcome"
PATIENCE = 13 * DAY  # A series waits 24 windows for its first outcome.
EVERY_ROUTE = {
    **{name: ROUTES[name] for name in ("replay", "jsonl", "analyze", "shards")},
    "daemon with restarts": partial(by_daemon, batches=2, wait=PATIENCE),
}
CLOSING = {"id": "nobody", "outcome": 1.0, "timestamp": TEN + 4 * HOUR}  # All windows are over by then.


def exposures(people=200, **fields):
    return [
        {"experiment": "x", "id": str(i), "treatment": i % 2, "timestamp": TEN + i * SECOND, **fields}
        for i in range(people)
    ]


def outcomes(people=200, every=3, delay=MINUTE, **fields):
    return [
        one | {"outcome": 1.0, "timestamp": one["timestamp"] + delay, **fields}
        for one in exposures(people)[::every]
    ]


def is_held_back(gate):
    return gate.cause == "data_fault" and "delayed_outcomes" in gate.reason


@pytest.mark.parametrize("route", EVERY_ROUTE)
@pytest.mark.parametrize(
    "records",
    [exposures(uplift_score=0.5) + outcomes(), outcomes() + exposures()],
    ids=["ranked, exposures first", "plain, outcomes first"],
)
def test_each_person_counts_once_and_there_is_no_verdict(route, records, tmp_path):
    found = EVERY_ROUTE[route]([*records, CLOSING], CONFIG, tmp_path)
    result = found.series["x"]
    assert (result.n, result.rejected[AMBIGUOUS], found.rejected[AMBIGUOUS]) == (200, 67, 67)
    assert is_held_back(result.gate)


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_declared_outcomes_are_credited_as_if_they_were_bare(route, tmp_path):
    exposed = exposures(uplift_score=0.5, version="v2")
    bare = [*outcomes(treatment=None), *exposed, CLOSING]
    repeating = [*outcomes(uplift_score=0.5, treatment="email"), *exposed, CLOSING]
    found = EVERY_ROUTE[route](repeating, CONFIG | {"mappings": [{"delayed_outcomes": True}]}, tmp_path)
    assert comparable(found) == pytest.approx(comparable(ROUTES["analyze"](bare, CONFIG, tmp_path)))
    assert (found.series["x"].n, found.series["x"].ate.value) == (200, pytest.approx(0.33 - 0.34))


@pytest.mark.parametrize("route", ["replay", "analyze"])
def test_rare_outcomes_are_a_fault_though_they_are_few_of_the_records(route, tmp_path):
    records = [*exposures(1500), *outcomes(1500, every=37), CLOSING]
    assert is_held_back(ROUTES[route](records, CONFIG, tmp_path).series["x"].gate)


@pytest.mark.parametrize("route", ["analyze", "shards"])
@pytest.mark.parametrize("change", [lambda one: {"id": one["id"] + ".0"}, lambda _: {"timestamp": None}])
def test_outcomes_are_found_with_a_float_for_an_id_or_without_a_time(route, change, tmp_path):
    records = exposures() + [one | change(one) for one in outcomes()]
    assert ROUTES[route](records, CONFIG, tmp_path).rejected[AMBIGUOUS] == 67


@pytest.mark.parametrize(
    "complete", [outcomes(metric="click"), outcomes(experiment="y"), outcomes(delay=31 * MINUTE)]
)
def test_a_complete_event_that_could_be_no_outcome_of_the_exposure_counts(complete, tmp_path):
    assert AMBIGUOUS not in ROUTES["analyze"](exposures() + complete, CONFIG, tmp_path).rejected


def test_a_stray_exposure_does_not_hold_a_plain_test_back(tmp_path):
    found = ROUTES["analyze"](exposures(1) + outcomes(every=1), CONFIG, tmp_path)
    assert found.rejected[AMBIGUOUS] == 1
    assert found.series["x"].gate.cause != "data_fault"


@pytest.mark.parametrize("order", [1, -1])
def test_a_daemon_that_keeps_running_finds_them_in_different_batches(rig, order):
    one = rig(**CONFIG)
    for records in [exposures(), outcomes()][::order]:
        one.step(records, at=TEN + 5 * MINUTE)
    assert one.worker.snapshot.progress.rejected == {AMBIGUOUS: 67}


@pytest.mark.parametrize("first", [0, 1])
def test_replicas_that_read_the_two_at_the_same_time_find_them(rig, first):
    one = rig(2, **CONFIG)
    workers = [one.new_worker([number])[0] for number in (0, 1)]
    one.log[0] += exposures()
    one.log[1] += outcomes()
    one.now += 5 * MINUTE
    for worker in workers:
        worker.read(0)
    for worker in (workers[first], workers[1 - first]):
        worker.cycle()
    assert workers[1 - first].snapshot.progress.rejected == {AMBIGUOUS: 67}


@pytest.mark.parametrize("order", [1, -1])
def test_outcomes_that_leave_out_the_version_hold_both_series_back(rig, order):
    one = rig(**CONFIG | {"window": "1h"})
    for records in [exposures(version="v2"), outcomes()][::order]:
        one.restart()
        one.step(records, at=TEN + 5 * MINUTE)
    one.step([CLOSING], at=CLOSING["timestamp"])
    one.step(at=one.now + DAY)
    held = {key.version: is_held_back(one.store.history(key)[0].gate) for key in one.store.evaluated()}
    assert held == {"": True, "v2": True}


def test_where_no_ids_are_remembered_the_lack_of_outcomes_holds_the_verdict_back(rig):
    one = rig(**CONFIG, duplicates={"within": 0})
    one.step(exposures(1500), at=TEN + 25 * MINUTE)
    one.step(outcomes(1500), at=TEN + 26 * MINUTE)
    one.step([CLOSING], at=CLOSING["timestamp"])
    one.step(at=one.now + PATIENCE)
    exposed = one.history()[:5]
    assert AMBIGUOUS not in exposed[-1].rejected
    assert [past.gate.cause for past in exposed] == 5 * ["data_fault"]


@pytest.mark.parametrize("exposed", [exposures(), exposures(id="another")])
def test_check_names_the_remedy_even_if_its_sample_has_no_id_in_both(exposed):
    settings = Settings()
    sample = Sample([table(exposed + outcomes(), settings)], settings, TEN + HOUR)
    assert any("delayed_outcomes: true" in hint for hint in sample.hints(TEN + HOUR))

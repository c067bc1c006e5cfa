"""A producer puts request ids where a name belongs. The limits are small; all times are the defaults."""

import pytest

from streamwatch.series import SeriesKey
from streamwatch.times import HOUR, MINUTE
from tests.records import TEN, pair

LIMITS = {"series": 60, "series_per_experiment": 30}
BURST = TEN + 2 * HOUR


def run(one, start, until, records=lambda now: ()):
    for now in range(start, until, 5 * MINUTE):
        one.step([record | {"timestamp": now} for record in records(now)], at=now + MINUTE)


@pytest.mark.parametrize(
    ("field", "values"),
    [("experiment", {}), ("version", {}), ("experiment", {"score_a": None, "score_b": None, "treatment": 1})],
    ids=["experiments", "versions", "exposures that wait"],
)
def test_a_burst_raises_one_alert_and_makes_room_again(rig, field, values):
    one, sparse = rig(limits=LIMITS, defaults={"health": {"stale_after": "3h"}}), SeriesKey("x", "sparse")
    one.step([pair(metric="sparse")])
    one.step([pair(id=1, timestamp=BURST, **{field: f"r{n}"}, **values) for n in range(80)], at=BURST)
    new = SeriesKey("x")._replace(**{field: "real"})
    run(one, BURST + 5 * MINUTE, BURST + 50 * MINUTE, lambda now: [pair(**{field: "real"})] * 10)
    assert one.store.evaluated().keys() == {sparse, new}
    assert [evaluation.n for evaluation in one.store.history(sparse)] == [1]
    assert len(one.store.history(new)) >= 4
    assert one.delivered() == [("LimitReached", "firing"), ("LimitReached", "resolved")]


def test_a_burst_within_the_limits_is_not_missed_when_it_is_over_but_a_lone_series_is(rig):
    one = rig()
    one.step([pair(experiment="lone", timestamp=BURST - HOUR)], at=BURST - HOUR)
    one.step([pair(experiment=f"r{n}", timestamp=BURST) for n in range(25)], at=BURST)
    for minutes in (10, 20, 120, 130):
        one.step(at=BURST + minutes * MINUTE)
    assert one.delivered() == [("StaleInput", "firing")]
    assert one.status("lone").alerts == ["StaleInput"]
    assert len(one.store.evaluated()) == 26


def test_stray_versions_supersede_no_real_one(rig):
    one = rig()
    one.step([pair(version="v1")] * 10)
    one.step([pair(version=f"r{n}", timestamp=TEN + 10 * MINUTE) for n in range(25)], at=TEN + 10 * MINUTE)
    for minutes in (20, 120, 130):
        one.step(at=TEN + minutes * MINUTE)
    assert one.worker.snapshot.result(SeriesKey("x", version="v1"), one.now).alerts == ["StaleInput"]

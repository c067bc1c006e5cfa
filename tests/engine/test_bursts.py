"""A producer puts request ids where a name belongs. The limits are small; all times are the defaults."""

from streamwatch.series import SeriesKey
from streamwatch.times import HOUR, MINUTE
from tests.records import TEN, pair

BURST = TEN + 2 * HOUR


def run(one, start, until, records=lambda now: ()):
    for now in range(start, until, 5 * MINUTE):
        one.step([record | {"timestamp": now} for record in records(now)], at=now + MINUTE)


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

"""A series whose state cannot be read or evaluated costs only itself."""

import pytest

from streamwatch.engine.evaluate import operations
from streamwatch.monitor import Monitor
from streamwatch.series import SeriesKey
from streamwatch.store import schema
from streamwatch.times import MINUTE
from tests.engine.test_worker import live
from tests.records import EVERY, TEN, traffic

X = SeriesKey("x")
DAMAGE = {
    "monitor": schema.series.update().where(schema.series.c.id == X.id).values(monitor=b"\x02\xc1"),
    "standing": schema.series.update().where(schema.series.c.id == X.id).values(standing="{"),
    "summary": schema.summaries.update().where(schema.summaries.c.series == X.id).values(body=b"nonsense"),
}


def both(one, intervals):
    start = TEN + (one.now - TEN + EVERY // 2) // EVERY * EVERY
    records = [r for name in "xy" for r in traffic([0.05] * intervals, 50, start, experiment=name)]
    live(one, sorted(records, key=lambda record: record["timestamp"]), each=100)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_series_is_set_aside_until_it_is_reset(rig, damage):
    one = rig()
    both(one, 3)
    with one.store.transaction(write=True) as db:
        db.execute(DAMAGE[damage])
    one.restart(notify=one.settings.notify)
    both(one, 3)
    assert (one.status().state, one.status().gate.cause, one.status().mean) == ("broken", "broken", None)
    assert "damaged" in one.status().gate.reason or "ValidationError" in one.status().gate.reason
    assert (one.status("y").n, one.status("y").gate.verdict) == (300, "pass")
    assert one.delivered() == [("BrokenSeries", "firing")]

    operations.reset_baseline(one.store, one.settings, X, one.now)
    both(one, 3)
    assert (one.status().n, one.status().gate.verdict) == (300 if damage == "summary" else 450, "pass")
    assert one.delivered() == [("BrokenSeries", "resolved")]


def test_a_damaged_sample_shows_when_its_window_is_merged_and_the_others_are_merged_all_the_same(rig):
    one = rig(window="10m")
    both(one, 3)
    with one.store.transaction(write=True) as db:
        db.execute(
            schema.summaries.update().where(schema.summaries.c.series == X.id).values(sample=b"nonsense")
        )
    assert one.status().state != "broken"
    both(one, 1)
    assert one.status().state == "broken" and "damaged" in one.status().gate.reason
    first = one.store.slices(SeriesKey("y"), 0, one.now)[0]
    assert (first.end - first.start, first.summary.sample.pairs.height) == (2 * EVERY, 100)


def test_a_series_that_cannot_be_evaluated_goes_on_whole_once_it_can(rig, monkeypatch):
    one, step = rig(), Monitor.step_in_stages
    with monkeypatch.context() as patch:
        patch.setattr(
            Monitor, "step_in_stages", lambda self, *rest: 1 / 0 if self.key == X else step(self, *rest)
        )
        both(one, 3)
        assert "ZeroDivisionError" in one.status().gate.reason and len(one.history("y")) == 3
    both(one, 3)
    assert [each.n for each in one.history()] == [each.n for each in one.history("y")]
    assert one.status().gate.verdict == "pass"


def test_forgetting_a_broken_series_ends_its_alerts(rig):
    one = rig()
    both(one, 4)
    for _ in range(2):
        one.step(at=one.now + 10 * MINUTE)
    with one.store.transaction(write=True) as db:
        db.execute(DAMAGE["monitor"])
    operations.forget(one.store, one.settings, [X], one.now)
    assert [bool(incident.resolved) for incident in one.store.incidents(X)] == [True]
    assert X not in one.store.evaluated()

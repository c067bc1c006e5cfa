"""Series that are evaluated together get the decisions that each would get alone."""

from streamwatch.engine.evaluate import evaluator, leader
from streamwatch.times import HOUR
from tests.records import EVERY, TEN, traffic


def decided(one):
    records = [
        *traffic([0.02] * 24, 30, experiment="steady"),
        *traffic([0.02] * 16 + [-0.2] * 8, 30, experiment="fallen"),
        *traffic([0.02] * 3, 30, TEN + 5 * EVERY, experiment="short"),
        *traffic([0.02] * 14, 30, experiment="renewed", version="1"),
        *traffic([-0.2] * 11, 30, TEN + 13 * EVERY, experiment="renewed", version="2"),
    ]
    one.step(records, at=TEN + 2 * HOUR)
    one.step(at=one.now + EVERY)
    alerts = {(each.firing.experiment, each.firing.alert, each.firing.time) for each in one.store.incidents()}
    return {key: one.store.history(key) for key in one.store.evaluated()}, alerts


def test_neither_a_batch_nor_the_end_of_a_turn_changes_a_decision(rig, monkeypatch):
    histories, alerts = together = decided(rig())
    assert sorted(map(len, histories.values())) == [3, 11, 14, 24, 24]
    assert {("fallen", "MeanDecay"), ("renewed", "VersionRegression")} <= {alert[:2] for alert in alerts}
    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "_FAMILIES_AT_ONCE", 1)
        assert decided(rig()) == together
    monkeypatch.setattr(leader, "_TURN_SECONDS", -1)  # Each turn ends after one step of each series.
    assert decided(rig()) == together

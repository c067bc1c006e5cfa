import pytest

from streamwatch.times import to_millis
from tests.monitor.driver import EVERY, Driver, number_of, pairs, seasoned, tallied


def warmed(**options):
    series = seasoned(**options)
    series.run(30)
    return series


def test_an_incident_has_one_trigger_with_its_data_range():
    series = warmed(retrain={"cooldown": "5m"})
    series.run(5, sd=0.1)
    series.run(100, lift=-0.01)  # the floor fell first; now the rest follows
    [trigger] = series.triggers
    assert len(series.firing) == 3
    assert (trigger.alerts, trigger.alert_ids) == (["FloorDecay"], [series.alert("FloorDecay").id])
    assert (number_of(trigger.data_from), trigger.data_to) == (30, trigger.time)


def test_its_id_is_the_same_on_a_replay_and_differs_between_series():
    def trigger_id(**options):
        series = warmed(**options)
        series.run(1, lift=-0.05)
        return series.triggers[0].id

    other = Driver().key._replace(version="v8")
    assert trigger_id() == trigger_id(restarts=True) != trigger_id(key=other)


def test_the_cooldown_survives_restarts_and_only_delays_an_incident_that_lasts():
    series = warmed(restarts=True)
    for _ in range(2):
        series.run(2, lift=-0.01)
        series.run(20, lift=0.04)
        assert not series.firing
    assert len(series.triggers) == 1
    series.run(60, lift=-0.01)
    first, second = series.triggers
    assert to_millis(second.time) - to_millis(first.time) == series.settings.defaults.retrain.cooldown
    assert first.id != second.id and number_of(second.data_from) == 74


def test_unhealthy_data_holds_it_back():
    series = warmed()
    assert "MeanDecay firing" in series.run(5, tallied, lift=-0.01, not_finite=200)
    assert series.triggers == []
    assert series.run(6, lift=-0.01) == ["HighRejectRate resolved", "retrain"]


def test_trouble_with_the_whole_stream_holds_it_back():
    series = warmed()
    assert "MeanDecay firing" in series.run(5, lift=-0.01, problems=["The topics are behind."])
    assert series.triggers == []
    assert series.run(1, lift=-0.01) == ["retrain"]


@pytest.mark.parametrize(("rules", "intervals"), [({}, 288), ({"retrain": {"after": "3h"}}, 36)])
def test_a_fall_that_could_be_a_bad_afternoon_triggers_only_once_it_has_lasted(rules, intervals):
    series = Driver(**rules)
    history = {at * EVERY: pairs(series.rng, n=30) for at in range(20)}
    series.monitor.adopt_baseline(series.monitor.learn_baseline(history), 0)
    series.run(400, lift=-0.01, n=30)
    first = min(
        message.time for message in series.messages if message.type == "alert" and "Decay" in message.alert
    )
    assert [number_of(each.time) - number_of(first) for each in series.triggers] == [intervals]

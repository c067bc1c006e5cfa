import pytest
from pydantic import ValidationError

from streamwatch.settings.root import Settings
from tests.monitor.driver import Driver, constant


def with_rule(**decay):
    return Driver(settings=Settings.model_validate({"window": "5m", "defaults": {"decay": decay}}))


def alerts_at(series, values):
    return [[each for each in series.feed(constant(value)) if each.startswith("UE")] for value in values]


def test_a_value_that_hovers_at_its_threshold_fires_and_resolves_once():
    series = with_rule(rule="threshold", thresholds={"ue": 0.15})
    found = alerts_at(series, [0.149, 0.151, 0.148, 0.152, 0.170])
    assert found == [["UEDecay firing"], [], [], [], ["UEDecay resolved"]]
    assert series.alert("UEDecay").summary == "The UE fell to 0.149, against a threshold of 0.15."
    assert len(series.messages) == 3  # with the trigger; nothing else has a threshold


def test_three_drops_in_a_row_fire_and_three_good_ones_resolve():
    series = with_rule(rule="drops", baseline={"ue": 1.0})
    found = alerts_at(series, [0.8, 0.8, 0.91, 0.8, 0.8, 0.8, 1.0, 1.0, 0.92, 1.0, 1.0, 1.0])
    assert {at: each for at, each in enumerate(found) if each} == {
        5: ["UEDecay firing"],
        11: ["UEDecay resolved"],
    }


def test_drops_are_from_a_learnt_baseline_that_may_be_negative():
    series = with_rule(rule="drops")
    assert not any(alerts_at(series, [-1.0] * 300 + [-0.85] * 5 + [-1.05] * 5))
    assert alerts_at(series, [-1.15] * 3)[-1] == ["UEDecay firing"]


def test_a_change_of_rule_ends_the_old_rules_alerts():
    series = Driver(decay={"rule": "threshold", "thresholds": {"mean": 0.1}})
    assert series.run(20) == ["MeanDecay firing", "retrain"]
    series.reload()
    assert series.run(20) == ["MeanDecay resolved"]


@pytest.mark.parametrize(
    ("decay", "cause"),
    [
        ({"rule": "threshold"}, "needs at least one of `thresholds`"),
        ({"margins": {"ue": -1}}, "0 or more"),
    ],
)
def test_rules_that_cannot_work_are_refused(decay, cause):
    with pytest.raises(ValidationError, match=cause):
        with_rule(**decay)

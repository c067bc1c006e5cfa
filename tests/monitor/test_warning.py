"""The early warning: B's disagreement with A."""

import numpy as np
import pytest
from pydantic import ValidationError

from streamwatch.monitor.status import SeriesView, Snapshot, Standing
from streamwatch.monitor.warning import with_warnings
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from tests.monitor.driver import Driver
from tests.summaries import of_disagreement

LOSS = SeriesKey("shadow", "brier", "v1", "trees")


def predictions(rng, sd=0.05, broken=0.0, n=300):
    a = rng.random(n)
    return of_disagreement(a, np.where(rng.random(n) < broken, rng.random(n), a + rng.normal(0, sd, n)))


def classes(rng, share=0.1, n=300):
    return of_disagreement(np.zeros(n), rng.random(n) < share)


def warmed(draw=predictions, **options):
    series = Driver(LOSS.disagreement, restarts=True, loss="brier", **options)
    assert series.run(40, draw) == []
    return series


@pytest.mark.parametrize(
    ("draw", "fault", "words"),
    [
        (predictions, {"broken": 1.0}, "may be broken"),
        (predictions, {"broken": 0.3}, "may be broken"),
        (predictions, {"sd": 0.0}, "falling back"),
        (classes, {"share": 0.4}, "may be broken"),
        (classes, {"share": 0.0}, "falling back"),
    ],
)
def test_a_shift_either_way_warns_and_never_retrains(draw, fault, words):
    series = warmed(draw, retrain={"after": "5m"})
    assert series.run(24, draw, **fault) == ["DisagreementShift firing"]
    assert words in series.alert("DisagreementShift").description
    assert series.gate.cause == "not_gated"
    assert series.run(40, draw) == ["DisagreementShift resolved"]


def test_an_hour_with_a_quarter_of_sixty_predictions_far_off_is_enough():
    settings = Settings(evaluate_every="1h", defaults={"loss": "brier"})
    series = Driver(LOSS.disagreement, settings=settings)
    assert series.run(48, predictions, n=60) == []
    a = series.rng.random(60)
    off = np.where(np.arange(60) < 15, 0.4, series.rng.normal(0, 0.05, 60))
    assert series.feed(of_disagreement(a, a + off)) == ["DisagreementShift firing"]


def test_the_statistic_is_the_mean_distance():
    last = warmed().last
    assert last.disagreement.low < 0.05 * np.sqrt(2 / np.pi) < last.disagreement.high
    assert last.normal["disagreement"].low < last.disagreement.value < last.normal["disagreement"].high
    assert last.mean is None


def test_the_rule_and_levels_of_the_losses_do_not_concern_it():
    series = warmed(decay={"rule": "threshold", "thresholds": {"mean": 0.1}, "baseline": {"mean": 1}})
    assert list(series.last.baseline.references) == ["disagreement"]
    assert series.run(3, predictions, broken=1.0) == ["DisagreementShift firing"]


def test_only_its_margin_can_be_set():
    assert warmed(decay={"margins": {"disagreement": 1}}).run(12, predictions, broken=1.0) == []
    with pytest.raises(ValidationError, match="only its margin"):
        Settings.model_validate({"defaults": {"decay": {"baseline": {"disagreement": 1}}}})


def test_a_new_version_may_disagree_more():
    assert warmed().successor("v2").run(30, predictions, sd=0.2) == []


@pytest.mark.parametrize(
    ("lift", "before", "after"), [(0.02, "better", "alert_open"), (-0.02, "worse", "worse")]
)
def test_it_holds_back_only_a_pass_and_only_of_its_own_models(lift, before, after):
    warner, own, other = warmed(), Driver(LOSS), Driver(LOSS._replace(challenger="net"))
    warner.run(2, predictions, broken=1.0)
    own.run(42, lift=lift)
    other.run(42, lift=lift)
    now = warner.end
    views = [
        SeriesView(
            one.key,
            Standing(firing=one.monitor.firing).after(
                [one.last], {"evaluated_at": now, "baseline": one.last.baseline}
            ),
        )
        for one in (own, other, warner)
    ]
    snapshot = Snapshot(views, unready=None, complete_at=now)
    assert [one.gate.cause for one in snapshot.results(now)] == [after, before, "not_gated"]
    assert snapshot.result(warner.key, now).state == "warning"
    assert snapshot.gate(now, "shadow", challenger="trees").cause == after  # The metric may be left out.
    replayed = with_warnings([own.evaluations[0], *warner.messages, own.last, other.last])
    assert [one.gate.cause for one in replayed if one.type == "evaluation"] == [before, after, before]


def test_three_far_predictions_alone_in_a_night_raise_no_warning():
    series = warmed(settings=Settings(evaluate_every="1h", defaults={"loss": "brier"}))
    night = of_disagreement(np.zeros(3), np.ones(3))
    assert series.run(3, predictions, n=10) + series.feed(night) == []
    assert series.feed(night, night, night) == ["DisagreementShift firing"]

import pytest

from benchmarks.overall_gate import error_rates, history
from streamwatch.monitor.overall import MetricVerdict, overall
from streamwatch.settings.experiment import Rules
from streamwatch.verdict import because


def metric(cause, alerts=(), fails_among=1024):
    return MetricVerdict(because(cause, f"It is {cause}."), alerts, fails_among)


@pytest.mark.parametrize(
    ("other", "verdict", "cause"),
    [
        (metric("better"), "pass", "better"),
        (metric("ended"), "pass", "better"),
        (metric("stale"), "inconclusive", "stale"),
        (metric("worse"), "fail", "worse"),
        (metric("worse", fails_among=1), "inconclusive", "undecided"),
        (metric("worse", ["MeanDecay"], fails_among=1), "fail", "worse"),
    ],
)
def test_one_metric_can_keep_a_better_one_from_passing(other, verdict, cause):
    gate = overall({"clicks": metric("better"), "ndcg": other})
    assert (gate.verdict, gate.cause, gate.metrics["ndcg"]) == (verdict, cause, other.gate)


def test_a_failure_stands_beside_a_metric_that_is_unknown():
    gate = overall({"clicks": metric("stale"), "ndcg": metric("decayed")})
    assert (gate.verdict, gate.reason) == ("fail", "In ndcg: It is decayed.")


def test_twenty_metrics_are_wrong_no_more_often_than_one_may_be():
    rules = Rules(confidence=0.7)  # So low that a short simulation has errors to count
    fails, uncorrected, passes = error_rates(
        [history(seed, 15, rules) for seed in range(200)], 20, models=200
    )
    assert max(fails, passes) < 0.3 < uncorrected

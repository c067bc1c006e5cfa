import numpy as np
import pytest

from streamwatch.monitor import fixed_sample_gate
from streamwatch.monitor.confidence_sequence import ConfidenceSequence
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary, merge
from streamwatch.summary.moments import Moments
from tests.monitor.driver import Driver, counts, pairs, seasoned, tallied, uplift
from tests.summaries import of_pairs, of_uplift

MOSTLY_WORSE = of_pairs(np.full(100, 0.6), [0.1] * 90 + [0.7] * 10)


def test_a_high_ue_passes_nothing():
    series = Driver()
    series.feed(MOSTLY_WORSE)
    last = series.last
    assert (last.ue.value, last.floor.value, last.mean.value) == pytest.approx((0.1, -0.5, -0.44))
    assert series.gate.verdict == fixed_sample_gate(last, Rules()).verdict == "fail"


# With a lift of 0.02 and an s.d. of 0.05, the UE is 0.102 and the floor -0.062.
@pytest.mark.parametrize(
    ("lift", "gate", "verdict", "reason"),
    [
        (0.02, {}, "pass", "which clears 0"),
        (0.0, {}, "inconclusive", "not shown"),
        (-0.02, {}, "fail", "which is under 0"),
        (0.02, {"min_lift": 0.03}, "fail", "under 0.03"),
        (-0.02, {"min_lift": -0.03}, "pass", "clears -0.03"),
        (0.02, {"min_floor": -0.08, "min_ue": 0.09}, "pass", "floor"),
        (0.02, {"min_floor": -0.04}, "fail", "floor"),
        (0.02, {"min_floor": -0.062}, "inconclusive", "floor"),
        (0.02, {"min_ue": 0.13}, "fail", "UE"),
        (0.02, {"min_ue": 0.102}, "inconclusive", "UE"),
    ],
)
def test_verdicts_in_sequence_and_at_one_look(lift, gate, verdict, reason):
    series = Driver(gate=gate)
    series.run(10, lift=lift)
    for found in (series.gate, fixed_sample_gate(series.last, Rules(gate=gate))):
        assert found.verdict == verdict and reason in found.reason


@pytest.mark.parametrize(
    ("interval", "reason"),
    [
        (Summary(), "no events"),
        (of_pairs(np.zeros(10), np.linspace(1, 1.1, 10)), "too few"),
        (of_pairs(np.zeros(500), np.linspace(1, 1.1, 500), np.zeros(500, int)), "events"),
        (of_uplift(np.arange(500), np.ones(500), np.ones(500)), "no control events"),
        (tallied(np.random.default_rng(0), not_finite=200), "rejected"),
        (tallied(np.random.default_rng(0), matched=500, unmatched_b=200), "paired"),
        (uplift(np.random.default_rng(0), treated=0.7), "planned"),
    ],
    ids=["empty", "thin", "one unit", "one arm", "rejects", "unmatched", "split"],
)
def test_unknown_thin_or_unhealthy_data_decides_nothing(interval, reason):
    rules = {"treated_share": 0.5} if reason == "planned" else {}
    series = Driver(**rules)
    series.feed(interval)
    for found in (series.gate, fixed_sample_gate(figures(interval, Rules()), Rules(**rules))):
        assert found.verdict == "inconclusive" and reason in found.reason


def test_evidence_adds_up_beyond_the_window():
    series = Driver()
    series.run(200, lift=0.003, n=50)
    assert series.gate.verdict == "pass" and "10,000 events" in series.gate.reason


def test_a_pass_does_not_outlive_its_data():
    series = Driver(health={"stale_after": "1d"})
    series.run(5)
    series.feed(*[Summary()] * 12)
    assert series.gate.verdict == "inconclusive"


def test_decay_fails_though_b_is_still_better():
    series = Driver()
    series.run(20, lift=0.05)
    series.run(2, lift=0.02)
    assert series.gate.verdict == "fail" and "MeanDecay is firing" in series.gate.reason


def test_a_lower_ue_alone_is_inconclusive():
    series = seasoned()
    series.run(20)
    series.run(5, sd=0.03)
    assert series.firing == {"UEDecay"} and series.gate.verdict == "inconclusive"


def test_trouble_with_the_whole_stream_is_the_reason():
    series = Driver()
    series.run(5, problems=["The topics are behind."])
    assert series.gate.verdict == "inconclusive" and "The topics are behind." in series.gate.reason


@pytest.mark.parametrize(("gain", "verdict"), [(0.4, "pass"), (0.0, "inconclusive"), (-0.4, "fail")])
def test_uplift_is_judged_on_qini(gain, verdict):
    series = Driver()
    series.run(5, uplift, gain=gain, effect=0.2)
    assert series.gate.verdict == verdict and series.gate.reason.startswith("Qini")


def test_counts_are_judged_on_their_rates():
    series = Driver()
    series.run(3, counts)
    assert series.gate.verdict == "pass"
    series.reload(gate={"min_floor": -1})
    series.run(1, counts)
    assert series.gate.verdict == "inconclusive" and "impressions" in series.gate.reason


def test_turning_the_direction_turns_the_verdict():
    series = Driver()
    series.run(5)
    series.reload(higher_is_better=False)
    series.run(1)
    assert series.gate.verdict == "fail" and "3,000 events" in series.gate.reason


def test_a_requirement_that_the_last_window_misses_does_not_pass():
    series = Driver(gate={"min_floor": -0.1}, decay={"margins": {"floor": 1}})
    series.run(200)
    series.feed(*(pairs(series.rng, sd=0.085) for _ in range(12)))
    assert series.gate.verdict == "inconclusive" and "not in the last window" in series.gate.reason


def test_the_bounds_are_where_the_mixture_of_likelihood_ratios_reaches_its_limit():
    d = np.random.default_rng(0).normal(0.3, 2, 100_000)
    ledger = ConfidenceSequence.after(None, Moments.of(d), None)
    low = ledger.bounds(0.95, span=0).low
    error = d.std(ddof=1) / np.sqrt(len(d))
    z = (d.mean() - low) / error
    shifts = np.random.default_rng(1).normal(0, 2, 1_000_000)  # the mixture, in standard errors at this look
    assert np.exp(shifts * z - shifts**2 / 2).mean() == pytest.approx(20, rel=0.02)  # Monte Carlo error


def with_one(value, a=0.0, **options):
    def draw(rng):
        d = rng.normal(options.get("lift", 0.02), 0.05, 500)
        return of_pairs(np.append(np.zeros(500), a), np.append(d, value))

    return draw


@pytest.mark.parametrize("value", [-3.4e38, -9999])
def test_a_huge_loss_keeps_the_gate_from_passing_and_is_named_until_a_reset(value):
    series = Driver(restarts=True)
    series.run(3)
    series.run(1, with_one(value))
    series.run(30)
    assert (series.gate.verdict, series.gate.cause) == ("inconclusive", "wild_value")
    assert f"{value:g}" in series.gate.reason
    series.monitor.reset_baseline(series.end)
    series.run(1)
    assert series.gate.verdict == "pass" and "all 500 events" in series.gate.reason


@pytest.mark.parametrize(
    ("a", "b"), [(0, 2.0**63), (0, 9999), (-1e9, -1e9)], ids=["2^63", "9999", "both arms"]
)
@pytest.mark.parametrize(("lift", "passes"), [(0.02, True), (0.0, False), (-0.02, False)])
def test_a_wild_gain_neither_blocks_a_better_b_nor_passes_another(a, b, lift, passes):
    series = Driver(restarts=True)
    series.run(1, with_one(b, a, lift=lift))
    series.run(5, lift=lift)
    assert (series.gate.verdict == "pass") == passes


@pytest.mark.parametrize("gain", [0, 300])
def test_no_pass_while_recent_data_shows_a_loss_even_beside_a_wild_gain(gain):
    series = Driver(decay={"rule": "threshold", "thresholds": {"mean": -1}})
    series.run(200, lift=0.05)
    series.run(11, lift=-0.01)
    series.run(1, with_one(gain, lift=-0.01))
    assert (series.firing, series.gate.verdict, series.gate.cause) == (set(), "inconclusive", "recent_loss")
    series.run(12, lift=0.05)
    assert series.gate.verdict == "pass"


@pytest.mark.parametrize("sentinels", [1, 3, 10, 60])
def test_no_pass_rests_on_sentinels_in_a(sentinels):
    def draw(rng):
        a = np.where(np.arange(500) < sentinels, -999.0, 0.0)
        return of_pairs(a, rng.normal(-0.02, 0.05, 500))

    series = Driver(restarts=True)
    series.run(40, draw)
    assert {evaluation.gate.verdict for evaluation in series.evaluations} == {"inconclusive"}
    whole = merge(series.window)
    assert fixed_sample_gate(figures(whole, Rules()), Rules(), whole=whole).cause == "wild_value"


def test_declared_bounds_vouch_for_rare_large_gains():
    def draw(rng):
        return of_pairs(np.zeros(500), np.where(np.arange(500) < 3, 100.0, rng.normal(0, 0.05, 500)))

    plain, bounded = Driver(), Driver(bounds=(-1, 100))
    for series in (plain, bounded):
        series.run(40, draw)
    assert (plain.gate.cause, bounded.gate.cause) == ("wild_value", "better")


@pytest.mark.parametrize(("lift", "after"), [(-0.05, 8), (-0.01, 60)])
def test_a_loss_in_thin_traffic_is_found_beyond_the_window(lift, after):
    """One pair in four intervals, so that a window holds three."""
    passes = 0
    for seed in range(5):
        series = Driver(seed=seed, decay={"rule": "threshold", "thresholds": {"mean": -1}})
        for number in range(300 + after + 50):
            series.feed(*[Summary()] * 3, pairs(series.rng, 0.05 if number < 300 else lift, n=1))
            passes += number >= 300 + after and series.gate.verdict == "pass"
    assert passes <= (0 if lift == -0.05 else 25)


def test_the_usual_swings_of_a_better_b_seldom_hold_its_pass_back():
    series = Driver(decay={"rule": "threshold", "thresholds": {"mean": -1}})
    for hour in range(100):
        series.run(12, lift=0.02 + 0.03 * np.sin(hour), n=100)
    assert np.mean([one.gate.verdict == "pass" for one in series.evaluations[600:]]) > 0.9
    series.run(12, lift=-0.1, n=100)
    assert series.gate.cause == "recent_loss"

"""Plain randomised tests, in which each user sees one arm."""

import numpy as np
import pytest
from scipy import stats

from streamwatch.monitor import fixed_sample_gate
from streamwatch.settings.experiment import Rules
from streamwatch.stats import figures
from streamwatch.summary import decode, encode, merge
from tests.monitor.driver import Driver, seasoned, uplift
from tests.summaries import of_uplift


def trial(rng, effect=0.2, n=1000, treated=0.5, wild=()):
    """`wild` replaces the first outcomes, as (whether treated, value)."""
    arm = rng.random(n) < treated
    outcome = rng.normal(5, 1, n) + effect * arm
    for at, (is_treated, value) in enumerate(wild):
        arm[at], outcome[at] = is_treated, value
    return of_uplift(np.full(n, np.nan), arm, outcome)


def once(*intervals, **rules):
    rules, whole = Rules(**rules), merge(intervals)
    return fixed_sample_gate(figures(whole, rules), rules, [("the end", intervals[-1])], whole)


def test_the_effect_and_its_interval_are_welchs():
    rng = np.random.default_rng(0)
    arm, outcome = rng.random(5000) < 0.3, rng.normal(0, 1, 5000)
    outcome[arm] = 2 * outcome[arm] + 0.1
    found = figures(of_uplift(np.full(5000, np.nan), arm, outcome), Rules()).ate
    welch = stats.ttest_ind(outcome[arm], outcome[~arm], equal_var=False).confidence_interval()
    # The allowance for rare outcomes and the smaller arm's degrees of freedom widen it by under 1%.
    assert (found.low, found.high) == pytest.approx(welch, abs=0.01 * (welch.high - welch.low))


@pytest.mark.parametrize(
    ("effect", "rules", "cause"),
    [
        (0.2, {}, "better"),
        (-0.2, {}, "worse"),
        (0.0, {}, "undecided"),
        (-0.2, {"higher_is_better": False}, "better"),
        (0.2, {"higher_is_better": False}, "worse"),
        (0.2, {"gate": {"min_lift": 0.4}}, "worse"),
    ],
)
def test_the_effect_is_gated_live_and_in_a_report(effect, rules, cause):
    series = Driver(restarts=True, **rules)
    series.run(10, trial, effect=effect)
    for gate in (series.gate, once(*series.window, **rules)):
        assert gate.cause == cause
        assert "The average effect is" in gate.reason


@pytest.mark.parametrize("sign", [1, -1])
def test_an_effect_that_vanishes_alerts_fails_the_gate_and_recovers(sign):
    series = Driver(higher_is_better=sign > 0)
    assert series.run(40, trial, effect=0.5 * sign) == []
    assert series.run(6, trial, effect=0.0)[0] == "EffectDecay firing"
    assert series.gate.cause == "decayed"
    alert = series.alert("EffectDecay")
    assert alert.baseline.value == pytest.approx(0.5, abs=0.05)
    assert "mostly, B got worse" in alert.description
    assert "EffectDecay resolved" in series.run(30, trial, effect=0.5 * sign)


def test_a_steady_effect_raises_nothing():
    assert seasoned(trial).run(150, trial) == []


def test_thin_traffic_with_a_rare_arm_is_pooled_until_it_can_be_judged():
    series = Driver()
    series.run(60, trial, effect=2.0, n=400, treated=0.002)
    assert series.gate.verdict == "pass"


def test_a_recent_loss_holds_back_a_good_past():
    series = Driver(decay={"margins": {"ate": 10}})
    series.run(30, trial, effect=0.3)
    series.run(2, trial, effect=-0.3)
    assert series.gate.cause == once(*series.window).cause == "recent_loss"


@pytest.mark.parametrize("wild", [(True, 999.0), (False, -999.0)])
def test_wild_outcomes_earn_no_pass(wild):
    series = Driver(restarts=True)
    series.run(12, trial, effect=0.0, wild=[wild] * 8)
    assert series.last.ate.low > 0
    assert series.last.wild_value == wild[1]
    assert series.gate.cause == once(*series.window).cause == "wild_value"


def test_a_wild_outcome_raises_no_alert_and_is_named_while_it_blocks_a_pass():
    series = Driver()
    series.run(20, trial)
    assert series.run(1, trial, wild=[(False, 1e6)]) + series.run(15, trial) == []
    assert series.gate.cause == "wild_value"


def test_a_wild_outcome_is_still_found_after_storing_and_merging():
    rng = np.random.default_rng(0)
    stored = [encode(trial(rng, wild=[(True, 1e4)] * (at == 3)))[0] for at in range(6)]
    assert figures(merge(map(decode, stored)), Rules()).wild_value == 1e4


def test_a_change_of_direction_turns_the_evidence():
    series = Driver()
    series.run(15, trial)
    series.reload(higher_is_better=False)
    series.run(1, trial)
    assert series.gate.cause == "worse"


def test_an_uplift_model_that_loses_its_scores_does_not_pass_on_the_effect():
    series = Driver()
    series.run(3, uplift, gain=0.0)
    series.run(13, trial)
    assert series.gate.cause == "undefined"


@pytest.mark.parametrize(("shape", "sign"), [("normal", 1), ("lognormal", 1), ("lognormal", -1)])
def test_a_report_passes_no_effect_as_seldom_as_its_confidence_says(shape, sign):
    rng, runs, n = np.random.default_rng(0), 1500, 1000

    def verdict():
        events = of_uplift(np.full(n, np.nan), rng.random(n) < 0.9, sign * getattr(rng, shape)(size=n))
        return once(events, higher_is_better=sign > 0).verdict

    assert 0 < sum(verdict() == "pass" for _ in range(runs)) <= stats.binom.ppf(0.99, runs, 0.025)

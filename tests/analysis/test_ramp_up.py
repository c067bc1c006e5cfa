"""A treated share that changes within a file must not turn drift into an effect. All data is simulated."""

import numpy as np

from streamwatch import analyze

START, N = 1_767_225_600, 20_000


def trial(seed, early, late, effect):
    """Two days, the second with three times the conversions, and with these treated shares."""
    random, is_late = np.random.default_rng(seed), np.arange(N) >= N / 2
    propensity = np.where(is_late, late, early)
    treated = random.random(N) < propensity
    converted = random.random(N) < np.where(is_late, 0.3, 0.1) + effect * treated
    rows = {"timestamp": START + np.arange(N) * 172_800 // N, "treatment": treated, "outcome": converted}
    return rows, propensity


def gate(rows):
    return analyze(rows, parts=()).only.result.gate


def test_a_ramp_up_earns_a_harmful_treatment_no_pass_and_the_remedy_works():
    rows, propensity = trial(0, 0.1, 0.5, -0.04)
    assert (gate(rows).cause, "`propensity`" in gate(rows).reason) == ("data_fault", True)
    assert gate(rows | {"propensity": propensity}).verdict == "fail"


def test_a_steady_split_is_no_fault():
    assert {gate(trial(seed, 0.1, 0.1, 0.1)[0]).cause for seed in range(10)} == {"better"}

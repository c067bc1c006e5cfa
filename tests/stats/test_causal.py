import numpy as np
import pytest
from scipy.special import expit

from streamwatch import stats

EFFECT = 0.5


def confounded(n, seed=0, pull=1.0):
    """People who would do well anyway are treated more often."""
    rng = np.random.default_rng(seed)
    health = rng.normal(size=n)
    propensity = expit(pull * health)
    treated = rng.random(n) < propensity
    outcome = 2 * health + EFFECT * treated + rng.normal(size=n)
    return {"treatment": treated, "outcome": outcome, "propensity": propensity}, 2 * health


def test_either_a_right_propensity_or_a_right_outcome_model_is_enough():
    rows, base = confounded(50_000)
    weighted = stats.causal_effect(rows)
    modelled = stats.causal_effect(
        rows, propensity=np.full(50_000, 0.4), predicted_control=base, predicted_treated=base + EFFECT
    )
    misled = stats.causal_effect(rows, predicted_control=base / 2, predicted_treated=base / 3)
    assert weighted.naive > 2
    for found in (weighted, modelled, misled):
        assert found.effect.value == pytest.approx(EFFECT, abs=0.08)
        assert found.effect.low < found.lower < found.upper < found.effect.high
    assert (weighted.outcome_model, modelled.outcome_model) == (False, True)


@pytest.mark.parametrize("copies", [1, 5])
def test_the_interval_and_the_bounds_hold_at_their_levels(copies):
    runs = []
    for seed in range(400):
        rows = {name: column.repeat(copies) for name, column in confounded(2000, seed, 0.6)[0].items()}
        runs.append(stats.causal_effect(rows, unit=np.arange(2000).repeat(copies) if copies > 1 else None))
    for holds in (
        [run.effect.low <= EFFECT <= run.effect.high for run in runs],
        [run.lower <= EFFECT for run in runs],
        [run.upper >= EFFECT for run in runs],
    ):
        assert np.mean(holds) == pytest.approx(0.95, abs=0.033)  # three standard errors


def test_poor_overlap_is_refused_but_a_small_holdout_is_not():
    with pytest.raises(stats.UndefinedError, match="overlap too little"):
        stats.causal_effect(confounded(50_000, pull=4)[0])
    rng = np.random.default_rng(0)
    found = stats.causal_effect(rng.random(50_000) < 0.995, rng.normal(size=50_000), np.full(50_000, 0.995))
    assert found.effect.value == pytest.approx(found.naive)

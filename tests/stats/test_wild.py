import numpy as np
import pytest

from streamwatch.settings.experiment import Rules
from streamwatch.stats import wild
from streamwatch.stats.auuc import areas
from streamwatch.stats.figures import figures
from tests.summaries import of_pairs, of_uplift


@pytest.mark.parametrize("n", [12, 500, 50_000])
@pytest.mark.parametrize("value", [2.0**63, -3.4e38, -999])
def test_a_wild_score_is_named_and_counted_and_can_be_left_out(n, value):
    d = np.random.default_rng(0).normal(0.02, 0.05, n)
    summary = of_pairs(np.zeros(n + 1), np.append(d, value))
    found = figures(summary, Rules())
    assert (found.wild_value, found.mean.value) == (value, pytest.approx((d.sum() + value) / (n + 1)))
    assert f"{value:g} is wild" in found.notes[0]
    limit = wild.difference_limit(summary.pairs)
    rest = wild.within(summary.pairs, -limit, limit).d
    # At 50,000 the values are read from the middles of their bins.
    assert (rest.n, rest.mean, rest.variance) == pytest.approx((n, d.mean(), d.var(ddof=1)), rel=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_t(3, 500),
        lambda rng: rng.lognormal(0, 1.5, 500),
        lambda rng: rng.random(500) < 0.002,
        lambda rng: rng.normal(0, 1, 500) - 1000 * (rng.random(500) < 0.1),
    ],
    ids=["heavy tails", "amounts", "rare wins", "a tenth loses hugely"],
)
def test_a_wide_distribution_has_no_wild_values(draw):
    rng = np.random.default_rng(0)
    assert sum(bool(wild.difference_limit(of_pairs(np.zeros(500), draw(rng)).pairs)) for _ in range(300)) <= 3


@pytest.mark.parametrize("propensity", [None, 0.5])
@pytest.mark.parametrize("value", [999_999, 2.0**63])
def test_qini_without_a_wild_outcome_is_that_of_the_other_events(value, propensity):
    rng = np.random.default_rng(0)
    score, arm = rng.random(5000), rng.random(5000) < 0.5
    outcome = 50.0 * (rng.random(5000) < 0.1 + 0.4 * arm * score)
    chance = propensity and np.full(5000, propensity)
    clean = of_uplift(score, arm, outcome, chance).uplift
    outcome[7] = value
    spoilt = of_uplift(score, arm, outcome, chance)
    assert (figures(spoilt, Rules()).wild_value, wild.without_wild_outcomes(clean)) == (value, None)
    tamed, expected = areas(wild.without_wild_outcomes(spoilt.uplift)).qini, areas(clean).qini
    assert tamed.value == pytest.approx(expected.value, abs=expected.error / 4)
    assert tamed.error == pytest.approx(expected.error, rel=0.1)

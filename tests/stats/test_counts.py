import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.stats import beta, betabinom

from streamwatch import stats
from streamwatch.errors import InputError


def traffic(units, impressions, shape=(2, 30), seed=0):
    rng = np.random.default_rng(seed)
    rate = rng.beta(*shape, units)
    shown = rng.geometric(1 / impressions, (2, units)) - 1
    clicks = rng.binomial(shown, rate)
    return np.array([clicks[0], shown[0], clicks[1], shown[1]])


def test_one_unit_agrees_with_numerical_integration():
    def below(x):
        return integrate.quad(lambda a: beta.pdf(a, 1, 11) * beta.cdf(a + x, 2, 10), 0, 1)[0]

    found = stats.beta_binomial([0], [10], [1], [10], prior=(1, 1))
    assert found.ue == pytest.approx(optimize.brentq(lambda x: below(x) - 0.95, 0, 1, xtol=1e-5), abs=5e-4)
    assert found.floor == pytest.approx(
        optimize.brentq(lambda x: below(x) - 0.05, -1, 0, xtol=1e-5), abs=5e-4
    )
    assert (round(found.ue, 3), round(found.floor, 3)) == (0.305, -0.121)


@pytest.mark.parametrize(
    ("units", "impressions", "shape"),
    [
        (30, 50, (0.3, 30)),
        (2048, 50, (2, 30)),
        (2048, 5000, (0.3, 30)),
        (2048, 5, (20, 30)),
        (50_000, 20, (2, 9)),
    ],
)
def test_many_units_agree_with_posterior_draws(units, impressions, shape):
    counts = traffic(units, impressions, shape)
    found = stats.beta_binomial(*counts)
    rng, (a, b) = np.random.default_rng(1), found.prior
    rate_a, rate_b = (
        rng.beta(a + clicks, b + shown - clicks, (600_000 // units, units))
        for clicks, shown in (counts[:2], counts[2:])
    )
    # Four standard errors of a 95% quantile from the 32,768 points that a small input gets
    assert [found.floor, found.ue] == pytest.approx(np.quantile(rate_b - rate_a, [0.05, 0.95]), rel=0.03)


def test_the_prior_maximises_the_marginal_likelihood():
    counts = traffic(1000, 50)
    best = optimize.minimize(
        lambda logs: -betabinom.logpmf(counts[::2], counts[1::2], *np.exp(logs)).sum(),
        [0, 3],
        method="Nelder-Mead",
    )
    assert stats.beta_binomial(*counts).prior == pytest.approx(np.exp(best.x), rel=2e-3)


def test_row_order_does_not_matter():
    counts = traffic(500, 10)
    assert stats.beta_binomial(*counts) == stats.beta_binomial(*counts[:, ::-1])


def test_identical_arms_are_symmetric_and_narrow_with_traffic():
    few, many = (stats.beta_binomial(*np.tile(traffic(500, shown)[:2], (2, 1))) for shown in (50, 200))
    assert few.floor == pytest.approx(-few.ue)
    assert 0 < many.ue < few.ue


@pytest.mark.parametrize(
    "counts", [(0, 0, 0, 0), (0, 9, 0, 0), (5, 5, 5, 5), (1, 1, 0, 1), (3e11, 1e12, 0, 1e12)]
)
def test_degenerate_counts_stay_in_range(counts):
    found = stats.beta_binomial(*([count] for count in counts))
    assert -1 <= found.floor <= found.ue <= 1


def test_impossible_counts_are_refused():
    with pytest.raises(InputError, match="clicks_b: row 1 has more clicks"):
        stats.beta_binomial([0, 0], [1, 1], [0, 2], [1, 1])

import numpy as np
import polars as pl
import pytest

from streamwatch import stats
from streamwatch.stats.tails import distribution, worst_pairs
from tests.summaries import of_pairs

NORMAL = np.random.default_rng(0).normal(size=5000)


@pytest.mark.parametrize(
    "d",
    [
        NORMAL,
        NORMAL.round(),
        NORMAL * 1e-9 + 3e-8,
        np.append(NORMAL, [1e12, -1e12]),
        np.zeros(9),
        np.full(9, 0.1),
    ],
)
def test_the_distribution_is_numpys_histogram_of_the_bulk(d):
    found = distribution(of_pairs(0 * d, d, exact=True).pairs, 0.05)
    assert found.counts == np.histogram(d, found.edges)[0].tolist()
    assert (found.below, found.above) == ((d < found.edges[0]).sum(), (d > found.edges[-1]).sum())
    assert len(found.counts) <= 82
    assert sum(found.counts) >= 0.995 * len(d)


def test_sensitivity_is_numpys_quantiles():
    found = stats.sensitivity(0 * NORMAL, NORMAL, higher_is_better=False)
    assert [each.alpha for each in found] == [0.01, 0.05, 0.1, 0.2]
    for each in found:
        wanted = np.quantile(-NORMAL, [each.alpha, 1 - each.alpha], method="inverted_cdf")
        assert [each.floor.value, each.ue.value] == wanted.tolist()


def test_worst_pairs_are_losses_at_or_under_the_floor():
    rows = pl.DataFrame({"id": list("wxyz"), "score_a": [0.0] * 4, "score_b": [1.0, 5.0, -9.0, 3.0]})
    assert [(pair.id, pair.difference) for pair in worst_pairs(rows, -3, False)] == [("x", -5), ("z", -3)]
    assert worst_pairs(rows.head(2), 1, True) == []

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamwatch.stats.quantiles import quantile, quantile_interval, share_above, values_at
from tests.summaries import of_pairs


def differences(d, higher_is_better=True, **options):
    return of_pairs(np.zeros(len(d)), d, **options).differences(higher_is_better)


samples = st.lists(st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6), min_size=1, max_size=120).map(
    np.array
)


@given(samples, st.sampled_from([0.01, 0.05, 0.07, 0.5, 0.8, 0.95]), st.booleans())
def test_quantiles_are_numpys(d, level, higher_is_better):
    expected = np.quantile(d if higher_is_better else -d, level, method="inverted_cdf")
    assert quantile(differences(d, higher_is_better), level) == expected


@pytest.mark.parametrize("n", [1, 2, 10, 71, 72, 500, 5000])
@pytest.mark.parametrize(("level", "confidence"), [(0.95, 0.95), (0.05, 0.95), (0.01, 0.9999), (0.5, 0.6)])
def test_intervals_are_scipys_order_statistics(n, level, confidence):
    d = np.random.default_rng(n).normal(size=n)
    low, high = stats.quantile_test(d, p=level).confidence_interval(confidence)
    found = quantile_interval(differences(d), level, confidence, span=99)
    assert (found.low, found.high) == (np.nan_to_num(low, nan=-99), np.nan_to_num(high, nan=99))


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_binned_intervals_hold_the_exact_ones(higher_is_better):
    d = np.random.default_rng(0).normal(size=300_000)
    binned, exact = (
        quantile_interval(differences(d, higher_is_better, exact=exact), 0.95, 0.95, 99)
        for exact in (False, True)
    )
    assert binned.low <= exact.low < binned.value < exact.high <= binned.high
    assert binned.high - binned.low < 2 * (exact.high - exact.low)


def test_the_ends_of_a_binned_histogram_are_real_values():
    d = np.random.default_rng(0).random(100_000)
    assert values_at(differences(d), [1, len(d)]).tolist() == pytest.approx([d.min(), d.max()], abs=1e-15)


@given(samples, st.integers(-4, 4))
def test_a_share_is_the_mean_of_an_indicator(d, threshold):
    indicator = d >= threshold
    share = share_above(differences(d), threshold)
    assert share.value == pytest.approx(indicator.mean())
    assert share.variance == (pytest.approx(indicator.var(ddof=1) / len(d)) if len(d) > 1 else None)


def test_a_share_is_interpolated_within_a_bin():
    d = np.random.default_rng(0).normal(size=300_000)
    binned = differences(d)
    for threshold in (-9, -1.2345, 0.0001, 1.6449, 9):
        assert share_above(binned, threshold).value == pytest.approx((d >= threshold).mean(), abs=5e-5)


def test_a_shares_variance_allows_for_units():
    rng = np.random.default_rng(0)
    unit = np.arange(300).repeat(20)
    draws = (rng.normal(size=300)[unit] + rng.normal(size=len(unit)) for _ in range(500))
    shares = [share_above(differences(d, unit=unit), 2.3) for d in draws]
    spread = np.var([share.value for share in shares])
    assert spread > 3 * 0.05 * 0.95 / len(unit)
    assert np.mean([share.variance for share in shares]) == pytest.approx(
        spread, rel=0.2
    )  # 3 s.e. of `spread`

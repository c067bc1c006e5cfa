import itertools

import numpy as np
import pytest

from streamwatch import stats


def test_it_is_the_distribution_over_every_possible_resample():
    d = np.array([-2.0, 0.0, 0.0, 1.0, 3.0, 7.0])
    found = stats.bootstrap(np.zeros(6), d, alpha=0.2, confidence=0.8)
    resamples = np.array(list(itertools.product(d, repeat=6)))
    for side, level in ((found.ue, 0.8), (found.floor, 0.2)):
        values = np.quantile(resamples, level, axis=1, method="inverted_cdf")
        marks = np.quantile(values, [0.5, 0.1, 0.9, 0.95], method="inverted_cdf")
        assert [side.median, side.low, side.high, side.p95] == marks.tolist()
        assert side.standard_error == pytest.approx(values.std())


def test_it_agrees_with_brute_force_resampling():
    rng = np.random.default_rng(0)
    d = rng.standard_t(4, 1500)
    values = np.quantile(rng.choice(d, (3000, len(d))), 0.95, axis=1, method="inverted_cdf")
    found = stats.bootstrap(np.zeros(len(d)), d, values=3000).ue
    # 3,000 resamples leave about 2% of error in a standard deviation, and 0.1 s.d. in an end of the interval.
    assert found.standard_error == pytest.approx(values.std(), rel=0.06)
    assert np.std(found.values) == pytest.approx(values.std(), rel=0.08)
    assert [found.low, found.high] == pytest.approx(
        np.quantile(values, [0.025, 0.975]), abs=0.3 * values.std()
    )


def test_listed_values_follow_the_seed():
    d = np.random.default_rng(0).normal(size=300)
    first, again, other = (stats.bootstrap(0 * d, d, values=20, seed=seed).ue.values for seed in (1, 1, 2))
    assert first == again != other


def test_copies_within_a_unit_add_no_precision():
    d = np.random.default_rng(0).normal(size=2000)
    once = stats.bootstrap(0 * d, d).ue.standard_error
    copied = stats.bootstrap(np.zeros(40_000), d.repeat(20), unit=np.arange(2000).repeat(20))
    assert copied.ue.standard_error == pytest.approx(once, rel=0.3)  # the effect comes from 64 buckets

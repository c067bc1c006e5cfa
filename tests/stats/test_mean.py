import numpy as np
import pytest
from scipy import stats

from streamwatch.stats.mean import mean_interval, mean_lift, t_test
from streamwatch.summary import merge
from tests.summaries import of_pairs


@pytest.mark.parametrize("n", [4, 30, 5000])
def test_ordinary_data_gets_scipys_t_test(n):
    a, b = np.random.default_rng(n).normal(size=(2, n))
    pairs, reference = of_pairs(a, b).pairs, stats.ttest_rel(b, a)
    found = mean_interval(pairs, 0.9, span=20)
    assert (found.low, found.high) == pytest.approx(tuple(reference.confidence_interval(0.9)))
    assert t_test(pairs) == pytest.approx(reference.pvalue)


@pytest.mark.parametrize("wins", [0, 1, 5])
def test_rare_wins_reach_as_high_as_wilsons_interval(wins):
    pairs = of_pairs(np.zeros(5000), np.arange(5000) < wins).pairs
    wilson = stats.binomtest(wins, 5000).proportion_ci(method="wilson")
    found = mean_interval(pairs, 0.95, span=1)
    assert found.high == pytest.approx(wilson.high, rel=1e-3)  # t in place of z
    assert found.low < wilson.low


def test_skew_lengthens_only_the_long_side():
    d = np.random.default_rng(0).lognormal(size=200)
    student = stats.ttest_1samp(d, 0).confidence_interval()
    summary = of_pairs(np.zeros(200), d)
    found, mirrored = (mean_interval(summary.differences(up), 0.95, 99) for up in (True, False))
    assert found.low == pytest.approx(student.low)
    assert found.high > student.high
    assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))


def test_copies_of_a_units_event_add_nothing_even_in_later_intervals():
    once = of_pairs(np.zeros(5000), np.random.default_rng(0).normal(size=5000), np.arange(5000))
    alone = once.pairs.d.variance / 5000
    assert mean_lift(merge([once] * 12).pairs).variance == pytest.approx(alone, rel=0.5)  # 63 d.f.


def test_one_unit_gives_no_variance():
    pairs = of_pairs(np.zeros(100), np.arange(100), ["me"] * 100).pairs
    assert mean_lift(pairs).variance is None
    assert t_test(pairs) is None


def test_one_named_unit_does_not_hide_the_other_events():
    d = np.random.default_rng(0).normal(size=1000)
    pairs = of_pairs(np.zeros(1000), d, ["me", *[None] * 999]).pairs
    assert mean_lift(pairs).variance == pytest.approx(d.var(ddof=1) / 1000)

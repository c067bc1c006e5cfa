import numpy as np
import pytest

from streamwatch import stats


def test_a_worse_and_noisier_model_is_worth_less_than_nothing_despite_its_ue():
    d = np.random.default_rng(0).normal(-0.03, 0.11, 5000)
    figures = stats.pair_figures(0 * d, d)
    found = stats.business_value(figures, volume=1000, per_point=3)
    assert figures.ue.low > 0.1
    assert found.mean.at_least == pytest.approx(3000 * figures.mean.low)
    assert found.mean.at_least < found.mean.expected < found.mean.at_most < 0
    assert found.auuc is None

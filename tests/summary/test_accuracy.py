"""The promised accuracy of bounded summaries, on 1M events folded in parts."""

import pytest

from benchmarks.accuracy import PAIRS, SCORES, area_errors, quantile_errors


@pytest.mark.parametrize("name", PAIRS)
def test_ue_and_floor_are_within_half_a_percent(name):
    assert max(quantile_errors(name, seed=100)) < 0.005


@pytest.mark.parametrize("name", SCORES)
def test_auuc_and_qini_are_within_a_tenth_of_their_standard_error(name):
    assert max(area_errors(name, seed=100)) < 0.1

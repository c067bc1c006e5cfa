"""A short run of the coverage benchmark: enough to catch an interval that is plainly too narrow."""

import pytest

from benchmarks.coverage import PAIRS, UPLIFT, coverage


@pytest.mark.parametrize(
    "scenario", [each for each in PAIRS + UPLIFT if not each.large], ids=lambda each: each.name
)
def test_intervals_cover(scenario):
    assert min(coverage(scenario, runs=300).values()) >= 0.905  # 95% less 3.5 standard errors

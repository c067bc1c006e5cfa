import numpy as np
import pytest

from streamwatch.summary import Summary, encode, merge, merge_each
from tests.summaries import of_disagreement, of_pairs, of_uplift


def interval(rng, size, digits):
    """Make a summary of any kind, or of none."""
    n = int(rng.integers(1, size))
    a, b = rng.random((2, n)).round(digits)
    return [
        of_pairs(a, b),
        of_pairs(a, b),
        of_pairs(a, b, rng.integers(20, size=n)),
        of_uplift(a, rng.random(n) < 0.5, b),
        of_disagreement(a, b),
        Summary(tallies={"not_finite": n}),
        Summary(),
    ][rng.integers(7)]


@pytest.mark.parametrize(("size", "digits"), [(20, 12), (20, 2), (300, 1), (12_000, 12)])
def test_overlapping_parts_are_merged_as_each_is_alone(size, digits):
    rng = np.random.default_rng(size + digits)
    row = [interval(rng, size, digits) for _ in range(24)]
    parts = [slice(start, start + length) for length in (1, 2, 6) for start in range(len(row) - length + 1)]
    assert [*map(encode, merge_each(row, parts))] == [encode(merge(row[part])) for part in parts]

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamwatch.summary.histogram import Grid, Histogram, relative, saturating

values = st.lists(st.floats(allow_nan=False) | st.floats(0.99, 1.01) | st.floats(-101, 101), min_size=1)
ordered = values.map(lambda drawn: np.sort(drawn) + 0.0)
both = pytest.mark.parametrize("ordinals", [relative, saturating])


@both
@given(ordered)
def test_ordinals_keep_the_order(ordinals, ascending):
    numbers = ordinals(ascending).tolist()
    assert numbers == sorted(numbers)


@both
@given(ordered)
def test_the_shift_is_the_least_that_fits(ordinals, ascending):
    histogram = Histogram.counting(ascending, Grid(8, ordinals))
    least = next(shift for shift in count(1) if len(set(ordinals(ascending) >> shift)) <= 8)
    assert histogram.shift == (least if len(set(ascending)) > 8 else 0)
    inside = (histogram.low[:, None] <= ascending) & (ascending <= histogram.high[:, None])
    assert inside.sum(axis=1).tolist() == histogram.sums[0].tolist()
    assert histogram.sums.sum() == len(ascending)

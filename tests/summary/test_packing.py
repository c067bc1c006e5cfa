import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamwatch.summary.packing import packed

SIZES = st.integers(0, 80)
DECIMALS = st.builds(round, st.floats(-1e4, 1e4), st.integers(0, 6))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    arrays(st.sampled_from(["f8", "i8", "u8", "?"]), SIZES)
    | arrays("f8", SIZES, elements=DECIMALS | st.builds(float.__sub__, DECIMALS, DECIMALS)),
    st.booleans(),
)
def test_any_array_comes_back_bit_for_bit(values, is_sorted):
    values = np.sort(values) if is_sorted else values
    assert packed(values).unpacked(len(values)).astype(values.dtype).tobytes() == values.tobytes()


@pytest.mark.parametrize("odd", [np.pi, 1e300, -np.inf, np.nan, -0.0])
def test_a_value_that_the_probes_miss_comes_back_too(odd):
    values = np.arange(1000) / 100
    values[1] = odd
    assert packed(values).places == 2
    assert packed(values).unpacked(1000).tobytes() == values.tobytes()

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamwatch.store.blocks import as_columns, as_lines, records_in

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | FLOATS | st.text(max_size=3)
ALIKE = st.sampled_from([0, 0.0, -0.0, False, 1, 1.0, True])
RECORDS = st.fixed_dictionaries(
    {
        "figures": st.lists(FLOATS | st.sampled_from([1.0, 2.0, 3.0, 1.7e308]), min_size=4, max_size=4),
        "estimate": st.none() | st.fixed_dictionaries({"value": FLOATS, "low": st.none() | FLOATS}),
        "any": SCALARS | st.lists(ALIKE, max_size=2) | st.dictionaries(st.sampled_from("ab"), ALIKE),
    },
    optional={"new": ALIKE},
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(RECORDS, min_size=1, max_size=5))
def test_any_records_come_back_as_they_were(records):
    for block in (as_columns(records), as_lines(map(json.dumps, records))):
        assert repr(records_in(block)) == repr(records)


def test_records_without_floats_come_back():
    assert records_in(as_columns([{"n": 1}, {"n": 2}])) == [{"n": 1}, {"n": 2}]


def test_a_figure_that_follows_from_two_others_takes_next_to_nothing():
    values, errors = np.random.default_rng(0).random((2, 400)).tolist()
    lower = [{"value": value, "low": value - error} for value, error in zip(values, errors, strict=True)]
    both = [one | {"high": one["value"] + error} for one, error in zip(lower, errors, strict=True)]
    assert records_in(as_columns(both)) == both
    assert len(as_columns(both)) - len(as_columns(lower)) < 400

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamwatch import stats
from streamwatch.errors import InputError

COLUMNS = {"score_a": [0, 1, 0, 2], "score_b": [1.0, 1.5, 0.0, 4.0], "unit": ["u", "v", None, "u"]}


@pytest.mark.parametrize(
    "frame", [dict, pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes()]
)
def test_frames_and_their_columns_give_what_arrays_do(frame):
    wanted = stats.pair_figures(
        np.array(COLUMNS["score_a"]), np.array(COLUMNS["score_b"]), unit=COLUMNS["unit"]
    )
    rows = frame(COLUMNS)
    assert wanted.mean.value == 0.875
    assert stats.pair_figures(rows) == wanted
    assert stats.pair_figures(rows["score_a"], rows["score_b"], unit=rows["unit"]) == wanted


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.pair_figures([1, 2], [1]), "score_a has 2, score_b has 1"),
        (
            lambda: stats.pair_figures([1, 2], [1, np.nan]),
            "score_b: expected a finite number, but row 1 has nan",
        ),
        (lambda: stats.pair_figures(["x"], [1]), "row 0 has 'x'"),
        (lambda: stats.pair_figures([], []), "no rows"),
        (lambda: stats.pair_figures({"score_a": [1]}), "score_b is missing"),
        (lambda: stats.joint_envelope(pl.LazyFrame(COLUMNS)), "call collect"),
        (lambda: stats.pair_figures(np.ones((2, 2)), [1, 2]), "one value per row"),
        (lambda: stats.pair_figures([1], [2], bounds=(0, 1)), "score_b: row 0 is outside the bounds"),
        (lambda: stats.pair_figures([1], [2], alpha=0.7), "alpha: Input should be less than 0.5"),
        (lambda: stats.pair_figures([1], [2], alhpa=0.1), "alhpa: no such keyword"),
        (lambda: stats.envelope_curve(COLUMNS, segments=["country"]), "country is missing"),
        (lambda: stats.envelope_curve(COLUMNS, bins=0.1, bandwidth=1), "not both"),
        (lambda: stats.temporal_envelope(COLUMNS), "timestamp is missing"),
        (lambda: stats.Ranking([1], [2], [0]), "treatment: expected 0, 1"),
        (lambda: stats.causal_effect([1], [0], [1.0]), "propensity: expected a number above 0 and below 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_masked_value_is_missing():
    with pytest.raises(InputError, match="score_b: expected a finite number, but row 1 has None"):
        stats.pair_figures([1, 2], np.ma.masked_equal([2, -999], -999))


def test_a_name_that_two_columns_share_is_refused():
    with pytest.raises(InputError, match="score_b: expected one value per row"):
        stats.pair_figures(pd.DataFrame([[1, 2, 3]], columns=["score_a", "score_b", "score_b"]))

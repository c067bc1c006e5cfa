import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamwatch.results import Estimate
from streamwatch.times import DAY, HOUR, MINUTE
from streamwatch.wording import interval, number, percent, point, span


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_a_number_keeps_three_digits_at_any_size(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=0.0051, abs=1e-320)


def test_a_narrow_interval_gets_the_digits_that_tell_its_ends_apart():
    narrow = Estimate(value=0.50001, low=0.49996, high=0.50006)
    assert (point(narrow), interval(narrow)) == ("+0.50001", "+0.49996 to +0.50006")


def test_an_open_side_is_said_and_not_filled_in():
    assert interval(Estimate(value=1, low=None, high=2)) == "at most +2.00"
    assert interval(Estimate(value=1, low=0.5, high=None)) == "at least +0.500"


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 1e-9, 0.5, 1 - 1e-9, 1)] == [
        "0%",
        "<0.1%",
        "50%",
        ">99.9%",
        "100%",
    ]


def test_spans():
    assert [span(length) for length in (HOUR, 90 * MINUTE, 7 * DAY)] == ["1 hour", "90 minutes", "7 days"]

from datetime import UTC, datetime

import pytest

from streamwatch.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")


def times(read, values, **mapping):
    return read("id;timestamp\n" + "".join(f"x;{value}\n" for value in values), **mapping)["timestamp"]


def instant(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("31/01/2024", "2024-01-31"),
        ("1/31/24 1:05 PM", "2024-01-31T13:05"),
        ("1/31/2024 12:05:09 a.m.", "2024-01-31T00:05:09"),
        ("31.01.24 13:05:09,25", "2024-01-31T13:05:09.25"),
        ("2024/1/2 7:05", "2024-01-02T07:05"),
        ("2024-01-02 13:05:09 UTC", "2024-01-02T13:05:09"),
        ("2-Jan-24", "2024-01-02"),
        ("January 2nd, 2024 at 12:05 PM", "2024-01-02T12:05"),
        ("Tue, 02 Jan 2024 13:05:09 +0100", "2024-01-02T12:05:09"),
        ("Tue Jan  2 13:05:09 2024", "2024-01-02T13:05:09"),
        ("2024年1月2日", "2024-01-02"),
        ("02/02/2024", "2024-02-02"),
    ],
)
def test_spellings(read, written, meant):
    assert instant(times(read, [written])[0]) == instant(meant)


@pytest.mark.parametrize("text", ["soon", "31/02/2024", "31/01/2024 13:05 EST", "13:05", "Jan 2024"])
def test_what_is_no_instant_stays_as_it_is(read, text):
    assert times(read, [text, "2024-01-31"]) == [text, "2024-01-31"]


@pytest.mark.parametrize(("last", "first"), [("13/02/2024", "2024-02-01"), ("02/13/2024", "2024-01-02")])
def test_the_last_line_can_settle_the_first(read, last, first):
    assert instant(times(read, ["01/02/2024"] * 20 + [last])[0]) == instant(first)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024' on line 3 is ambiguous.*--time-format"),
        (["24/01/31"], "ambiguous"),
        (["13/01/2024", "01/13/2024"], "disagree on the order"),
        (["45294,5"], "spreadsheet's day number"),
        (["1.70407E+12"], "lost its last digits"),
    ],
)
def test_doubt_is_refused(read, values, message):
    with pytest.raises(InputError, match=message):
        times(read, values)


def test_a_declared_format_or_unit_is_left_to_the_mapping(read):
    assert times(read, ["01/02/2024"], time_format="%d/%m/%Y") == ["01/02/2024"]
    assert times(read, [45294, 20240102], time_unit="s") == [45294, 20240102]

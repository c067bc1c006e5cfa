import pytest

from streamwatch.errors import InputError

pytestmark = pytest.mark.usefixtures("any_blocks")


def scores(read, values, separator=";", **mapping):
    rows = read(
        f"id{separator}score_a\n" + "".join(f'x{separator}"{value}"\n' for value in values), **mapping
    )
    return [number(value) for value in rows["score_a"]]


def number(value):
    try:
        return float(value)
    except ValueError:
        return None


@pytest.mark.parametrize(
    "spellings",
    [
        {"1,234.5": 1234.5, "1,234": 1234, "12,34,567": 1234567, "1'234.5": 1234.5, "1e-3": 0.001},
        {"1.234,5": 1234.5, "1.234": 1234, "1\u202f234,5": 1234.5, "0,125": 0.125, "1,5E-3": 0.0015},
        {"\u22120.5": -0.5, "(0.5)": -0.5, "0.5-": -0.5, "12.5%": 0.125, "$3.50": 3.5, "TRUE": 1, "false": 0},
        {"12,5 %": 0.125, "3,50 €": 3.5, "1,2,3": None, "n/a": None, "1 2": None},
    ],
)
def test_spellings(read, spellings):
    assert scores(read, spellings) == list(spellings.values())


@pytest.mark.parametrize(("last", "first"), [("0,5", 1234), ("0.5", 1.234), ("1.234.567", 1234)])
def test_the_last_line_can_settle_the_first(read, last, first):
    assert scores(read, ["1.234", *["7"] * 30, last])[0] == first


@pytest.mark.parametrize(("value", "separator"), [("1.234", ";"), ("1,234", ";"), ("1,234", ",")])
def test_ambiguous_numbers_are_refused_until_told(read, value, separator):
    with pytest.raises(InputError, match=f"'{value}' on line 3 is ambiguous.*--decimal"):
        scores(read, ["7", value], separator)
    assert scores(read, [value], separator, decimal=value[1]) == [1.234]
    assert scores(read, [value], separator, decimal=".,".replace(value[1], "")) == [1234]


def test_points_between_commas_are_decimal(read):
    assert scores(read, ["1.234"], ",") == [1.234]


@pytest.mark.parametrize(("usual", "stray"), [("0.5", "1,5"), ("0,5", "1.5")])
def test_a_stray_mark_is_a_bad_row_but_a_mixture_is_refused(read, usual, stray):
    assert scores(read, [usual] * 12 + [stray]) == [0.5] * 12 + [None]
    with pytest.raises(InputError, match="disagree on the decimal mark"):
        scores(read, [usual] * 12 + [stray] * 12)

import pytest

from streamwatch.report.drawing import fitted
from streamwatch.results import Estimate

USUAL = Estimate(value=5, low=0, high=10)


def scale(last, events, **options):
    return fitted([[USUAL] * 3 + [last]], [100] * 3 + [events], **{"has_wild_value": False, **options}).get(
        "range"
    )


def test_only_few_events_or_a_wild_value_put_an_interval_off_the_scale():
    wide = Estimate(value=-50, low=-200, high=100)
    assert scale(wide, events=2) == scale(wide, events=100, has_wild_value=True) == [-1, 11]
    assert scale(wide, events=100) is None  # B has become worse and noisier.
    assert scale(Estimate(value=-50, low=None, high=None), events=1) == [-1, 11]
    assert scale(USUAL, events=2) is None


def test_the_scale_keeps_the_baseline_and_the_near_end_of_a_thin_fall():
    assert scale(Estimate(value=-200, low=-310, high=-90), events=2, levels=[110]) == pytest.approx(
        [-110, 130]
    )

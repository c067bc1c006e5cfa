"""Simulated stations with one event an hour each, where a fall takes days to show and an alert rests on few events."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from streamwatch.events.batch import Events
from streamwatch.monitor import Monitor
from streamwatch.settings.root import Settings
from streamwatch.summary import summarize
from tests.monitor.driver import KEY, Driver

SETTINGS = Settings.model_validate({"segments": ["station"], "evaluate_every": "4h", "window": "4h"})
STATIONS = np.repeat([f"s{n}" for n in range(8)], 4)
A_DAY = 6  # intervals


def summary_of(d, stations=STATIONS, a=0.0):
    rows = pl.DataFrame({"score_a": a, "score_b": a + d, "segment.station": stations})
    return summarize(Events(pairs=rows), reservoir=0)


def traffic(rng, fall=0.0, spread=1.0, weather=0.0, rise_of_a=0.0):
    d = rng.normal(0.2, 1.0, len(STATIONS))
    d[:4] = rng.normal(0.2 - fall, spread, 4)
    return summary_of(d + weather * rng.normal(), a=rise_of_a * (STATIONS == "s0"))


@cache
def _four_weeks(weather):
    series = Driver(settings=SETTINGS)
    assert series.run(28 * A_DAY, traffic, weather=weather) == []
    return series.monitor.encode(), series.end


def seasoned(seed=0, weather=0.0):
    series = Driver(settings=SETTINGS, seed=seed)
    state, series.end = _four_weeks(weather)
    series.monitor = Monitor(KEY, SETTINGS, state)
    return series


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_falls_that_are_too_short_to_prove_do_not_hide_the_one_that_lasts(seed):
    series = seasoned(seed)
    for _ in range(5):
        assert series.run(A_DAY, traffic, fall=2.0, spread=2.0) + series.run(2 * A_DAY, traffic) == []
    assert "SegmentDecay firing" in series.run(2 * A_DAY, traffic, fall=2.0)


def test_swings_that_come_from_a_are_learnt_as_the_variation_of_a_segment():
    series = seasoned()
    for _ in range(5):
        series.run(A_DAY, traffic, fall=2.0, spread=2.0, rise_of_a=2.0)
        series.run(2 * A_DAY, traffic)
    assert "SegmentDecay firing" not in series.run(2 * A_DAY, traffic, fall=2.0, rise_of_a=2.0)


def test_an_ordinary_swing_of_the_others_does_not_make_a_fall_everywhere():
    series = seasoned(weather=1.0)
    d = series.rng.normal(-1.0, 1.0, len(STATIONS))
    d[:4] = -9.0
    series.feed(summary_of(d))
    where = series.alert("FloorDecay").where
    assert (where.scope, [one.value for one in where.segments]) == ("unclear", ["s0"])


def test_the_only_segment_with_events_in_a_fall_is_its_lead():
    series = seasoned()
    series.feed(summary_of(np.full(4, -9.0), STATIONS[:4]))
    alert = series.alert("FloorDecay")
    assert (alert.where.scope, [one.value for one in alert.where.segments]) == ("unclear", ["s0"])
    assert "The largest part is in station = s0" in alert.description

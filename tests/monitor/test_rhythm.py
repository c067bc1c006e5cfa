"""`StaleInput` follows a series' own rhythm, at the default 5m and 1h."""

import numpy as np
import pytest

from streamwatch.monitor.rhythm import Rhythm
from streamwatch.times import DAY, HOUR, MINUTE

EVERY = 5 * MINUTE


def alerts(counts, rhythm=None, start=0):
    """The times at which a silence began that outlasted the patience, for the counts of successive intervals."""
    rhythm, last, found = rhythm or Rhythm(), None, []
    for at in np.flatnonzero(counts).tolist():
        end = start + (at + 1) * EVERY
        if last is not None and end - EVERY - last >= rhythm.patience(last, EVERY, HOUR):
            found.append(last)
        rhythm.add(last, end, int(counts[at]))
        last = end
    return found


def office_hours(days, weekends=False):
    hour, day = np.arange(days * 288) // 12 % 24, np.arange(days * 288) // 288
    return 200 * ((hour >= 8) & (hour < 18) & ((day % 7 < 5) | (not weekends)))


def test_only_the_first_night_and_the_first_weekend_alert():
    assert alerts(office_hours(120, weekends=True)) == [18 * HOUR, 4 * DAY + 18 * HOUR]


def test_a_series_with_quiet_nights_that_stops_at_noon_is_stale_within_minutes():
    rhythm = Rhythm()
    alerts(office_hours(20)[: 19 * 288 + 144], rhythm)
    assert rhythm.patience(19 * DAY + 12 * HOUR, EVERY, HOUR) == EVERY


def test_an_outage_is_not_learnt_as_a_habit():
    counts = np.full(30 * 288, 200)
    for day in (10, 11, 20):
        counts[day * 288 + 100 : day * 288 + 130] = 0
    assert len(alerts(counts)) == 3


@pytest.mark.parametrize("rate", [0.02, 0.3, 2, 10, 30])
def test_chance_gaps_of_thin_traffic_raise_hardly_any_alert(rate):
    assert len(alerts(np.random.default_rng(0).poisson(rate, 90 * 288))) <= 2


def test_a_job_that_writes_in_batches_is_learnt_at_once():
    assert len(alerts(np.tile([900, 900, *[0] * 10], 500))) <= 2


def test_the_state_is_bounded():
    rhythm = Rhythm()
    alerts(np.tile([900, 900, 0, 0, 0], 20_000), rhythm)
    assert len(rhythm.pauses) + len(rhythm.gaps) + len(rhythm.counts) <= 152

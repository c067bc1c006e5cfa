"""What the gate learns of a series' own ups and downs."""

import numpy as np

from streamwatch.monitor.recent import RecentEvents
from streamwatch.summary.moments import Moments


def test_rounding_does_not_make_an_up_of_a_stretch_that_holds_all_events():
    intervals = [Moments.of(lifts) for lifts in np.random.default_rng(0).normal(0.02, 0.05, (12, 600))]
    events = RecentEvents()
    for count, latest in enumerate(intervals, 1):
        events.add(latest)
        for order in intervals[:count], intervals[:count][::-1]:
            overall = Moments.merge(order)
            events.learn(overall.n, overall)
    assert (events.ups, events.excess) == (0, 0)

"""A baseline of store format 1 carries on, with its open alarms."""

import numpy as np
import pytest
from msgspec import msgpack

from streamwatch.monitor import Monitor, format1
from streamwatch.monitor.rhythm import Rhythm
from streamwatch.monitor.sketch import Sketch
from streamwatch.times import DAY
from tests.monitor.driver import Driver

N = 288 * 500


def carried_on(depth=None, higher_is_better=True):
    """A series with a pinned day of d around 0.02, as format 1 held it. With `depth`, its mean has an open alarm."""
    d = np.sort(np.random.default_rng(0).normal(0.02, 0.05, N))
    cuts = Sketch.of(d, np.ones(N))
    sketch = [cuts.cuts.tobytes(), cuts.under.tobytes(), cuts.upto.tobytes(), N, False]
    spread = [288, N, 288 * 500.0**2, N * 0.02, N * 0.05**2, 287 * 0.05**2, 0.0, 0.0]
    b = 0.52 if higher_is_better else 0.48
    scores = [[N, mean, N * sd**2, -1.0, 1.0] for mean, sd in ((0.5, 0.02), (b, 0.054), (0.02, 0.05))]
    alarms = {"mean": [True, DAY, [0.0] * 3, [0] * 3, depth, 5]} if depth is not None else {}
    detector = ["pairs", [DAY, {"mean": spread}, sketch, scores, None], None, alarms, False]
    terms = [higher_is_better, "cusum", 0.05, [{}, {}, {}]]
    state = [terms, None, False, [], [{"pairs": detector}, {}, {}, "", False], [], [{}, {}], []]
    series = Driver(higher_is_better=higher_is_better)
    series.monitor = Monitor(
        series.key, series.settings, format1.upgraded(b"\x01" + msgpack.encode(state), Rhythm())
    )
    series.end = 2 * DAY
    return series


@pytest.mark.parametrize("sign", [1, -1])
def test_its_levels_are_watched_at_once(sign):
    series = carried_on(higher_is_better=sign > 0)
    references = series.monitor.baseline.references
    assert [references[name].value for name in ("floor", "mean", "ue")] == pytest.approx(
        [-0.0622, 0.02, 0.1022], abs=0.001
    )
    assert "MeanDecay firing" in series.run(1, lift=sign * -0.03)
    assert "mostly, B got worse" in series.alert("MeanDecay").description


def test_a_shallow_incident_stays_open_until_the_series_recovers():
    series = carried_on(depth=0.013)
    assert "MeanDecay resolved" not in series.run(300, lift=0.013) and "MeanDecay" in series.firing
    assert "MeanDecay resolved" in series.run(60)

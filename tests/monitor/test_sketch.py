import numpy as np
import pytest

from streamwatch.monitor.sketch import Sketch


@pytest.mark.parametrize("each", [1, 10, 500])
def test_a_sketch_has_every_value_and_their_quantiles_however_thin_the_intervals(each):
    values = np.random.default_rng(each).normal(size=5000)
    first, *others = np.sort(values.reshape(-1, each))
    sketch = Sketch.of(first, np.ones(each))
    for one in others:
        sketch = sketch.plus(one, np.ones(each), each)
    sketch = sketch.settled()
    assert sketch.n == pytest.approx(len(values))
    for level in (0.01, 0.05, 0.5, 0.95):
        # Neighbouring cuts are 11% apart in the odds, and between them values are taken to be spread evenly.
        assert (values <= sketch.quantile(level)).mean() == pytest.approx(
            level, abs=0.11 * level * (1 - level)
        )

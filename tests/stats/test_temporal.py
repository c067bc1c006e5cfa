import numpy as np
import pytest
from scipy.stats import binom

from streamwatch import stats

DAY = 86_400


def month(d, seed=0, n=12_000, **options):
    """`d` takes the day of each pair and standard normal noise."""
    rng = np.random.default_rng(seed)
    days = np.linspace(0, 24, n, endpoint=False)
    times = (1_700_000_000 + days * DAY).astype(int)
    return stats.temporal_envelope(np.zeros(n), d(days, rng.normal(size=n)), times, **options)


def test_a_known_half_life_and_crossing_are_covered():
    runs = [
        month(lambda day, z: 0.5 ** (day / 10) * (0.4 + 0.2 * z / 1.64485), seed, threshold=0.075)
        for seed in range(40)
    ]
    for name, days in (("half_life", 10), ("time_to_threshold", 30)):
        found = [getattr(run, name) for run in runs]
        assert np.mean([each.value for each in found]) == pytest.approx(days * DAY, rel=0.02)
        assert sum(not each.low <= days * DAY <= each.high for each in found) <= binom.ppf(0.95, 40, 0.05)
        assert np.median([each.high - each.low for each in found]) < 0.2 * days * DAY
    assert runs[0].points[10].retained == pytest.approx(0.5, abs=0.04)
    assert "half-life of" in runs[0].reading


@pytest.mark.parametrize("memory", [None, 0.0, 0.6])
def test_a_steady_or_wandering_ue_seldom_declines(memory):
    declines = 0
    for seed in range(60):
        level = np.zeros(24)
        if memory is not None:
            for day, shock in enumerate(np.random.default_rng(seed + 99).normal(0, 0.3, 24)):
                level[day] = memory * level[day - 1] + shock
        found = month(lambda day, z, level=level: z + level[day.astype(int)], seed, n=4800)
        declines += found.declining
        assert found.declining or found.half_life is None
    assert declines <= binom.ppf(0.95, 60, 0.05)


@pytest.mark.parametrize("level", [lambda day: 5.0 - 3 * (day >= 12), lambda day: 2 + np.abs(day - 15) / 4])
def test_a_step_or_a_rebound_has_no_half_life(level):
    assert month(lambda day, z: level(day) + z / 2).half_life is None


def test_constant_differences_do_not_decline():
    assert not month(lambda day, z: 0.1 + 0 * z).declining


def test_slices_too_thin_for_a_ue_are_refused():
    with pytest.raises(stats.UndefinedError, match="80 pairs"):
        month(lambda day, z: z, n=1000, slice_every="1d")

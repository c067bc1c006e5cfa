import numpy as np
import pytest
from scipy.stats import binom

from streamwatch import stats


def models(n, seed, noise=(0.1, 0.1)):
    rng = np.random.default_rng(seed)
    effect, treated = rng.random(n), rng.random(n) < 0.5
    scores = {name: effect + rng.normal(0, spread, n) for name, spread in zip("xyz", noise, strict=False)}
    return scores, treated, rng.random(n) < 0.1 + 0.6 * effect * treated


def area(score, treated, outcome):
    order = np.argsort(-score)
    arms = np.array([~treated[order], treated[order]])
    seen, k = arms.cumsum(axis=1), np.arange(1, len(score) + 1)
    means = (arms * outcome[order]).cumsum(axis=1) / np.maximum(seen, 1)
    return np.trapezoid(np.append(0, (means[1] - means[0]) * k * seen.all(axis=0))) / len(score) ** 2


def test_the_interval_agrees_with_a_paired_bootstrap():
    scores, treated, outcome = models(4000, 0, (0.05, 0.5))
    (found,) = stats.compare_models(scores, treated, outcome).differences
    resamples = [np.arange(4000), *np.random.default_rng(1).integers(0, 4000, (400, 4000))]
    gaps = [
        np.subtract(*(area(s[rows], treated[rows], outcome[rows]) for s in scores.values()))
        for rows in resamples
    ]
    assert found.auuc.value == pytest.approx(gaps[0])
    # The two standard errors have 5% and 3.5% of noise.
    assert found.auuc.high - found.auuc.low == pytest.approx(2 * 1.96 * np.std(gaps), rel=0.15)
    assert found.reading == "x ranks people better than y, beyond chance."


@pytest.mark.parametrize("copies", [1, 5])
def test_equally_good_models_are_seldom_told_apart(copies):
    told = 0
    for seed in range(30):
        scores, treated, outcome = models(1000, seed)
        found = stats.compare_models(
            {name: score.repeat(copies) for name, score in scores.items()},
            treated.repeat(copies),
            outcome.repeat(copies),
            unit=np.arange(1000).repeat(copies) if copies > 1 else None,
        )
        told += "better" in found.differences[0].reading
    assert told <= binom.ppf(0.95, 30, 0.05)

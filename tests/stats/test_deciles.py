import numpy as np
import pytest
from scipy.stats import binom

from streamwatch import stats


def trial(n, seed=0, effect=lambda score: 0 * score, chance=lambda score: 0.5, base=0.2, copies=1):
    rng = np.random.default_rng(seed)
    score = rng.random(n)
    treated = rng.random(n) < chance(score)
    outcome = rng.random(n) < base + treated * effect(score)
    rows = {"uplift_score": score, "treatment": treated, "outcome": outcome}
    if copies > 1:
        rows["unit"] = np.arange(n) + n * seed
    return {name: column.repeat(copies) for name, column in rows.items()}


def test_deciles_are_differences_of_means():
    rows = trial(5000, effect=lambda score: score / 2)
    found = stats.Ranking(rows).deciles()
    for decile, members in zip(found.bins, np.split(np.argsort(-rows["uplift_score"]), 10), strict=True):
        treated, outcome = rows["treatment"][members], rows["outcome"][members]
        assert (decile.n, decile.treated_share) == (500, pytest.approx(treated.mean()))
        assert decile.uplift.value == pytest.approx(outcome[treated].mean() - outcome[~treated].mean())
    assert not found.inversions


def test_equal_scores_stay_in_one_decile():
    rows = trial(1000)
    found = stats.Ranking(rows | {"uplift_score": rows["uplift_score"] > 0.25}).deciles()
    assert [each.n for each in found.bins] == [
        (rows["uplift_score"] > 0.25).sum(),
        (rows["uplift_score"] <= 0.25).sum(),
    ]


@pytest.mark.parametrize(
    "shape",
    [
        {"n": 400},
        {"n": 10_000, "base": 0.01},
        {"n": 1000, "chance": lambda _: 0.1},
        {"n": 1000, "copies": 10},
    ],
)
def test_noise_seldom_raises_a_flag_and_intervals_cover(shape):
    runs = [stats.Ranking(trial(seed=seed, **shape)) for seed in range(100)]
    deciles = [run.deciles() for run in runs]
    allowed = binom.ppf(0.95, 100, 0.05)
    assert sum(bool(each.inversions) for each in deciles) <= allowed
    assert sum(any(decile.imbalanced for decile in each.bins) for each in deciles) <= allowed
    bounded = [d.uplift for each in deciles for d in each.bins if d.uplift and d.uplift.low is not None]
    assert np.mean([each.low <= 0 <= each.high for each in bounded]) >= 0.935  # two standard errors under 95%


def test_a_planted_inversion_is_named():
    found = stats.Ranking(trial(20_000, effect=lambda score: score / 4 + 0.4 * (score < 0.1))).deciles()
    assert {lower for _, lower in found.inversions} == {10}
    assert found.reading.startswith("Decile 10 gains more")


def test_imbalance_needs_five_points_and_is_explained_by_propensities():
    def chance(score):
        return 0.5 + 0.3 * (score > 0.9)

    assert (
        not stats.Ranking(trial(100_000, chance=lambda score: 0.5 + 0.03 * (score > 0.9)))
        .balance()
        .imbalanced
    )
    rows = trial(50_000, chance=chance)
    assert stats.Ranking(rows).balance().imbalanced == [1]
    assert not stats.Ranking(rows, propensity=chance(rows["uplift_score"])).balance().imbalanced


def test_the_truncated_area_is_that_of_the_curve_so_far():
    ranked = stats.Ranking(trial(150, effect=lambda score: score / 2))
    curves, found, whole = ranked.curves(), ranked.truncated(0.3), ranked.figures()
    assert found.auuc.value == pytest.approx(np.trapezoid(curves.gain[:46], curves.rows[:46]) / 150**2)
    assert found.qini.value == pytest.approx(found.auuc.value - whole.ate.value * 0.3**2 / 2)
    assert dict(ranked.truncated(1).qini) == pytest.approx(dict(whole.qini))


@pytest.mark.parametrize("copies", [1, 5])
def test_truncated_intervals_cover_the_truth(copies):
    auuc = 0.6 * (0.3**2 / 2 - 0.3**3 / 6)  # the integral of 0.6 * (k - k^2 / 2)
    runs = [
        stats.Ranking(trial(2000, seed, lambda s: 0.6 * s, copies=copies)).truncated() for seed in range(200)
    ]
    for name, truth in (("auuc", auuc), ("qini", auuc - 0.3 * 0.3**2 / 2)):
        assert (
            0.92 <= np.mean([(each := getattr(run, name)).low <= truth <= each.high for run in runs]) <= 0.99
        )

import itertools

import numpy as np
import polars as pl
import pytest

from streamwatch import stats

TOP, BOTTOM = [(0.9, 1, 1), (0.9, 0, 0)], [(0.1, 1, 0), (0.1, 0, 1)]


def ranking(rows):
    return stats.Ranking(*zip(*rows, strict=True))


def test_a_negative_final_gain_flips_no_sign():
    ranked = ranking(TOP + 2 * BOTTOM)
    curves, found = ranked.curves(), ranked.normalisations()
    assert (curves.rows, curves.gain) == ([0, 2, 6], pytest.approx([0, 2, -2]))
    assert (found.area, found.area_over_random) == pytest.approx((2, 8))
    assert min(found.auuc, found.against_perfect, found.against_final_gain, found.qini_against_perfect) > 0


def test_a_final_gain_of_zero_is_no_divisor():
    found = ranking(TOP + BOTTOM).normalisations()
    assert found.against_final_gain is None
    assert found.absent == {"against_final_gain": "the final gain is 0"}


def test_tied_scores_are_one_step_in_every_order():
    for rows in itertools.permutations([(0.5, 1, 1), (0.5, 0, 0), (0.5, 1, 0), (0.5, 0, 0)]):
        ranked = ranking(rows)
        assert (ranked.normalisations().area, ranked.figures().qini.value) == (4, 0)


def test_one_arm_gives_the_reason():
    ranked = ranking([(0.9, 1, 1), (0.1, 1, 0)])
    assert ranked.figures().absent["auuc"] == "there are no control events"
    for part in (ranked.curves, ranked.normalisations, ranked.deciles, ranked.truncated):
        with pytest.raises(stats.UndefinedError, match="no control events"):
            part()


def test_hillstrom_agrees_with_scikit_uplift_and_causalml(public_data, expected):
    ranked = stats.Ranking(pl.read_csv(public_data / "hillstrom.csv"))
    found, wanted = ranked.normalisations(), expected["hillstrom.csv"]
    peer = wanted["scikit_uplift_0_5_1"]
    assert found.auuc == pytest.approx(peer["uplift_curve_area_over_n_squared"], rel=1e-9)
    assert found.against_perfect == pytest.approx(peer["uplift_auc_score"], rel=1e-9)
    assert found.qini_against_perfect == pytest.approx(peer["qini_auc_score"], rel=1e-9)
    # causalml does not group tied scores.
    assert found.against_final_gain == pytest.approx(wanted["causalml_0_18"]["auuc_score"], rel=1e-3)
    curves = ranked.curves()
    assert len(curves.rows) < 260
    assert np.trapezoid(curves.gain, curves.rows) == pytest.approx(found.area, rel=0.005)


def test_continuous_outcomes_have_no_perfect_curve():
    found = ranking([(0.9, 1, 0.5), (0.9, 0, 0), *BOTTOM]).normalisations()
    assert set(found.absent) == {"against_perfect", "qini_against_perfect"}


def campaign(n, seed=0):
    """The effect is the score, which is uniform."""
    rng = np.random.default_rng(seed)
    score, treated = rng.random(n).round(3), rng.random(n) < 0.5
    return score, treated, score * treated + rng.normal(0, 0.05, n)


@pytest.mark.parametrize("budget", [None, 300, 0])
def test_the_cutoff_is_the_best_of_all_thresholds(budget):
    score, treated, outcome = campaign(500)
    for choice in stats.Ranking(score, treated, outcome).cutoff(10, [1.5, 6, 20], budget).choices:
        options = [(0.0, None)]
        for least in np.unique(score):
            top = score >= least
            if len(set(treated[top])) == 2 and (budget is None or top.sum() * choice.cost <= budget):
                effect = outcome[top & treated].mean() - outcome[top & ~treated].mean()
                options.append(((10 * effect - choice.cost) * top.sum(), least))
        profit, least = max(options, key=lambda option: option[0])
        assert (choice.profit, choice.min_score) == (pytest.approx(profit), least)


def test_the_cutoff_is_not_the_first_profitable_row():
    (choice,) = stats.Ranking(*campaign(100_000)).cutoff(revenue=10, cost=6).choices
    assert choice.share == pytest.approx(0.4, abs=0.04)

from itertools import permutations

import numpy as np
import pytest

from streamwatch import stats
from streamwatch.stats.auuc import areas, average_effect, gain_curve, why_no_curve
from tests.summaries import of_uplift

T, C = True, False


def uplift_of(rows):
    return of_uplift(*zip(*rows, strict=True)).uplift


def by_definition(score, treated, outcome, weight):
    """AUUC, Qini and the average effect, one cut-off at a time."""
    points = [(0, 0)]
    for cut in np.unique(score)[::-1]:
        arms = [(score >= cut) & (treated == arm) for arm in (T, C)]
        means = [np.average(outcome[rows], weights=weight[rows]) for rows in arms if rows.any()]
        k = (score >= cut).sum()
        points.append((k, (means[0] - means[1]) * k if len(means) == 2 else 0))
    k, gain = np.transpose(points)
    auuc, effect = np.trapezoid(gain, k) / k[-1] ** 2, gain[-1] / k[-1]
    return auuc, auuc - effect / 2, effect


def measures(*columns, **options):
    uplift = of_uplift(*columns, **options).uplift
    return (*areas(uplift), average_effect(uplift))


def simulated(n, weighted):
    rng = np.random.default_rng(n)
    score = rng.random(n).round(2)
    propensity = 0.2 + 0.6 * score if weighted else np.full(n, np.nan)
    treated = rng.random(n) < np.nan_to_num(propensity, nan=0.3)
    return score, treated, rng.normal(5 + score + 4 * score * treated), propensity


def test_ties_form_one_step_and_no_sign_flips():
    uplift = uplift_of([(0.9, T, 1), (0.9, C, 0), *[(0.1, T, 0), (0.1, C, 1)] * 2])
    curve, area = gain_curve(uplift), areas(uplift)
    assert curve.targeted.tolist() == [0, 2, 6]
    assert curve.gain.tolist() == pytest.approx([0, 2, -2])
    assert (area.auuc.value * 36, area.qini.value * 36) == pytest.approx((2, 8))


def test_one_score_gives_no_qini_in_any_order():
    for rows in permutations([(0.5, T, 1), (0.5, C, 0), (0.5, T, 0), (0.5, C, 0)]):
        area = areas(uplift_of(rows))
        assert (area.auuc.value * 16, area.qini.value) == (4, 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [12, 400])
def test_values_follow_the_definition(n, weighted):
    score, treated, outcome, propensity = columns = simulated(n, weighted)
    weight = np.nan_to_num(1 / np.where(treated, propensity, 1 - propensity), nan=1)
    assert [each.value for each in measures(*columns)] == pytest.approx(
        by_definition(score, treated, outcome, weight)
    )


def test_the_value_alone_is_weighted_by_the_propensities_of_a_frame():
    score, treated, outcome, propensity = simulated(400, weighted=True)
    frame = {"uplift_score": score, "treatment": treated, "outcome": outcome, "propensity": propensity}
    wanted = by_definition(score, treated, outcome, 1 / np.where(treated, propensity, 1 - propensity))[0]
    assert stats.auuc_value(frame) == pytest.approx(wanted)


@pytest.mark.parametrize("n", [12, 400])
@pytest.mark.parametrize("jitter", [0, 1e-14, 1e-3])
def test_the_value_alone_follows_the_definition_however_close_the_scores(n, jitter):
    score, treated, outcome, _ = simulated(n, weighted=False)
    score = (score - 0.5).round(1) + jitter * (np.arange(n) % 7)
    wanted = by_definition(score, treated, outcome, np.ones(n))[0]
    assert stats.auuc_value(score, treated, outcome) == pytest.approx(wanted, rel=1e-12)
    with pytest.raises(stats.UndefinedError, match="both treated and control"):
        stats.auuc_value(score, np.ones(n), outcome)


@pytest.mark.parametrize("weighted", [False, True])
def test_standard_errors_match_a_bootstrap(weighted):
    columns, rng = simulated(3000, weighted), np.random.default_rng(1)
    resamples = ([column[rows] for column in columns] for rows in rng.integers(0, 3000, (1000, 3000)))
    spread = np.std([[each.value for each in measures(*resample)] for resample in resamples], axis=0)
    assert [each.error for each in measures(*columns)] == pytest.approx(
        spread, rel=0.08
    )  # 3.5 s.e. of `spread`


def test_an_exact_curve_of_many_steps_has_the_binned_ones_error():
    _, *others = simulated(30_000, weighted=True)
    score = others[-1] + np.random.default_rng(1).normal(0, 0.01, 30_000)
    exact, binned = (
        [each.error for each in measures(score, *others, exact=exact)] for exact in (True, False)
    )
    assert exact == pytest.approx(binned, rel=0.01)


def test_events_without_a_score_count_only_for_the_average_effect():
    score, treated, outcome, _ = simulated(20_000, weighted=False)
    score = np.random.default_rng(1).normal(score) * 10.0 ** np.linspace(-300, 300, len(score))
    known = np.arange(len(score)) % 3 > 0
    auuc, qini, effect = measures(np.where(known, score, np.nan), treated, outcome)
    alone = measures(score[known], treated[known], outcome[known])
    assert (auuc.value, qini.value) == pytest.approx((alone[0].value, alone[1].value))
    assert effect.value == pytest.approx(outcome[treated].mean() - outcome[~treated].mean())


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(0.1, T, 1), (0.2, T, 0)], "there are no control events"),
        ([(0.1, C, 1)], "there are no treated events"),
        ([(np.nan, T, 1), (np.nan, C, 0)], "no event has an uplift score"),
        ([(0.1, T, 1), (np.nan, C, 0)], "no control event has an uplift score"),
    ],
)
def test_a_missing_arm_gives_a_reason(rows, reason):
    assert areas(uplift_of(rows)) is None
    assert why_no_curve(uplift_of(rows)) == reason

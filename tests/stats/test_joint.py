import numpy as np
import pytest

from streamwatch import stats


def metrics(n, correlation, seed=0):
    covariance = np.full((3, 3), correlation) + np.eye(3) * (1 - correlation)
    return np.random.default_rng(seed).multivariate_normal(np.zeros(3), covariance, n)


def joint(values):
    found = stats.joint_envelope(dict(zip("xyz", values.T, strict=False)))
    return found, np.array([[bound.floor, bound.ue] for bound in found.bounds]).T


@pytest.mark.parametrize("correlation", [-0.4, 0.0, 0.8])
def test_the_bounds_hold_together_for_fresh_pairs(correlation):
    _, (floor, ue) = joint(metrics(20_000, correlation))
    fresh = metrics(100_000, correlation, seed=1)
    assert (fresh <= ue).all(axis=1).mean() == pytest.approx(0.95, abs=0.005)  # three standard errors
    assert (fresh >= floor).all(axis=1).mean() == pytest.approx(0.95, abs=0.005)


def test_the_level_runs_from_marginal_to_independent():
    values = metrics(20_000, 0.0)
    assert joint(values)[0].ue_level == pytest.approx(0.95 ** (1 / 3), abs=0.001)
    copies, _ = joint(values[:, [0, 0]])
    assert copies.ue_level == 0.95
    assert all((each.ue, each.floor) == (each.marginal_ue, each.marginal_floor) for each in copies.bounds)


def test_with_ties_it_is_the_lowest_common_level_that_suffices():
    values = metrics(300, 0.3).round()
    ordered, (_, (floor, ue)) = np.sort(values, axis=0), joint(values)
    assert ue.tolist() == next(row for row in ordered if (values <= row).all(axis=1).sum() >= 285).tolist()
    assert (
        floor.tolist()
        == next(row for row in ordered[::-1] if (values >= row).all(axis=1).sum() > 285).tolist()
    )

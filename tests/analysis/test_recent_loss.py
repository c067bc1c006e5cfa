"""A long good past does not outweigh a loss at the end of a file. All data is simulated."""

import numpy as np
import pytest

from streamwatch import analyze

START, HOUR = 1_767_225_600, 3600


def week(rng, per_hour, lift, noise=0.1):
    """`lift` gives the mean difference from the hours that are left until the end."""
    left = np.arange(7 * 24 * per_hour, 0, -1) / per_hour
    a = rng.random(len(left))
    b = a + lift(left) + rng.normal(0, noise, len(left))
    return {"timestamp": START + 7 * 24 * HOUR - left * HOUR, "score_a": a, "score_b": b}


def gate(rows, parts=(), **rules):
    return analyze(rows, parts=parts, **rules).only.result.gate


@pytest.mark.parametrize("parts", [(), "temporal"])
@pytest.mark.parametrize(
    ("per_hour", "hours", "loss", "where"),
    [(120, 2, -0.02, "window"), (600, 0.1, -0.1, "interval"), (1, 12, -0.2, "12 intervals with events")],
)
def test_a_loss_at_the_end_holds_the_pass_back(per_hour, hours, loss, where, parts):
    rows = week(np.random.default_rng(1), per_hour, lambda left: np.where(left <= hours, loss, 0.05))
    found = gate(rows, parts)
    assert (found.verdict, found.cause) == ("inconclusive", "recent_loss")
    assert f"In the last {where} the mean lift is -" in found.reason


def test_neither_order_nor_a_straggler_nor_a_wild_gain_hides_it():
    rng = np.random.default_rng(2)
    rows = week(rng, 120, lambda left: np.where(left <= 2, -0.05, 0.05))
    rows["timestamp"][0] = rows["timestamp"][-1] + 5 * HOUR
    rows["score_b"][-30] = 99
    order = rng.permutation(len(rows["score_a"]))
    assert gate({name: column[order] for name, column in rows.items()}).cause == "recent_loss"


def test_each_series_has_its_own_end():
    rng = np.random.default_rng(3)
    early, late = week(rng, 60, lambda left: np.where(left <= 2, -0.1, 0.05)), week(rng, 60, lambda _: 0.05)
    late["timestamp"] += 30 * HOUR
    rows = {name: np.append(early[name], late[name]) for name in early}
    report = analyze(rows | {"experiment": np.repeat(["early", "late"], len(late["score_a"]))}, parts=())
    assert [one.result.gate.cause for one in report.results] == ["recent_loss", "better"]


def test_a_required_floor_has_to_hold_at_the_end_too():
    rows = week(np.random.default_rng(4), 200, lambda _: 0.05, noise=0.01)
    rows["score_b"][-200::4] -= 0.15
    assert gate(rows).verdict == "pass"
    assert gate(rows, gate={"min_floor": -0.05}).cause == "recent_loss"


def test_an_uplift_model_that_is_inverted_at_the_end():
    rng, n = np.random.default_rng(5), 40_000
    score, treated = rng.random(n), rng.random(n) < 0.5
    effect = np.where(np.arange(n) < n - 2000, score, 1 - score)
    rows = {
        "uplift_score": score,
        "treatment": treated,
        "outcome": rng.random(n) < 0.1 + 0.7 * effect * treated,
    }
    assert gate(rows).verdict == "pass"
    assert gate(rows | {"timestamp": START + np.arange(n) * 1.8}).cause == "recent_loss"


@pytest.mark.parametrize("rare_wins", [False, True])
def test_a_steady_better_b_is_hardly_ever_held_back(rare_wins):
    rng = np.random.default_rng(6)
    lift = (lambda left: np.where(rng.random(len(left)) < 0.05, 2, -0.05)) if rare_wins else lambda _: 0.01
    causes = [gate(week(rng, 36, lift)).cause for _ in range(100)]
    assert causes.count("better") >= 98  # At most 3 stretches, each with a chance under 0.25%


def test_a_loss_in_thin_traffic_is_sought_beyond_the_window():
    """A pair every five minutes: seven good days, and two in which B is a little worse."""
    lifts = np.repeat([0.05, -0.01], [2016, 576])
    for seed in range(10):
        d = np.random.default_rng(seed).normal(lifts, 0.05)
        frame = {"timestamp": 1_767_225_600 + 300 * np.arange(len(d)), "score_a": 0 * d, "score_b": d}
        assert analyze(frame, parts=()).only.result.gate.cause == "recent_loss"

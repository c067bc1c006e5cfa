"""One wild value changes no alert and no baseline, and many large losses are decay."""

import pytest

from tests.monitor.driver import Driver, seasoned
from tests.summaries import of_pairs, of_uplift


def scores(rng, n, lift=0.02, wild=None, share=0.0):
    a = rng.normal(0.5, 0.02, n)
    b = a + rng.normal(lift, 0.05, n)
    if wild is not None:
        b[: max(round(share * n), 1)] = wild
    return of_pairs(a, b)


def purchases(rng, n, inverted=False, wild=None):
    score, treated = rng.random(n), rng.random(n) < 0.5
    outcome = 50.0 * (rng.random(n) < 0.1 + 0.5 * score * treated)
    if wild is not None:
        outcome[0] = wild
    return of_uplift(1 - score if inverted else score, treated, outcome)


def story(draw, n, healthy, wild, at, **fall):
    """Returns the baseline before the fall, and the intervals after which each alert fired."""
    series = Driver()
    for step in range(healthy):
        assert series.run(1, draw, n=n, wild=wild if step == at else None) == []
    baseline, delays = series.last.baseline.references, {}
    for step in range(60):
        series.run(1, draw, n=n, **fall)
        delays = dict.fromkeys(series.firing, step) | delays
    return baseline, delays


def assert_alike(found, expected, alert):
    (baseline, delays), (usual, usual_delays) = found, expected
    assert delays.keys() == usual_delays.keys() >= {alert}
    assert delays[alert] == pytest.approx(usual_delays[alert], abs=2, rel=0.2)
    for name, reference in usual.items():
        assert baseline[name].margin == pytest.approx(reference.margin, rel=0.1)
        assert baseline[name].value == pytest.approx(reference.value, abs=reference.margin / 3)


@pytest.mark.parametrize("wild", [2.0**63, -3.4e38, -999])
@pytest.mark.parametrize(
    ("n", "healthy", "at"),
    [(500, 40, 0), (500, 40, 20), (4, 150, 0), (4, 150, 90), (1, 400, 0), (1, 400, 250)],
)
def test_a_wild_score_changes_nothing(wild, n, healthy, at):
    found, expected = (story(scores, n, healthy, value, at, lift=-0.08) for value in (wild, None))
    assert_alike(found, expected, "MeanDecay")


@pytest.mark.parametrize(
    ("n", "healthy", "at"), [(1000, 40, 0), (1000, 40, 20), (30, 300, 0), (30, 300, 150)]
)
def test_a_wild_outcome_changes_nothing(n, healthy, at):
    found, expected = (story(purchases, n, healthy, value, at, inverted=True) for value in (999_999, None))
    assert_alike(found, expected, "AUUCDecay")


@pytest.mark.parametrize("n", [1, 500])
@pytest.mark.parametrize("wild", [-3.4e38, -999, -1])
def test_one_wild_event_raises_no_alert_under_earned_margins(n, wild):
    series = seasoned()
    assert series.run(1, scores, n=n, wild=wild) + series.run(24, scores, n=n) == []
    assert "MeanDecay firing" in series.run(2, lift=-0.01)


@pytest.mark.parametrize("wild", [-3.4e38, -999, -1])
def test_a_tenth_of_requests_losing_hugely_is_caught(wild):
    series = Driver()
    series.run(30)
    series.run(3, scores, n=500, wild=wild, share=0.1)
    assert {"MeanDecay", "FloorDecay"} <= series.firing

"""Planted changes and draws, held against summaries of the rows themselves."""

import numpy as np
import pytest

from streamwatch.planning.outcomes import Outcomes, Ranking
from streamwatch.planning.pairs import Pairs
from streamwatch.planning.traffic import History, Steady
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.store import Slice
from streamwatch.summary import merge
from streamwatch.times import DAY, HOUR
from tests.summaries import of_pairs, of_uplift

N = 200_000
RANDOM = np.random.default_rng(0)
A, ARM, SCORE = RANDOM.normal(size=N), RANDOM.random(N) < 0.5, RANDOM.random(N)
NO_SCORE, BUYS = np.full(N, np.nan), RANDOM.random(N) < 0.1 + 0.2 * SCORE * ARM
CHANCE = np.where(A > 0, 0.3, 0.7)
STARS = RANDOM.integers(1, 6, (2, N))

KINDS = {
    "scores": (Pairs, of_pairs(A, A + RANDOM.normal(0.1, 1, N)), "shift", 0.3),
    "hits": (Pairs, of_pairs(RANDOM.random(N) < 0.1, BUYS), "step", 0.1),
    "stars": (Pairs, of_pairs(*STARS), "step", 0.5),
    "conversions": (Outcomes, of_uplift(NO_SCORE, ARM, BUYS), "outcomes", 0.1),
    "revenue": (Outcomes, of_uplift(NO_SCORE, ARM, BUYS * np.exp(A)), "outcomes", 0.2),
    "weighted": (Outcomes, of_uplift(NO_SCORE, RANDOM.random(N) < CHANCE, BUYS, CHANCE), "outcomes", 0.1),
    "durations": (Outcomes, of_uplift(NO_SCORE, ARM, 10 + A), "shift", 0.5),
    "uplift": (Ranking, of_uplift(SCORE, ARM, BUYS), "ranking", 0.01),
    "uplift in revenue": (Ranking, of_uplift(SCORE, ARM, BUYS * np.exp(A)), "ranking", 0.02),
}


def main_figure(summary, **rules):
    found = figures(summary, Rules(**rules))
    return getattr(found, found.main)


@pytest.mark.parametrize("name", KINDS)
def test_a_table_gives_the_figures_of_its_summary(name):
    kind, summary, planting, _ = KINDS[name]
    table = kind.of(summary)
    own, again = main_figure(summary), main_figure(table.summary(table.counts))
    width = own.high - own.low
    assert table.planting == planting
    assert (again.low, again.high) == pytest.approx((own.low, own.high), abs=width / 20)  # Values are binned.
    assert table.std == pytest.approx(width / 3.92 * N**0.5, rel=0.02)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize("name", KINDS)
def test_a_planted_fall_has_the_size_asked_for(name, higher_is_better):
    kind, summary, _, size = KINDS[name]
    changed = kind.of(summary).change(-size, higher_is_better)(summary, np.random.default_rng(1))
    before, after = (main_figure(one, higher_is_better=higher_is_better) for one in (summary, changed))
    assert changed.n == N
    assert before.value - after.value == pytest.approx(size, abs=before.high - before.low)
    assert before.high - before.low < size / 3


def test_hits_stay_hits_or_misses_and_cannot_fall_below_none():
    kind, summary, *_ = KINDS["hits"]
    table = kind.of(summary)
    changed = table.change(-0.149, True)(summary, np.random.default_rng(1)).pairs
    assert set(changed.histogram.low) <= {-1, 0, 1}
    assert (changed.wins / N, changed.losses / N) == pytest.approx((0, 0.1), abs=0.005)
    assert table.change(-0.16, True) is None


def test_events_of_one_unit_are_drawn_as_one():
    units = np.arange(N) // 10
    traffic = Steady(Pairs.of(of_pairs(np.zeros(N), A[units], units)), 100_000)
    # The design effect is estimated from 64 buckets, with an error of 18%.
    assert traffic.between(0, DAY, np.random.default_rng(1)).n == pytest.approx(10_000, rel=0.4)


def test_history_deals_merged_windows_out_and_repeats_its_last_whole_days():
    halves = [
        Slice(at * DAY // 2, (at + 1) * DAY // 2, of_pairs(np.zeros(600), A[:600] + at)) for at in range(5)
    ]
    history = History(halves, Pairs, HOUR, np.random.default_rng(1))
    hours = [history.between(at * HOUR, (at + 1) * HOUR, None) for at in range(12)]
    assert all(25 < hour.n < 75 for hour in hours)
    assert merge(hours).pairs.d.mean == pytest.approx(A[:600].mean())
    later = [history.between(at * DAY // 2, (at + 1) * DAY // 2, None) for at in range(4, 10)]
    assert [round(one.pairs.d.mean) for one in later] == [4, 1, 2, 3, 4, 1]

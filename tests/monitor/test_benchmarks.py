"""Short seeded runs of the alert and gate benchmarks: enough to catch what is plainly noisy or slow."""

import math

import pytest

from benchmarks import alerts, gate
from benchmarks.alerts_scenarios import BUDGET, DECAY, QUIET, SESSION_FALLS, SESSIONS, SPLIT


def counts(run, scenario, seeds):
    return [count for seed in range(seeds) for _, count in run(scenario, seed, False)]


def test_quiet_traffic_seldom_raises_anything():
    days = {
        name: counts(alerts.quiet, scenario._replace(days=min(scenario.days, 2)), 1 if name == "huge" else 3)
        for name, scenario in QUIET.items()
    }
    assert sum(map(sum, days.values())) <= 0.03 * sum(map(len, days.values())), days


@pytest.mark.parametrize("name", DECAY)
def test_decay_is_found_soon(name):
    delays = sorted(counts(alerts.decay, DECAY[name], 7))
    assert delays[0] > 0
    assert delays[3] <= math.floor(1.2 * DECAY[name].target)  # the median of so few is rough


def test_units_that_stay_for_a_while_are_no_decay():
    assert sum(counts(alerts.quiet, SESSIONS["stay6"], 10)) <= 1


def test_units_that_stay_for_good_hide_no_decay():
    delays = sorted(counts(alerts.decay, SESSION_FALLS["fallinf"], 7))
    assert 0 < delays[0] <= delays[3] <= 4


def test_the_budget_holds_on_the_very_line():
    firsts = counts(alerts.budget, BUDGET["budget100"], 40)
    assert sum(alerts.DAY if first < 0 else first for first in firsts) > 100 * sum(t > 0 for t in firsts) > 0


@pytest.mark.parametrize("name", ["planned", "learnt", "returning"])
def test_a_sound_split_bears_repeated_looks(name):
    assert counts(alerts.mismatch, SPLIT[name], 3) == [-1] * 3


def test_the_gate_bears_repeated_looks_that_an_ordinary_interval_does_not():
    runs = [gate.first_passes(scenario, seed, 150) for scenario in gate.NO_BETTER for seed in range(12)]
    ours, ordinary = (sum(map(math.isfinite, looks)) / len(runs) for looks in zip(*runs, strict=True))
    assert ours <= 0.05 and ordinary > 0.15

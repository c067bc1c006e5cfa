"""Short seeded runs of the alert and gate benchmarks: enough to catch what is plainly noisy, slow or wrong."""

import math
import statistics
from collections import Counter

import pytest

from benchmarks import alerts, gate
from benchmarks.alerts_scenarios import BUDGET, DECAY, PLANTED, QUIET, SPLIT


def counts(run, scenario, seeds=1):
    return [count for seed in range(seeds) for _, count in run(scenario, seed)]


def test_quiet_traffic_seldom_raises_anything():
    days = {
        name: list(alerts.alerted_days(row, 0, 1 if name == "huge" else 2)) for name, row in QUIET.items()
    }
    assert sum(map(sum, days.values())) <= 0.03 * sum(map(len, days.values())), days


@pytest.mark.parametrize("name", ["weekend", "strong", "wander"])
def test_it_stays_quiet_while_its_margins_narrow(name):
    assert not any(alerts.alerted_days(QUIET[name], 0, 15))


@pytest.mark.parametrize("name", [name for name, row in DECAY.items() if row.target and row.size <= 500])
def test_decay_is_found_soon(name):
    delays = counts(alerts.decay, DECAY[name])
    assert min(delays) > 0
    assert statistics.median_low(delays) <= DECAY[name].target + 1  # the median of so few is rough


def test_units_that_stay_for_good_hide_no_decay():
    delays = counts(alerts.decay, DECAY["regulars"])
    assert min(delays) > 0 and statistics.median(delays) <= 8


def test_an_alert_gives_the_true_level_and_the_true_cause():
    found = Counter(each for name in ("slight", "rises") for each in alerts.explained(PLANTED[name], 0))
    total = found["covers", 0] + found["covers", 1]
    assert found["covers", 1] >= 0.85 * total > 0
    assert found["right", 1] > total / 2 and found["wrong", 1] < 0.05 * total


def test_the_budget_holds_on_the_very_line():
    firsts = counts(alerts.budget, BUDGET["budget100"], 2)
    assert sum(alerts.DAY if first < 0 else first for first in firsts) > 100 * sum(t > 0 for t in firsts) > 0


@pytest.mark.parametrize("name", ["planned", "learnt", "returning"])
def test_a_sound_split_bears_repeated_looks(name):
    assert [alerts.Watcher(SPLIT[name], seed, "Mismatch").first(0, alerts.DAY) for seed in range(3)] == [
        -1
    ] * 3


def test_the_gate_bears_repeated_looks_that_an_ordinary_interval_does_not():
    runs = [gate.first_passes(scenario, seed, 150) for scenario in gate.NO_BETTER for seed in range(12)]
    ours, ordinary = (sum(map(math.isfinite, looks)) / len(runs) for looks in zip(*runs, strict=True))
    assert ours <= 0.05 and ordinary > 0.15

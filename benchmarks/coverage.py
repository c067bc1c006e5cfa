"""How often each 95% interval holds the true value, on simulated events. Prints Markdown tables.

    python benchmarks/coverage.py [--runs 4000] [--large-runs 200] [--only TEXT]

Events go through the daemon's own bounded summaries. An open side counts as covering.
"""

import argparse
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary, merge
from tests.summaries import of_pairs, of_uplift

PART = 100_000  # events per summary in the large scenarios
LARGE = 10_000_000


class Scenario(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator], Summary]
    truth: dict[str, float]
    bounds: tuple[float, float] | None = None
    large: bool = False


def truth_of(distribution):
    return {"ue": distribution.ppf(0.95), "floor": distribution.ppf(0.05), "mean": distribution.mean()}


def scores(rng, d, unit=None):
    a = rng.random(len(d))
    return of_pairs(a, a + d, unit)


def continuous(name, distribution, n):
    return Scenario(
        name, lambda rng: scores(rng, distribution.rvs(n, random_state=rng)), truth_of(distribution)
    )


def discrete(name, chances, n, each=1):
    """`chances` maps d to its probability. Each unit repeats its d `each` times."""

    def draw(rng):
        d = rng.choice(list(chances), n // each, p=list(chances.values())).repeat(each)
        unit = rng.integers(0, 2**62, n // each).repeat(each) if each > 1 else None
        return of_pairs(np.maximum(-d, 0), np.maximum(d, 0), unit)

    distribution = stats.rv_discrete(values=(list(chances), list(chances.values())))
    return Scenario(name, draw, truth_of(distribution), (0, max(chances)))


def repeated_units(rng, units, n, intervals=1, skew=0.0):
    """Half of d's variance is the unit's. The same units come back in every interval."""
    labels, levels = rng.integers(0, 2**62, units), rng.normal(size=units)
    activity = np.arange(1, units + 1) ** -skew
    who = rng.choice(units, (intervals, n // intervals), p=activity / activity.sum())
    d = 0.02 + 0.05 * (levels[who] + rng.normal(size=who.shape)) / np.sqrt(2)
    return merge(scores(rng, part, labels[members]) for part, members in zip(d, who, strict=True))


def rare_amounts(rng):
    a, b = (rng.exponential(50, 2000) * (rng.random(2000) < chance) for chance in (0.002, 0.004))
    return of_pairs(a, b)


def uplift(rng, n, base, effect, each=1, share=0.5, noise=None, confounded=False):
    """The effect grows from 0 to `effect` with the rank of the score. A unit has one score and one arm."""
    rank = rng.random(n // each)
    chance = 0.2 + 0.6 * rank if confounded else share
    treated = rng.random(n // each) < chance
    rate = base * (1 + rank) + effect * rank * treated
    unit = None
    if each > 1:
        rate = rate * rng.uniform(0, 2, len(rate))
        rank, treated, rate, unit = (
            v.repeat(each) for v in (rank, treated, rate, rng.integers(0, 2**62, len(rate)))
        )
    outcome = rng.random(n) < rate if noise is None else rng.normal(rate, noise)
    return of_uplift(rank, treated, outcome, chance if confounded else None, unit)


def uplift_scenario(name, n, base, effect, **options):
    truth = {"auuc": effect / 3, "qini": effect / 12, "ate": effect / 2}
    return Scenario(name, partial(uplift, n=n, base=base, effect=effect, **options), truth)


def enlarged(name, part):
    return part._replace(
        name=name, draw=lambda rng: merge(part.draw(rng) for _ in range(LARGE // PART)), large=True
    )


NORMAL = stats.norm(0.02, 0.05)
BINARY = {-1: 0.04, 0: 0.86, 1: 0.10}
PAIRS = [
    continuous("normal, 500 pairs", NORMAL, 500),
    continuous("normal, 20 pairs", NORMAL, 20),
    continuous("normal, 5 pairs", NORMAL, 5),
    continuous("heavy tails (t, 3 d.f.), 500 pairs", stats.t(3, 0.02, 0.05), 500),
    continuous("skewed (log-normal), 500 pairs", stats.lognorm(1, scale=0.05), 500),
    continuous("skewed (log-normal), 50 pairs", stats.lognorm(1, scale=0.05), 50),
    discrete(
        "ratings 1-5, 200 pairs", {-4: 0.01, -2: 0.035, -1: 0.2, 0: 0.4, 1: 0.3, 2: 0.045, 4: 0.01}, 200
    ),
    discrete("0/1, 10% wins, 4% losses, 5,000 pairs", BINARY, 5000),
    discrete("the same, 30 pairs", BINARY, 30),
    discrete("0/1, 0.4% wins, 0.1% losses, 500 pairs", {-1: 0.001, 0: 0.995, 1: 0.004}, 500),
    discrete("0/1, 0.05% wins, no losses, 5,000 pairs", {0: 0.9995, 1: 0.0005}, 5000),
    Scenario(
        "rare amounts (0.2% and 0.4% buy), 2,000 pairs", rare_amounts, {"ue": 0, "floor": 0, "mean": 0.1}
    ),
    *(
        Scenario(name, partial(repeated_units, **options), truth_of(NORMAL))
        for name, options in {
            "500 units, 20 pairs each": {"units": 500, "n": 10_000},
            "the same, spread over 12 intervals": {"units": 500, "n": 10_000, "intervals": 12},
            "50 units, 20 pairs each": {"units": 50, "n": 1000},
            "5 units, 200 pairs each": {"units": 5, "n": 1000},
            "1,000 units of Zipf-distributed activity, 10,000 pairs": {
                "units": 1000,
                "n": 10_000,
                "skew": 1.0,
            },
        }.items()
    ),
    discrete("0/1, 100 units that repeat one result 20 times", BINARY, 2000, each=20),
    discrete("the same with 1% wins and no losses", {0: 0.99, 1: 0.01}, 2000, each=20),
    enlarged("normal, 10M pairs", continuous("", NORMAL, PART)),
]
UPLIFT = [
    uplift_scenario("continuous outcome, 2,000 events", 2000, 1.0, 0.5, noise=1.0),
    uplift_scenario("continuous outcome, 40 events", 40, 1.0, 0.5, noise=1.0),
    uplift_scenario("0/1, 30% convert, 2,000 events", 2000, 0.2, 0.1),
    uplift_scenario("0/1, 30% convert, 40 events", 40, 0.2, 0.1),
    uplift_scenario("2% convert, 20,000 events", 20_000, 0.012, 0.01),
    uplift_scenario("2% convert, 10% treated, 2,000 events", 2000, 0.012, 0.02, share=0.1),
    uplift_scenario("0.3% convert, 2,000 events", 2000, 0.001, 0.006),
    uplift_scenario("confounded, with propensities, 5,000 events", 5000, 0.2, 0.1, confounded=True),
    uplift_scenario("500 units, 20 events each", 10_000, 0.15, 0.1, each=20),
    uplift_scenario("30 units, 100 events each", 3000, 0.15, 0.1, each=100),
    enlarged("2% convert, 10M events", uplift_scenario("", PART, 0.012, 0.01)),
]


def coverage(scenario, runs):
    """Per statistic, the share of runs that covered, of those that gave a value."""
    rng = np.random.default_rng(zlib.crc32(scenario.name.encode()))
    rules = Rules(bounds=scenario.bounds)
    covered = {name: [] for name in scenario.truth}
    for _ in range(runs):
        found = figures(scenario.draw(rng), rules)
        for name, truth in scenario.truth.items():
            if interval := getattr(found, name):
                below = interval.low is not None and truth < interval.low
                above = interval.high is not None and truth > interval.high
                covered[name].append(not (below or above))
    return {name: float(np.mean(outcomes)) for name, outcomes in covered.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--large-runs", type=int, default=200, help="of the 10M scenarios; 0 skips them")
    parser.add_argument("--only", default="", help="scenarios whose name holds this text")
    options = parser.parse_args()
    for title, scenarios in (
        ("Pairs | Runs | UE | Floor | Mean", PAIRS),
        ("Uplift | Runs | AUUC | Qini | ATE", UPLIFT),
    ):
        print(f"\n| {title} |\n|---|--:|--:|--:|--:|")
        for scenario in scenarios:
            runs = options.large_runs if scenario.large else options.runs
            if runs and options.only in scenario.name:
                shares = " | ".join(f"{share:.1%}" for share in coverage(scenario, runs).values())
                print(f"| {scenario.name} | {runs:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()

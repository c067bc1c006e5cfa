"""How often the gate ever passes a B that is no better than A, when asked 2,000 times. Prints a Markdown table.

    python -m benchmarks.gate [--runs 500] [--only TEXT]

Simulated intervals go through the product's summary and gate. Open alerts and the last window's figures are left
out: they can only turn a pass into something else. Beside it is an ordinary 95% interval, read at every look.
"""

import argparse
import math
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamwatch.monitor.gate import Gatekeeper
from streamwatch.monitor.readings import Reader
from streamwatch.results import Estimate, Figures
from streamwatch.settings.experiment import Rules
from streamwatch.summary import Summary
from streamwatch.verdict import decide
from tests.summaries import of_pairs, of_uplift

LOOKS = 2000
OPEN = Estimate(value=0, low=None, high=None)
OF_PAIRS, OF_UPLIFT = Figures(ue=OPEN, floor=OPEN, mean=OPEN), Figures(qini=OPEN, treated=1)
OF_TEST = Figures(ate=OPEN, treated=1, unscored=1)


class Scenario(NamedTuple):
    name: str
    traffic: Callable[[np.random.Generator], Iterator[Summary]]
    rules: Rules = Rules()
    costly: bool = False  # gets fewer runs


def arms(draw, n, lift=0.0):
    """Both arms are drawn in the same way."""
    return lambda rng: (of_pairs(a, b + lift) for a, b in draw(rng, (LOOKS, 2, n)))


def normal(rng, shape):
    return rng.normal(0, 1 / math.sqrt(2), shape)  # so d has an s.d. of 1


def chance(rate):
    return lambda rng, shape: rng.random(shape) < rate


def purchases(rng, shape):
    amounts = np.zeros(shape)
    bought = rng.random(shape) < 0.002
    amounts[bought] = rng.lognormal(3, 1.5, bought.sum())
    return amounts


def returning(rng):
    """Each unit prefers one arm, and that is half of the variance."""
    ids, taste = rng.integers(2**62, size=300), rng.normal(size=300)
    for who in rng.integers(300, size=(LOOKS, 50)):
        yield of_pairs(np.zeros(50), taste[who] + rng.normal(size=50), ids[who])


def useless_ranking(rng):
    """The treatment works, but no better on those with high scores."""
    for _ in range(LOOKS):
        score, treated = rng.random(500), rng.random(500) < 0.5
        yield of_uplift(score, treated, rng.random(500) < 0.01 + 0.02 * score + 0.01 * treated)


def useless_ranking_of_units(rng):
    ids, score, treated = rng.integers(2**62, size=1000), rng.random(1000), rng.random(1000) < 0.5
    rate = rng.beta(1, 5, 1000)
    for who in rng.integers(1000, size=(LOOKS, 200)):
        yield of_uplift(score[who], treated[who], rng.random(200) < rate[who], unit=ids[who])


def plain_test(draw, n, treated=0.5, lift=0.0):
    """Each user sees one arm, and the outcomes of both are drawn in the same way."""

    def traffic(rng):
        for arm, outcome in zip(rng.random((LOOKS, n)) < treated, draw(rng, (LOOKS, n)), strict=True):
            yield of_uplift(np.full(n, np.nan), arm, outcome + lift * arm)

    return traffic


def plain_test_of_units(rng):
    ids, treated, rate = rng.integers(2**62, size=1000), rng.random(1000) < 0.5, rng.beta(1, 5, 1000)
    for who in rng.integers(1000, size=(LOOKS, 200)):
        yield of_uplift(np.full(200, np.nan), treated[who], rng.random(200) < rate[who], unit=ids[who])


NO_BETTER = [
    Scenario("normal scores, 50 pairs per look", arms(normal, 50)),
    Scenario("0/1 scores, 30% succeed, 50 per look", arms(chance(0.3), 50)),
    Scenario("rare events, 0.1% succeed, 50 per look", arms(chance(0.001), 50)),
    Scenario("rare amounts: 0.2% buy, log-normal, 100 per look", arms(purchases, 100)),
    Scenario(
        "a real lift, but the floor is just at `min_floor`, 50 per look",
        arms(normal, 50, lift=1.0),
        Rules(gate={"min_floor": 1 - 1.644854}),
        costly=True,
    ),
    Scenario("300 units that keep coming back, 50 pairs per look", returning, costly=True),
    Scenario("Qini of a useless ranking, 2% convert, 500 per look", useless_ranking, costly=True),
    Scenario(
        "the same of 1,000 returning units, 17% convert, 200 per look", useless_ranking_of_units, costly=True
    ),
    Scenario("a plain test, normal outcomes, 200 per look", plain_test(normal, 200), costly=True),
    Scenario("a plain test, 2% convert, 500 per look", plain_test(chance(0.02), 500), costly=True),
    Scenario(
        "a plain test, 95% treated, rare amounts, 1,000 per look",
        plain_test(purchases, 1000, 0.95),
        costly=True,
    ),
    Scenario(
        "a plain test, 90% treated, log-normal outcomes, 200 per look",
        plain_test(lambda rng, shape: rng.lognormal(size=shape), 200, 0.9),
        costly=True,
    ),
    Scenario("a plain test of 1,000 returning units, 200 per look", plain_test_of_units, costly=True),
]
BETTER = [
    Scenario(f"normal scores, a lift of {lift} s.d., 50 per look", arms(normal, 50, lift))
    for lift in (0.4, 0.05)
] + [
    Scenario(
        "a plain test, an effect of 0.1 s.d., 200 per look", plain_test(normal, 200, lift=0.1 / math.sqrt(2))
    )
]


def first_passes(scenario: Scenario, seed: int, looks: int = LOOKS) -> tuple[float, float]:
    """The first look at which the gate passes, and the first at which the ordinary interval does."""
    rng = np.random.default_rng([zlib.crc32(scenario.name.encode()), seed])
    gate, reader, ordinary = Gatekeeper(), Reader(), math.inf
    for look, summary in zip(range(1, looks + 1), scenario.traffic(rng), strict=False):
        window = OF_PAIRS if summary.pairs else OF_TEST if summary.uplift.is_unpaired else OF_UPLIFT
        readings = reader.read(summary, 0, True)
        for reading in readings:
            gate.add(reading, summary, window, scenario.rules)
        if ordinary > look and gate.sequences and ordinary_pass(gate):
            ordinary = look
        if decide(gate.findings(summary, window, scenario.rules)).verdict == "pass":
            return look, ordinary
    return math.inf, ordinary


def ordinary_pass(gate: Gatekeeper) -> bool:
    """Every mean that the gate keeps is 1.96 standard errors over its line, taking events as independent."""
    return all(
        sequence.moments.mean - 1.96 * math.sqrt((sequence.moments.variance or math.inf) / sequence.moments.n)
        > (0.95 if name.startswith("floor") else 0)
        for name, sequence in gate.sequences.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500, help="the costly rows get 40%% of them")
    parser.add_argument("--only", default="", help="scenarios whose name holds this text")
    options = parser.parse_args()
    for header, scenarios, cell in (
        ("Runs that ever pass", NO_BETTER, lambda looks: f"{np.isfinite(looks).mean():.1%}"),
        ("Median looks to pass", BETTER, lambda looks: f"{np.median(looks):g}"),
    ):
        print(f"\n| {header} | Runs | Gate | Ordinary interval |\n|---|--:|--:|--:|")
        for scenario in scenarios:
            if options.only in scenario.name:
                runs = math.ceil(options.runs * (0.4 if scenario.costly else 1))
                passes = np.array([first_passes(scenario, seed) for seed in range(runs)])
                print(f"| {scenario.name} | {runs:,} | {' | '.join(map(cell, passes.T))} |", flush=True)


if __name__ == "__main__":
    main()

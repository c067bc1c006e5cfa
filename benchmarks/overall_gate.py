"""How often the gate over several metrics is ever wrong, when asked after every interval. Prints a Markdown table.

    python -m benchmarks.overall_gate [--histories 1000] [--looks 100]

Simulated metrics, in which B is exactly as good as A, go through the product's gate. They are independent, which is
the worst case for a wrong failure. Each model draws its metrics from that one pool of histories.
"""

import argparse

import numpy as np

from benchmarks.gate import OF_PAIRS
from streamwatch.monitor.gate import Gatekeeper
from streamwatch.monitor.overall import MetricVerdict, overall
from streamwatch.monitor.readings import Reader
from streamwatch.settings.experiment import Rules
from streamwatch.verdict import because, decide
from tests.summaries import of_pairs

CLEARLY_BETTER = MetricVerdict(because("better", "It is."), [], 0)


def history(seed, looks, rules):
    """Give a metric's verdicts at the looks where it has passed or failed."""
    gate, reader, verdicts = Gatekeeper(), Reader(), {}
    for look, (a, b) in enumerate(np.random.default_rng(seed).normal(size=(looks, 2, 50))):
        summary = of_pairs(a, b)
        [reading] = reader.read(summary, look, True)
        gate.add(reading, summary, OF_PAIRS, rules)
        verdict = decide(gate.findings(summary, OF_PAIRS, rules))
        if verdict.verdict != "inconclusive":
            among = gate.fails_among(summary, OF_PAIRS, rules) if verdict.verdict == "fail" else 0
            verdicts[look] = MetricVerdict(verdict, [], among)
    return verdicts


def error_rates(histories, metrics, models=1000):
    """Give the shares of models that ever fail, that have a metric which does, and that ever pass.

    For the last, all metrics but one are clearly better, which is the worst case for a wrong pass.
    """
    random, undecided = np.random.default_rng(metrics), MetricVerdict(because("undecided", "Not yet."), [], 0)
    counts = np.zeros(3)
    for _ in range(models):
        chosen = {str(at): histories[at] for at in random.choice(len(histories), metrics, replace=False)}
        looks = [
            {name: one.get(look, undecided) for name, one in chosen.items()}
            for look in set().union(*chosen.values())
        ]
        name, first = next(iter(chosen.items()))
        beside_better = (dict.fromkeys(chosen, CLEARLY_BETTER) | {name: one} for one in first.values())
        counts += [
            any(overall(look).verdict == "fail" for look in looks),
            any(one.gate.verdict == "fail" for look in looks for one in look.values()),
            any(overall(look).verdict == "pass" for look in beside_better),
        ]
    return counts / models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--looks", type=int, default=100)
    options = parser.parse_args()
    histories = [history(seed, options.looks, Rules()) for seed in range(options.histories)]
    print("| Metrics | Ever fails | Would without the correction | Ever passes |\n|--:|--:|--:|--:|")
    for metrics in (1, 3, 10, 30):
        print(f"| {metrics} | {' | '.join(f'{rate:.1%}' for rate in error_rates(histories, metrics))} |")


if __name__ == "__main__":
    main()

"""How far the daemon's bounded summaries are from exact, on 1M simulated events. Prints Markdown tables.

    python benchmarks/accuracy.py [--seeds 10]

Events are summarised in 20 parts, which are encoded, decoded and merged. Each figure is the worst seed's.
"""

import argparse

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from streamwatch.stats.auuc import areas
from streamwatch.stats.quantiles import quantile
from streamwatch.summary import decode, encode, merge
from tests.summaries import of_pairs, of_uplift

N, PARTS = 1_000_000, 20

# From two independent standard normal columns to the scores of A and B.
PAIRS = {
    "normal": lambda z, e: (z, z + 0.02 + 0.05 * e),
    "heavy tails": lambda z, e: (z, z + e / np.abs(z)),
    "latencies": lambda z, e: (np.exp(5 + z), np.exp(5 + z + 0.2 * e)),
    "probabilities": lambda z, e: (expit(z), expit(z + 0.1 + 0.5 * e)),
    "saturated at 0 and 1, sigmoid(10z)": lambda z, e: (expit(10 * z), expit(10 * z + 0.2 + e)),
    "saturated at 0 and 1, sigmoid(40z)": lambda z, e: (expit(40 * z), expit(40 * z + 0.2 + 3 * e)),
    "saturated at 1, sigmoid(5z + 8)": lambda z, e: (expit(5 * z + 8), expit(5 * z + 8.2 + e)),
    "saturated, rounded to 4 decimals": lambda z, e: (expit(10 * z).round(4), expit(10 * z + e).round(4)),
    "a tenth tied at the UE, the rest normal": lambda z, e: (0 * z, np.where(z > 1.28, 1.6, e)),
    "ratings 1-5": lambda z, e: (np.clip(3 + z, 1, 5).round(), np.clip(3 + z + e, 1, 5).round()),
}
# From a standard normal column to the uplift score.
SCORES = {
    "normal": lambda z: 0.01 * z,
    "narrow, 1000 + z / 100": lambda z: 1000 + z / 100,
    "sigmoid(z)": expit,
    "sigmoid(5z + 8)": lambda z: expit(5 * z + 8),
    "sigmoid(5z - 8)": lambda z: expit(5 * z - 8),
    "100 sigmoid(5z + 8)": lambda z: 100 * expit(5 * z + 8),
    "tanh(6z)": lambda z: np.tanh(6 * z),
    "sigmoid(40z)": lambda z: expit(40 * z),
}


def in_parts(summarize, *columns):
    pieces = zip(*(np.array_split(column, PARTS) for column in columns), strict=True)
    return merge(decode(*encode(summarize(*piece))) for piece in pieces)


def quantile_errors(name, seed):
    """Of the UE and the floor, relative to NumPy's."""
    a, b = PAIRS[name](*np.random.default_rng(seed).normal(size=(2, N)))
    pairs = in_parts(of_pairs, a, b).pairs
    return [
        abs(quantile(pairs, level) / np.quantile(b - a, level, method="inverted_cdf") - 1)
        for level in (0.95, 0.05)
    ]


def area_errors(name, seed):
    """Of AUUC and Qini, in their standard errors. The effect grows with the score's rank, from 0 to 0.2."""
    rng = np.random.default_rng(seed)
    z, treated = rng.normal(size=N), rng.random(N) < 0.5
    columns = SCORES[name](z), treated, rng.random(N) < 0.02 + 0.2 * treated * rankdata(z) / N
    bounded, exact = (
        areas(in_parts(of_uplift, *columns).uplift),
        areas(of_uplift(*columns, exact=True).uplift),
    )
    return [abs(found.value - truth.value) / truth.error for found, truth in zip(bounded, exact, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    for title, names, errors, form in (
        ("Scores | UE | Floor", PAIRS, quantile_errors, "{:.3%}"),
        ("Uplift scores | AUUC | Qini", SCORES, area_errors, "{:.3f} s.e."),
    ):
        print(f"\n| {title} |\n|---|--:|--:|")
        for name in names:
            worst = np.max([errors(name, seed) for seed in seeds], axis=0)
            print(f"| {name} | {' | '.join(map(form.format, worst))} |", flush=True)


if __name__ == "__main__":
    main()

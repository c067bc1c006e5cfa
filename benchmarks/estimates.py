"""Speed of the Python API beside the usual ways to the same numbers, on simulated arrays.

    pip install scikit-uplift==0.5.1 causalml==0.18.0
    python -m benchmarks.estimates

Each time is the least CPU time, over all threads, of several runs in turns with its rivals. Ours include
the checks of the input. The exit code is 1 if a target is missed or the answers disagree.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from causalml.metrics import auuc_score
from sklift.metrics import uplift_auc_score, uplift_curve

from streamwatch import stats

RNG = np.random.default_rng(0)


def race(rounds, **contestants):
    """The seconds and the answer of each, by name."""
    seconds, answers = dict.fromkeys(contestants, np.inf), {}
    for _ in range(rounds):
        for name, (work, repeats) in contestants.items():
            for _ in range(repeats):
                start = time.process_time()
                answers[name] = work()
                seconds[name] = min(seconds[name], time.process_time() - start)
    for name, took in seconds.items():
        print(f"  {name}: {took * 1e3:,.1f} ms")
    return seconds, answers


def met(claim, holds):
    print(f"  {'ok' if holds else 'MISSED'}: {claim}")
    return holds


def bootstrap(n=127_432):
    print(f"UE with its bootstrap interval, {n:,} pairs")
    a = RNG.random(n)
    b = a + RNG.normal(0.02, 0.05, n)

    def resample():
        d = b - a
        ues = [np.quantile(RNG.choice(d, n), 0.95, method="inverted_cdf") for _ in range(1000)]
        return np.percentile(ues, [2.5, 97.5])

    seconds, answers = race(3, streamwatch=(lambda: stats.bootstrap(a, b).ue, 20), numpy=(resample, 1))
    ours, (low, high) = answers["streamwatch"], answers["numpy"]
    gap = max(abs(ours.low - low), abs(ours.high - high)) / ours.standard_error
    ratio = seconds["numpy"] / seconds["streamwatch"]
    return [
        met(f"{ratio:,.0f} times as fast as 1,000 resamples (target: 500)", ratio >= 500),
        # An end of the interval from 1,000 resamples is itself uncertain by about 0.1 standard errors.
        met(f"the ends of the intervals differ by {gap:.2f} standard errors", gap < 0.4),
    ]


def auuc(n=1_000_000):
    print(f"AUUC, {n:,} rows with distinct scores")
    score, treatment = RNG.random(n), RNG.integers(0, 2, n)
    outcome = (RNG.random(n) < 0.05 + 0.1 * score * treatment).astype(int)
    frame = pd.DataFrame({"y": outcome, "w": treatment, "model": score})

    def area():
        rows, gain = uplift_curve(outcome, score, treatment)
        return np.trapezoid(gain, rows) / n**2

    seconds, answers = race(
        7,
        streamwatch=(lambda: stats.auuc_value(score, treatment, outcome), 1),
        streamwatch_with_intervals=(lambda: stats.Ranking(score, treatment, outcome).figures().auuc.value, 1),
        sklift_uplift_curve=(area, 1),
        sklift_uplift_auc_score=(lambda: uplift_auc_score(outcome, score, treatment), 1),
        causalml_auuc_score=(lambda: auuc_score(frame)["model"], 1),
    )
    scaled = stats.Ranking(score, treatment, outcome).normalisations()
    ours = [answers.pop("streamwatch")] * 2 + [scaled.against_perfect, scaled.against_final_gain]
    gap = np.abs(np.divide(ours, list(answers.values())) - 1).max()
    alone, with_intervals, *peers = seconds.values()
    ratio = min(peers) / alone
    print(
        f"  with Qini, the average effect and their intervals, it is {min(peers) / with_intervals:.1f} times as fast"
    )
    return [
        met(f"{ratio:.1f} times as fast as the fastest peer (target: 2)", ratio >= 2),
        # causalml adds up rectangles, not trapezoids, which is a difference of the order of 1 / n.
        met(f"the other figures differ from ours by at most {gap:.0e} of their size", gap < 1e-5),
    ]


def beta_binomial(units=100_000):
    print(f"Beta-Binomial UE with a fitted prior, {units:,} units")
    rates, impressions = RNG.beta(2, 50, units), RNG.lognormal(3, 1.5, (2, units)).astype(int)
    clicks = RNG.binomial(impressions, [rates, rates * 1.1])
    counts = clicks[0], impressions[0], clicks[1], impressions[1]
    seconds, _ = race(5, streamwatch=(lambda: stats.beta_binomial(*counts), 1))
    return [met("under a second", seconds["streamwatch"] < 1)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=FutureWarning)  # scikit-uplift's, at every call
    sys.exit(not all([*bootstrap(), *auuc(), *beta_binomial()]))

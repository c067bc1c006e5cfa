"""CPU time of folding, encoding, merging and reading summaries, on simulated events.

python benchmarks/summary_speed.py
"""

import time

import numpy as np
import polars as pl

from streamwatch.events.batch import Events
from streamwatch.settings.experiment import Rules
from streamwatch.stats.auuc import areas
from streamwatch.stats.figures import figures
from streamwatch.stats.quantiles import share_above
from streamwatch.summary import decode, encode, fold, merge, of_pairs, of_uplift, summarize

RNG = np.random.default_rng(0)
RULES = Rules()


def seconds(work, repeats=5):
    """The least CPU time of several runs, over all threads."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def simulated(kind, n, groups=1, units=False):
    rows = pl.DataFrame({"series": RNG.integers(0, groups, n), "key": RNG.integers(0, 2**64, n, np.uint64)})
    rows = rows.with_columns(time=pl.lit(0, pl.Int64), id=pl.format("request-{}", pl.int_range(n)))
    if units:
        rows = rows.with_columns(unit=RNG.integers(0, 2**64, n, np.uint64))
    if kind == "pairs":
        return Events(pairs=rows.with_columns(score_a=RNG.random(n), score_b=RNG.random(n)))
    outcome = (RNG.random(n) < 0.02).astype(float)
    return Events(
        uplift=rows.with_columns(uplift_score=RNG.random(n), treatment=RNG.random(n) < 0.5, outcome=outcome)
    )


def folding(kind, units):
    for groups in (50, 1000, 5000):
        events = simulated(kind, 1_000_000, groups, units)
        bare, kept = (
            seconds(lambda e=events, size=size: [encode(part) for _, _, part in fold(e, 1000, size)], 3)
            for size in (0, 2048)
        )
        print(
            f"  fold and encode 1M rows, {groups:,} groups: {kept * 1e3:.0f} ms (no sample: {bare * 1e3:.0f})"
        )


def evaluating(kind, units):
    parts = [encode(summarize(simulated(kind, 2000, units=units))) for _ in range(12)]
    took = seconds(lambda: figures(merge(decode(body) for body, _ in parts), RULES), 50)
    body, sample = (len(each) / 1e3 for each in parts[0])
    print(f"  decode, merge and read 12 x 2,000 events: {took * 1e3:.2f} ms")
    print(f"  size of 2,000 events: body {body:.0f} kB, sample {sample:.0f} kB")


def main():
    for kind in ("pairs", "uplift"):
        for units in (False, True):
            print(kind, "with units" if units else "")
            folding(kind, units)
            evaluating(kind, units)
    a, b = RNG.random((2, 500))
    took = seconds(lambda: share_above(of_pairs(a, b).pairs, 0.5), 500)
    print(f"summary and tail share of 500 pairs from arrays: {took * 1e6:.0f} us")
    rows = simulated("uplift", 1_000_000).uplift.select("uplift_score", "treatment", "outcome")
    took = seconds(lambda: areas(of_uplift(*(column.to_numpy() for column in rows), exact=True).uplift))
    print(f"exact AUUC and Qini of 1M rows, with variances: {took * 1e3:.0f} ms")
    for kind in ("pairs", "uplift"):
        events = simulated(kind, 10_000_000)
        took = seconds(lambda e=events: figures(summarize(e, exact=True), RULES), 2)
        print(f"exact figures of 10M rows of {kind}: {took:.2f} s")


if __name__ == "__main__":
    main()

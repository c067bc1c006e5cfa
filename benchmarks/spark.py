"""Shows that Spark in local mode gives the summaries that one process gives, on simulated Parquet files.

    python -m benchmarks.spark [--rows 10000000]

The files hold pairs, uplift events, halves, exposures, delayed outcomes, duplicates and bad rows, shuffled so
that what belongs together is mostly in different files.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from streamwatch.engine.finite.collect import collect
from streamwatch.engine.finite.spark import Backfill, summarize_parquet
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files
from streamwatch.summary import fold
from streamwatch.times import HOUR, MINUTE
from tests.summary.comparison import mismatches

SETTINGS = Settings(evaluate_every="1h", defaults={"attribution": "1h"})
START = 1_700_000_000_000


def write_files(folder, rows, files):
    rng, n = np.random.default_rng(0), rows // 10

    def events(name, count, **columns):
        number = pl.int_range(count)
        return pl.DataFrame(columns).with_columns(
            experiment=pl.format(f"{name}-{{}}", number % 3),
            id=pl.format(f"{name}-{{}}", number),
            unit=(number % 5003).cast(pl.String),
            timestamp=START + number * 6 * HOUR // count,
        )

    def exposed(name, count):
        return events(name, count, uplift_score=rng.random(count), treatment=rng.random(count) < 0.5)

    scores = np.where(rng.random(4 * n) < 0.001, np.nan, rng.random(4 * n))
    halves = [events("split", n, score=rng.random(n)).with_columns(arm=pl.lit(arm)) for arm in "ab"]
    outcomes = events("delayed", n, outcome=np.ones(n)).with_columns(pl.col("timestamp") + 10 * MINUTE)
    frames = [
        events("paired", 4 * n, score_a=rng.random(4 * n), score_b=scores),
        exposed("uplift", 2 * n).with_columns(outcome=rng.normal(size=2 * n)),
        *(half.sample(fraction=0.98, seed=seed) for seed, half in enumerate(halves)),
        exposed("delayed", n),
        outcomes.sample(fraction=0.3, seed=0).drop("experiment"),
    ]
    once = pl.concat(frames, how="diagonal")
    shuffled = pl.concat([once, once.sample(rows - once.height, seed=0)])[rng.permutation(rows)]
    for number, part in enumerate(shuffled.iter_slices(-(-rows // files))):
        part.write_parquet(Path(folder, f"part-{number}.parquet"))


def in_one_process(paths, settings, by_interval=True):
    collected = collect(Files(paths, settings, partial(wanted, settings)), settings)
    intervals, every = {}, settings.evaluate_every if by_interval else None
    for series, start, summary in fold(collected.events, every, settings.reservoir):
        intervals.setdefault(collected.events.names[series], {})[start] = summary
    return Backfill(intervals, collected.rejected)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, parser.parse_args().rows, files=10)
        for name, summarize in (("one process", in_one_process), ("Spark", summarize_parquet)):
            start = time.perf_counter()
            backfill = summarize([folder], SETTINGS)
            found[name] = vars(backfill) | {"latest": {}}  # Only Spark gathers those here.
            summaries = [each for series in backfill.intervals.values() for each in series.values()]
            events, took = sum(summary.n for summary in summaries), time.perf_counter() - start
            print(f"{name}: {len(summaries)} summaries of {events:,} events in {took:.0f} s")
            print(f"  set aside: {dict(sorted(backfill.rejected.items()))}")
    different = list(mismatches(*found.values()))
    print("\n".join(different) or "Every field of every summary agrees, and so does every sampled row.")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()

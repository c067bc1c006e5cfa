"""How quiet and how quick `DisagreementShift` is, through `streamwatch replay`, with labels that are a day late.

    python -m benchmarks.early_warning FILE.parquet ... [--every 1h]

A file has a `timestamp`, a `label`, and the columns `prediction_a`, `prediction_b` and `prediction_b_broken`. Every run
starts cold. A healthy one lasts 12 weeks. In the others B breaks, or falls back on A, at a random event of day 29.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from streamwatch.times import DAY, HOUR

HEALTHY_DAYS, REFERENCE_DAYS, FAULT_DAYS = 84, 28, 2
FAULTS = {"broken": "prediction_b_broken", "fallback": "prediction_a"}
TIME = pl.col("timestamp")


def runs_of(frame: pl.DataFrame, healthy: int, faulty: int) -> tuple[pl.DataFrame, dict[str, int]]:
    """Give all runs as experiments, and the onset of each fault."""
    times, rng, runs, onsets = frame["timestamp"], np.random.default_rng(0), {}, {}
    for start in np.linspace(times.min(), times.max() - HEALTHY_DAYS * DAY, healthy).astype(int):
        runs[f"healthy {start}"] = frame.filter(TIME.is_between(start, start + HEALTHY_DAYS * DAY))
    for start in np.linspace(times.min(), times.max() - (REFERENCE_DAYS + 3) * DAY, faulty).astype(int):
        onset = int(rng.choice(times.filter((times - start) // DAY == REFERENCE_DAYS)))
        rows = frame.filter(TIME.is_between(start, onset + FAULT_DAYS * DAY))
        for fault, column in FAULTS.items():
            b = pl.when(TIME.ge(onset)).then(column).otherwise("prediction_b")
            runs[f"{fault} {start}"], onsets[f"{fault} {start}"] = rows.with_columns(prediction_b=b), onset
    named = [rows.with_columns(experiment=pl.lit(name)) for name, rows in runs.items()]
    return pl.concat(named).with_row_index("id"), onsets


def replayed(runs: pl.DataFrame, every: str) -> dict[str, list[tuple[float, bool]]]:
    """Give each run's evaluations of the disagreement: their time, and whether the warning was open."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("predictions.parquet", "labels.parquet")]
        runs.select("experiment", "id", TIME, "prediction_a", "prediction_b").write_parquet(files[0])
        runs.select("id", TIME + DAY, "label").write_parquet(files[1])
        flags = ["--loss", "absolute_error", "--evaluate-every", every, "--format", "json"]
        command = [sys.executable, "-m", "streamwatch", "replay", *files, *flags]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    found = defaultdict(list)
    for one in map(json.loads, lines):
        if one["type"] == "evaluation" and one["metric"] == "disagreement":
            time = datetime.fromisoformat(one["time"]).timestamp() * 1000
            found[one["experiment"]].append((time, "DisagreementShift" in one["alerts"]))
    return found


def measure(path: Path, every: str, healthy: int, faulty: int) -> tuple[float, dict[str, np.ndarray]]:
    """Return the share of healthy days with the warning open, and the hours that it took for each fault."""
    runs, onsets = runs_of(pl.read_parquet(path).with_columns(TIME.dt.epoch("ms")), healthy, faulty)
    days, hours = [], defaultdict(list)
    for name, evaluations in replayed(runs, every).items():
        times, is_open = map(np.array, zip(*evaluations, strict=True))
        if (onset := onsets.get(name)) is None:
            day = (times - times[0]) // DAY
            days += [is_open[day == one].any() for one in np.unique(day)]
        else:  # A warning that was open already catches nothing.
            after = [] if is_open[times <= onset][-1] else times[is_open & (times > onset)]
            hours[name.split()[0]].append((after[0] - onset) / HOUR if len(after) else np.inf)
    return float(np.mean(days)), {fault: np.array(some) for fault, some in hours.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--every", default="1h", help="evaluate_every")
    parser.add_argument("--healthy", type=int, default=4, help="healthy runs")
    parser.add_argument("--faulty", type=int, default=20, help="runs of each fault")
    options = parser.parse_args()
    print(f"| Series | Healthy days | {' | '.join(FAULTS)} |\n|---|--:|--:|--:|")
    for path in options.files:
        days, hours = measure(path, options.every, options.healthy, options.faulty)
        cells = (
            f"{np.median(some):.1f} h; {(some <= 2).mean():.0%}; {np.isfinite(some).mean():.0%}"
            for some in map(hours.get, FAULTS)
        )
        print(f"| {path.stem} | {days:.1%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Whole commands, from their start to their exit."""

import json
import os
import subprocess
import time
from functools import partial

import polars as pl

from benchmarks.speed import workloads as w
from benchmarks.speed.harness import peer
from services.daemon import PROGRAM

ROWS = 10_000_000


def measured(*words):
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen([*PROGRAM, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return {"s": time.perf_counter() - began, "MB": usage.ru_maxrss * 1024 / 1e6}


def _parquet(bench, name, frames):
    """By way of pieces on disk, to keep this process small: a child's peak memory starts at its parent's."""
    path, pieces = bench.folder / f"{name}.parquet", bench.folder / name
    if not path.exists():
        pieces.mkdir()
        for number, frame in enumerate(frames):
            frame.write_ipc(pieces / f"{number:05}", compression="lz4")
        pl.scan_ipc(sorted(pieces.iterdir())).sink_parquet(path)
    return path


def report(bench, _):
    path = _parquet(bench, "both", map(w.with_uplift, w.pairs(ROWS, experiments=10, minutes=120)))

    def theirs():
        began = time.perf_counter()
        peer("pandas_report", path)
        return {"s": time.perf_counter() - began}

    expected = json.loads(peer("pandas_report", path))
    for result in json.loads(subprocess.check_output([*PROGRAM, "report", path, "--format", "json"]))[
        "results"
    ]:
        for name, (value, *_) in expected[result["experiment"]].items():
            assert abs(result[name]["value"] - value) < 1e-9, (name, result[name], value)
    return {"streamwatch": partial(measured, "report", path, "--format", "json"), "pandas script": theirs}


def replay(bench, _):
    def of(rows):
        frames = w.pairs(rows, experiments=10, minutes=120 * rows // ROWS)
        return partial(measured, "replay", _parquet(bench, f"pairs-{rows}", frames), "--format", "json")

    return {"10M rows": of(ROWS), "40M rows": of(4 * ROWS)}


def start_up(bench, _):
    path = bench.folder / "small.csv"
    next(w.pairs(50, experiments=1)).write_csv(path)
    return {"--help": partial(measured, "--help"), "report on 50 rows": partial(measured, "report", path)}

"""Whole commands, from their start to their exit."""

import json
import subprocess
import sys
import time
from functools import partial

import polars as pl

from benchmarks.speed import workloads as w
from benchmarks.speed.harness import peer_command
from services.daemon import PROGRAM, Daemon, Served
from services.process import wait_for

ROWS = 10_000_000


# A child's peak memory starts at its parent's, so a small process stands in between.
_TIMER = """import json, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
used, took = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - began
print(json.dumps({"s": took, "CPU s": used.ru_utime + used.ru_stime, "MB": used.ru_maxrss * 1024 / 1e6}))"""


def timed(*command):
    return json.loads(subprocess.check_output([sys.executable, "-c", _TIMER, *map(str, command)]))


measured = partial(timed, *PROGRAM)


def parquet(bench, name, frames):
    path, pieces = bench.folder / f"{name}.parquet", bench.folder / name
    if not path.exists():
        pieces.mkdir()
        for number, frame in enumerate(frames):
            frame.write_ipc(pieces / f"{number:05}", compression="lz4")
        pl.scan_ipc(sorted(pieces.iterdir())).sink_parquet(path)
    return path


def report(bench, _):
    path = parquet(bench, "both", map(w.with_uplift, w.pairs(ROWS, experiments=10, minutes=120)))

    theirs = peer_command("pandas_report", path)
    expected = json.loads(subprocess.check_output(theirs, stderr=subprocess.DEVNULL))
    for result in json.loads(subprocess.check_output([*PROGRAM, "report", path, "--format", "json"]))[
        "results"
    ]:
        for name, (value, *_) in expected[result["experiment"]].items():
            assert abs(result[name]["value"] - value) < 1e-9, (name, result[name], value)
    return {
        "streamwatch": partial(measured, "report", path, "--format", "json"),
        "pandas script": partial(timed, *theirs),
    }


def replay(bench, _):
    def of(rows):
        frames = w.pairs(rows, experiments=10, minutes=120 * rows // ROWS)
        return partial(measured, "replay", parquet(bench, f"pairs-{rows}", frames), "--format", "json")

    return {"10M rows": of(ROWS), "40M rows": of(4 * ROWS)}


def start_up(bench, _):
    path = bench.folder / "small.csv"
    next(w.pairs(50, experiments=1)).write_csv(path)
    contestants = {}
    for name, checkout in bench.checkouts().items():
        subprocess.run([sys.executable, "-m", "compileall", "-q", checkout / "streamwatch"], check=True)
        program = "env", f"PYTHONPATH={checkout}", sys.executable, "-P", "-m", "streamwatch"
        contestants |= {
            f"--help, {name}": partial(timed, *program, "--help"),
            f"report on 50 rows, {name}": partial(timed, *program, "report", path),
            f"demo until it is ready, {name}": partial(_demo_start, program, bench.folder / "demo"),
        }
    return contestants


def _demo_start(program, folder):
    demo = Served(folder)
    demo.command = lambda: [*program, "demo", "--listen", demo.listen]
    began = time.perf_counter()
    demo.launch()
    try:
        wait_for(demo.ready, 60, demo.log, interval=0.01)
        return {"s": time.perf_counter() - began}
    finally:
        demo.stop()


def others(bench, _):
    """The other commands at a usual size and at ten times that: skewed traffic, with a segment of 5,000 values."""
    contestants = {}
    for scale in (1, 10):
        folder = bench.folder / f"others-{scale}"
        folder.mkdir(exist_ok=True)
        frame = pl.concat(map(w.with_uplift, w.pairs(300_000 * scale, 5 * scale, minutes=600, skew=1.0)))
        frame = frame.with_columns(city=pl.format("c{}", pl.int_range(pl.len()) * 7919 % 5000))
        csv, lines = folder / "events.csv", folder / "events.jsonl"
        frame.write_csv(csv)
        frame.write_ndjson(lines)
        predictions, labels = folder / "predictions.parquet", folder / "labels.jsonl"
        w.predicted(frame).write_parquet(predictions)
        labels.write_text("\n".join(w.late_labels(frame)["value"]))
        shadow = predictions, labels, "--loss", "log_loss"
        topic = bench.topic(f"others-{scale}", w.as_json(frame).iter_rows())
        daemon = Daemon(folder, source=bench.source(topic, folder.name), segments=["city"], grace="5s")
        with daemon:  # The traffic is old, so this alert follows its last evaluation.
            daemon.wait_for(lambda d=daemon: d.metric("streamwatch_alert_firing", alert="StaleInput"), 300)
        config = "-c", daemon.file
        commands = {
            "report, CSV": ("report", csv),
            "report, JSON Lines": ("report", lines),
            "report, HTML with every part": ("report", csv, "--segment", "city", "--format", "html"),
            "report --experiment, HTML": ("report", *config, "--experiment", "exp-0", "--format", "html"),
            "replay, CSV": ("replay", csv),
            "replay, a backtest's page": ("replay", csv, "-o", folder / "backtest.html"),
            "report, predictions and labels": ("report", *shadow),
            "replay, predictions and labels": ("replay", *shadow),
            "plan --experiment": ("plan", *config, "--experiment", "exp-0"),
            "rewind": ("rewind", "exp-0", *config, "--from", "2026-01-01T05:00:00Z"),
            "mute": ("mute", "exp-*", *config, "--for", "1h", "--reason", "benchmark"),
            "simulate": ("simulate", "--rate", 5 * scale, "-o", folder / "simulated.jsonl"),
            "check": ("check", *config),
            "baseline": ("baseline", *config),
            "audit verify": ("audit", "verify", *config),
        }
        contestants |= {f"{name}, x{scale}": partial(measured, *words) for name, words in commands.items()}
    return contestants

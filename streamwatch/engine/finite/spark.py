"""Backfill from Parquet on Spark, with the summaries that one process would give.

A file is one task. On a cluster, each executor needs streamwatch installed and the files at the same paths.
"""

import glob
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from streamwatch.engine.finite.shards import Job, combine
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.errors import InputError, StreamwatchError
from streamwatch.series import SeriesKey
from streamwatch.settings.root import CONNECTIONS, Settings
from streamwatch.sources.files import inputs
from streamwatch.stats.slices import Interval
from streamwatch.summary import Summary, decode, merge
from streamwatch.times import Millis, wall_clock

SHARD_ROWS = 1_000_000


@dataclass(frozen=True)
class Backfill:
    intervals: dict[SeriesKey, dict[Millis, Summary]]  # by interval start, in order
    rejected: dict[str, int]
    latest: dict[SeriesKey, list[Interval]] = field(default_factory=dict)  # See `latest_intervals`
    skipped: int = 0  # See `Parsed.skipped`

    def whole(self) -> dict[SeriesKey, Summary]:
        return {key: merge(summaries.values()) for key, summaries in self.intervals.items()}


def summarize_parquet(
    paths: Sequence[str],
    settings: Settings,
    master: str | None = None,
    *,
    by_interval: bool = True,
    every: Millis | None = None,
    as_of: Millis | None = None,
    pair_wait: Millis | None = None,
    columns: Sequence[str] = (),
) -> Backfill:
    """Summarise files, folders or globs, validated, de-duplicated and joined as by `collect`.

    Without `by_interval`, a series has one summary, under the start 0, and events need no timestamps.
    With it, intervals last `every`, by default `evaluate_every`.
    With `pair_wait`, halves further apart stay unmatched, as in the daemon. Each of `columns` has to be in some file.
    `master` is by default that of `spark-submit`, or else all cores of this machine.
    """
    files = inputs.find(paths)
    rows = sum(map(_rows, files))
    needed = settings.model_copy(update={name: getattr(Settings(), name) for name in CONNECTIONS})
    with _context(master) as spark:
        from py4j.protocol import Py4JJavaError

        shards = max(-(-rows // SHARD_ROWS), spark.defaultParallelism)
        job = Job(needed, shards, by_interval, as_of, pair_wait, wall_clock(), every)
        try:
            return _run(spark, job, [file.name for file in files], columns)
        except Py4JJavaError as error:
            raise StreamwatchError(f"the Spark job failed: {error.java_exception.getMessage()}") from None


def _run(spark: Any, job: Job, paths: list[str], columns: Sequence[str]) -> Backfill:
    numbered = list(enumerate(map(glob.escape, paths)))
    dealt, totals = _apart(spark.parallelize(numbered, len(paths)).flatMap(job.deal))
    if not totals.failure:
        totals.columns.require(columns, paths)
    job.check(totals)
    shards = dealt.partitionBy(job.shards, int).values()
    summaries, aside = _apart(shards.mapPartitions(partial(job.settle, totals)))
    merged = summaries.groupByKey(job.shards).mapValues(combine)
    intervals: dict[SeriesKey, dict[Millis, Summary]] = {}
    latest: dict[SeriesKey, list[Interval]] = {}
    for (series, start, is_latest), encoded in merged.toLocalIterator():
        key, summary = totals.names[series], decode(*encoded)
        if is_latest:
            latest.setdefault(key, []).append((start, start + job.settings.evaluate_every, summary))
        else:
            intervals.setdefault(key, {})[start] = summary
    ordered = {key: dict(sorted(intervals[key].items())) for key in sorted(intervals)}
    in_order = {key: sorted(latest[key], key=lambda one: one[0]) for key in sorted(latest)}
    return Backfill(ordered, dict(totals.rejected + aside.rejected), in_order, totals.skipped)


def _apart(mixed: Any) -> tuple[Any, InputTotals]:
    """Run a step once, and return its results, which stay on the executors' disks, and the sum of its totals."""
    from pyspark import StorageLevel

    mixed.persist(StorageLevel.DISK_ONLY)
    totals = mixed.filter(lambda item: isinstance(item, InputTotals)).fold(InputTotals(), InputTotals.add)
    return mixed.filter(lambda item: not isinstance(item, InputTotals)), totals


def _rows(file: inputs.Input) -> int:
    if file.path != Path(file.name):
        raise InputError(f"{file.name} is a pipe, and Spark reads only files")
    try:
        return int(pl.scan_parquet(file.path.resolve(), glob=False).select(pl.len()).collect().item())
    except pl.exceptions.PolarsError:
        raise InputError(f"{file.name} cannot be read as Parquet, the only format for Spark") from None


def _context(master: str | None) -> Any:
    try:
        from pyspark import SparkConf, SparkContext
        from pyspark.errors import PySparkRuntimeError
    except ImportError:
        raise InputError("Spark is not installed; install streamwatch[spark]") from None
    conf = SparkConf().setAppName("streamwatch").setExecutorEnv("POLARS_MAX_THREADS", "1")
    if not master and "PYSPARK_GATEWAY_PORT" not in os.environ:  # `spark-submit` sets it
        master = "local[*]"
    if master:
        conf.setMaster(master)
    if master and master.startswith("local"):
        conf.setAll([("spark.driver.host", "127.0.0.1"), ("spark.ui.enabled", "false")])
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return SparkContext(conf=conf)
    except PySparkRuntimeError as error:
        raise StreamwatchError(f"Spark did not start; it needs Java 17 or later ({error})") from None

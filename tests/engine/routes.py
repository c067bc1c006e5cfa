"""Every way from records to results. Each takes records, a configuration and a folder to write in."""

from functools import partial
from typing import NamedTuple

import polars as pl

from streamwatch import analyze
from streamwatch.analysis import Options, analyze_summaries
from streamwatch.engine.finite.files import FileRun
from streamwatch.engine.finite.replay import Replay
from streamwatch.engine.finite.shards import Job
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.summary import decode, merge
from streamwatch.times import DAY, wall_clock
from tests.engine.conftest import Rig
from tests.sources.test_formats_agree import write


class Found(NamedTuple):
    series: dict  # The result of each experiment: of the whole input, or else of its last window
    rejected: dict


def of_report(report):
    return Found({one.result.experiment: one.result for one in report.results}, report.rejected)


def by_daemon(records, config, folder, batches=1, wait=DAY // 2):
    """Deliver the records in their order, in batches with a restart between them, and let all waits run out."""
    one, rejected = Rig(f"sqlite:///{folder}/{len(list(folder.iterdir()))}.db", 1, config), {}
    size = -(-len(records) // batches)
    for start in range(0, len(records), size):
        one.restart()
        batch = records[start : start + size]
        one.step(batch, at=max(one.now, *(record["timestamp"] for record in batch)))
        if start + size >= len(records):
            one.step(at=one.now + wait)
        for reason, count in one.worker.snapshot.progress.rejected.items():
            rejected[reason] = rejected.get(reason, 0) + count
    series = {
        key.experiment: history[-1]
        for key in one.store.evaluated()
        if not key.is_disagreement and (history := one.store.history(key))
    }
    one.store.close()
    return Found(series, rejected)


def by_replay(records, config, folder):
    write(path := folder / "replayed.jsonl", records)
    settings = Settings(**config)
    with Replay(settings) as engine:
        engine.read(FileRun([str(path)], settings).open())
        evaluations = {
            one.experiment: one
            for one in engine.decisions()
            if one.type == "evaluation" and not one.key.is_disagreement
        }
        return Found(evaluations, dict(engine.rejected))


def by_report(records, config, folder, suffix, spark=False):
    write(path := folder / f"events.{suffix}", records)
    return of_report(FileRun([str(path)], Settings(**config), spark=spark).report(Options(parts=())))


def by_analyze(records, config, folder):
    frame = pl.DataFrame(records, infer_schema_length=None)
    return of_report(analyze(frame, settings=Settings(**config), parts=()))


def by_shards(records, config, folder):
    """Take the steps of a Spark job in this process."""
    write(path := folder / "sharded.parquet", records)
    job, totals = Job(Settings(**config), 3, False, None, now=wall_clock()), InputTotals()
    shards, aside, parts = [[], [], []], InputTotals(), {}
    for item in job.deal((0, str(path))):
        totals.add(item) if isinstance(item, InputTotals) else shards[item[0]].append(item[1])
    job.check(totals)
    for item in (item for packets in shards for item in job.settle(totals, packets)):
        if isinstance(item, InputTotals):
            aside.add(item)
        elif not item[0][2]:
            parts.setdefault(totals.names[item[0][0]], []).append(decode(*item[1]))
    whole = {SeriesKey(*key): merge(summaries) for key, summaries in parts.items()}
    rejected = dict(totals.rejected + aside.rejected)
    return of_report(analyze_summaries(whole, job.settings, Options(parts=()), rejected=rejected))


ROUTES = {
    "daemon": by_daemon,
    "replay": by_replay,
    **{suffix: partial(by_report, suffix=suffix) for suffix in ("csv", "jsonl", "parquet")},
    "analyze": by_analyze,
    "shards": by_shards,
}

"""How quickly a daemon answers, and what it holds."""

import time
from functools import partial

import numpy as np
import polars as pl

from benchmarks.speed import workloads as w
from benchmarks.speed.harness import cpu_seconds, saved, waiting
from services.process import wait_for
from services.receiver import Receiver
from streamwatch.store.pending import UNLABELLED
from streamwatch.times import wall_clock

DEEP = w.Backlog("deep", 24_000_000, traffic={"experiments": 1000, "minutes": 60})


def _new_topic(bench):
    return bench.topic(f"live-{wall_clock()}")


def evaluation(bench, _):
    """1,000 series have 11 intervals of 2,000 events behind them, and the 12th closes."""
    topic = bench.backlog(DEEP)

    def run():
        # The last interval closes by the clock, when the partitions have been silent for the grace.
        with bench.daemon(topic, grace="15s") as daemon:
            wait_for(lambda: saved(daemon) == topic.records, 900)
            seconds = {}
            for count in (11_000, 12_000):
                wait_for(lambda n=count: daemon.metric("streamwatch_evaluations_total") == n, 300, interval=1)
                seconds[count] = daemon.metric("streamwatch_work_seconds_total", stage="evaluate")
            return {
                "s": seconds[12_000] - seconds[11_000],
                "s for all 12": seconds[12_000],
                "MB": daemon.peak,
            }

    return {"1,000 series": run}


def scrapes(bench, _):
    topic = bench.backlog(DEEP)

    def run():
        with bench.daemon(topic) as daemon:
            wait_for(lambda: (daemon.metric("streamwatch_evaluations_total") or 0) >= 1000, 300, interval=0.5)
            times = []
            while saved(daemon) < topic.records:
                began = time.perf_counter()
                daemon.get("/metrics").raise_for_status()
                times.append(time.perf_counter() - began)
                time.sleep(0.1)
        return {
            "p50 ms": 1000 * np.median(times),
            "p99 ms": 1000 * np.quantile(times, 0.99),
            "scrapes": len(times),
        }

    return {"/metrics under full load": run}


def alerting(bench, _):
    """Live traffic of 50 series in intervals of 2 s, all of which decay at once."""

    def send(topic, start, seconds, fall):
        frame = next(w.pairs(int(12_500 * seconds), minutes=1, start=start))
        timestamp = start + pl.int_range(pl.len()) * int(1000 * seconds) // pl.len()
        frame = frame.with_columns(pl.col("score_b") - fall, timestamp=timestamp).drop("id")
        w.produce(bench.address, topic.name, w.as_json(frame).iter_rows())

    def run():
        topic, arrivals = _new_topic(bench), []
        with (
            Receiver(
                lambda request: arrivals.append((wall_clock(), request.json()["data"])) or 200
            ) as receiver,
            bench.daemon(
                topic, evaluate_every="2s", grace="1s", notify=[{"type": "webhook", "url": receiver.url}]
            ),
        ):
            start = wall_clock() // 2000 * 2000
            for at in range(start, start + 38_000, 250):
                time.sleep(max(0, at + 250 - wall_clock()) / 1000)
                send(topic, at, 0.25, 0.05 * (at >= start + 32_000))
        closed = start + 32_000 + 2000 + 1000
        delays = [at - closed for at, message in arrivals if message.get("alert") == "MeanDecay"]
        assert len(delays) == 50, arrivals
        return {"s to the first": min(delays) / 1000, "s to the last": max(delays) / 1000}

    return {"interval closed to alert received": run}


def idle(bench, _):
    def run():
        topic = _new_topic(bench)
        recent = next(w.pairs(50_000, start=wall_clock() - 30 * w.MINUTE))
        w.produce(bench.address, topic.name, w.as_json(recent).iter_rows())
        with bench.daemon(topic) as daemon:
            time.sleep(5)
            before = cpu_seconds(daemon.process.pid)
            time.sleep(20)
            return {"% of a core": (cpu_seconds(daemon.process.pid) - before) / 20 * 100}

    return {"50 series": run}


def pending(bench, _):
    """Exposures that all stay pending, read as a backlog."""

    def exposures(frame):
        return w.as_json(
            w.with_uplift(frame).select("experiment", "id", "timestamp", "uplift_score", "treatment")
        )

    def run(count):
        topic = bench.backlog(w.Backlog("pending", count, exposures))
        with bench.daemon(topic) as daemon:
            daemon.wait_until_saved(count)
            assert sum(result["pending"] for result in daemon.results().values()) == count
            return {"MB": daemon.peak}

    return {"1M exposures": partial(run, 1_000_000), "10M exposures": partial(run, 10_000_000)}


def pending_predictions(bench, _, settling=30):
    """Labels for the oldest 500,000 of few or many predictions that wait, and then for all the others.

    A join waits up to ten seconds for more labels, so what an idle daemon uses meanwhile is taken off. The
    predictions' disagreement is evaluated only once the empty topic of labels counts as silent. That is their cost,
    and it has to be over before the daemon is taken for idle.
    """

    def run(count):
        backlog = w.Backlog("predicted", count, lambda frame: w.as_json(w.predicted(frame)))
        predictions, later = bench.backlog(backlog), _new_topic(bench)
        labels = pl.concat(map(w.late_labels, backlog.frames())).select("key", "value")
        topics = {"topics": [predictions.name, later.name]}
        with bench.daemon(predictions, topics, defaults={"loss": "log_loss"}) as daemon:
            used = partial(cpu_seconds, daemon.process.pid)
            wait_for(lambda: waiting(daemon, UNLABELLED) == count, 300)
            time.sleep(settling)
            loaded = used()
            time.sleep(10)
            idling = (used() - loaded) / 10
            assert idling < 0.08, "the daemon is still at work on the predictions"

            def label(start, stop):
                before, began = used(), time.monotonic()
                w.produce(bench.address, later.name, labels[start:stop].iter_rows())
                wait_for(lambda: waiting(daemon, UNLABELLED) == count - stop, 300)
                return (used() - before - idling * (time.monotonic() - began)) / (stop - start) * 1e6

            return {
                "CPU µs per prediction": (loaded - idling * settling) / count * 1e6,
                "per label of the first": label(0, 500_000),
                "per label of the others": label(500_000, count),
                "MB": daemon.peak,
                "% of a core when idle": idling * 100,
            }

    return {"1M predictions": partial(run, 1_000_000), "10M predictions": partial(run, 10_000_000)}

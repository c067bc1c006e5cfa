"""Three replicas on Apache Kafka and PostgreSQL, under load, through random faults.

python -m benchmarks.faults [--faults 200] [--seed 1] [--without-ownership-check]

The traffic is simulated, with an interval of event time each half second: pairs that decay again and again,
split arms and delayed outcomes, each spread over all partitions, with 2% of the records sent twice.
"""

import argparse
import json
import math
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from services.daemon import Daemon
from services.kafka import Kafka
from services.postgres import Postgres
from services.process import wait_for
from services.receiver import Receiver
from streamwatch.series import SeriesKey
from streamwatch.store import audit
from streamwatch.times import DAY, MINUTE, to_millis, wall_clock

PARTITIONS, EVERY, PER_INTERVAL, WINDOW = 6, 5 * MINUTE, 300, 12
SESSION_SECONDS = 3
CONFIG = {
    "grace": "10m",  # Longer than any outage here, which would else make the delayed records late
    "defaults": {"attribution": "10m", "retrain": {"cooldown": "30m"}},
}
UNFENCED = (
    "from streamwatch import cli; from streamwatch.store import partitions;"
    "partitions.owns = lambda *_: True; cli.main()"
)


class Load(threading.Thread):
    """`counted` is the independent count: events per experiment and interval, without the repeats."""

    def __init__(self, kafka, seed):
        super().__init__(daemon=True)
        self.topic, self.start_time = kafka.topic(PARTITIONS), (wall_clock() // DAY - 60) * DAY
        self.counted, self.delivered, self.failed = Counter(), 0, []
        self.done = threading.Event()
        self._random = np.random.default_rng(seed)
        options = {"enable.idempotence": True, "message.timeout.ms": 0, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": kafka.address, **options}, on_delivery=self._note)

    def _note(self, error, _):
        self.delivered += not error
        self.failed += [error] if error else []

    def _send(self, event, partition=None):
        partition = int(self._random.integers(PARTITIONS)) if partition is None else partition
        for _ in range(1 + ("id" in event and self._random.random() < 0.02)):
            self._producer.produce(self.topic, json.dumps(event), partition=partition)

    def _interval(self, number):
        draw, lift = self._random, 0.02 if number % 120 < 60 else -0.03
        for index in range(PER_INTERVAL):
            at = self.start_time + number * EVERY + index * EVERY // PER_INTERVAL
            event = {"id": f"{number}-{index}", "timestamp": at}
            # Half of the pairs have no id, so that de-duplication cannot hide a second reading.
            pair = event if index % 2 else {"timestamp": at}
            self._send(pair | {"experiment": "pairs", "score_a": 0, "score_b": draw.normal(lift, 0.05)})
            for arm, mean in (("a", 0), ("b", 0.02)):
                self._send(event | {"experiment": "split", "arm": arm, "score": draw.normal(mean, 0.05)})
            score, treated = draw.random(), int(draw.integers(2))
            self._send(event | {"experiment": "delayed", "uplift_score": score, "treatment": treated})
            if draw.random() < 0.1 + 0.5 * score * treated:
                self._send(event | {"timestamp": at + MINUTE, "outcome": 1})
            self.counted.update((name, at // EVERY) for name in ("pairs", "split", "delayed"))

    def run(self):
        number = 0
        while not self.done.wait(0.5):
            self._interval(number)
            self._producer.poll(0)
            number += 1
        last = {"experiment": "end", "timestamp": self.start_time + (number + 8) * EVERY}
        for partition in range(PARTITIONS):  # These close every interval.
            self._send(last | {"id": partition, "score_a": 0, "score_b": 0}, partition)
        self._producer.flush()


class Faults:
    """Each method is one fault, and returns when the next may begin: often before the group has recovered."""

    WEIGHTS = (("kill", 5), ("freeze", 4), ("leave", 3), ("restart_database", 1), ("restart_broker", 1))

    def __init__(self, replicas, kafka, postgres, seed):
        self.replicas, self.kafka, self.postgres, self.random = replicas, kafka, postgres, random.Random(seed)

    def inflict(self, count, kinds=None):
        deck = kinds or [name for name, weight in self.WEIGHTS for _ in range(weight)]
        done = Counter()
        while done.total() < count:
            for name in self.random.sample(deck, len(deck))[: count - done.total()]:
                # A replica that is still starting holds nothing that a fault could harm.
                wait_for(self._working, 180, lambda: self.replicas[0].log()[-3000:])
                time.sleep(self.random.uniform(0, 2))
                getattr(self, name)(self.random.choice(self._working() or self.replicas))
                done[name] += 1
        return done

    def _working(self):
        for replica in self.replicas:
            assert replica.process.poll() is None, f"a replica ended by itself:\n{replica.log()[-3000:]}"
        return [one for one in self.replicas if one.ready() and self._has_partitions(one)]

    @staticmethod
    def _has_partitions(replica):
        return replica.metric("streamwatch_consumer_lag_records") is not None

    def kill(self, replica):
        replica.signal(signal.SIGKILL)
        replica.process.wait()
        replica.launch()

    def freeze(self, replica):
        replica.signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.random.uniform(2, 4))
        replica.signal(signal.SIGCONT)

    def leave(self, replica):
        assert replica.stop() == 0, replica.log()[-3000:]
        time.sleep(self.random.uniform(0, 2))
        replica.launch()

    def restart_database(self, _):
        self.postgres.stop()
        time.sleep(self.random.uniform(0, 3))
        self.postgres.start()

    def restart_broker(self, _):
        self.kafka.kill()
        self.kafka.start()


def outcome(daemon):
    """Every evaluation by experiment and interval, and the alerts and triggers in the audit log."""
    with daemon.store() as store:
        evaluations = {
            (name, to_millis(one.time) // EVERY - 1): one
            for name in ("pairs", "split", "delayed")
            for one in store.history(SeriesKey(name), limit=10**6)
        }
        with store.transaction() as db:
            audit.verify(db)
            entries = [json.loads(entry) for _, entry, _ in audit.entries(db)]
    decisions = [one for one in entries if one["kind"] in ("alert", "retrain") and one["experiment"]]
    return evaluations, Counter((one["kind"], one["id"], one.get("state")) for one in decisions)


def differ(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() != other.keys() or any(differ(one[name], other[name]) for name in one)
    if isinstance(one, float) and isinstance(other, float):
        return not math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return one != other


def compare(load, replica, undisturbed, delivered):
    evaluations, decisions = outcome(replica)
    reference, reference_decisions = outcome(undisturbed)
    # A window's n, less what the window before it holds of the same intervals, is its last interval's.
    seen = Counter()
    for (name, number), one in sorted(evaluations.items()):
        seen[name, number] = one.n - sum(seen[name, number - back] for back in range(1, WINDOW))
    triggers = {id for kind, id, _ in reference_decisions if kind == "retrain"}
    received = {(one["id"], *one["data"]["alert_ids"]) for one in delivered}
    return {
        "records": load.delivered,
        "events": load.counted.total(),
        "evaluations": len(reference),
        "triggers": len(triggers),
        "triggers received": len(received),
        "errors": {
            "lost": (load.counted - seen).total(),
            "counted twice": (seen - load.counted).total(),
            "evaluations that differ": sum(
                key not in evaluations or differ(evaluations[key].model_dump(), one.model_dump())
                for key, one in reference.items()
            ),
            "decisions that differ": (decisions - reference_decisions).total()
            + (reference_decisions - decisions).total(),
            "triggers under another id": sum(id not in triggers for id, *_ in received),
        },
    }


def run(folder, count, seed, *, fenced=True, kinds=None):
    with ExitStack() as stack:
        kafka, postgres = stack.enter_context(Kafka(folder / "kafka")), stack.enter_context(Postgres())
        receiver, load = stack.enter_context(Receiver()), Load(kafka, seed)
        shared = {
            "source": kafka.source(load.topic),
            "store": postgres.database(),
            "notify": [{"type": "webhook", "url": receiver.url, "send": "triggers"}],
        }
        replicas = [Daemon(folder / f"replica-{number}", **CONFIG, **shared) for number in range(3)]
        for replica in replicas:
            replica.program = replica.program if fenced else [sys.executable, "-c", UNFENCED]
            stack.callback(replica.launch().kill)
        load.start()
        stack.callback(load.done.set)
        inflicted = Faults(replicas, kafka, postgres, seed).inflict(count, kinds)
        load.done.set()
        load.join()
        assert not load.failed, load.failed[0]
        replicas[0].wait_for(replicas[0].ready, 120)
        replicas[0].wait_until_saved(load.delivered, 600)
        replicas[0].wait_for(lambda: not replicas[0].metric("streamwatch_outbox_messages"), 120)
        with Daemon(folder / "undisturbed", **CONFIG, source=kafka.source(load.topic)) as undisturbed:
            undisturbed.wait_until_saved(load.delivered, 600)
            return {"faults": dict(inflicted)} | compare(load, replicas[0], undisturbed, receiver.accepted())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-ownership-check", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fenced = not given.without_ownership_check
        result = run(given.keep or Path(folder), given.faults, given.seed, fenced=fenced)
    print(json.dumps(result, indent=2))
    sys.exit(any(result["errors"].values()))


if __name__ == "__main__":
    main()

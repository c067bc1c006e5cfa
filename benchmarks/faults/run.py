"""Starts the servers and the replicas, has the faults inflicted, and gathers the result."""

import os
import sys
from bisect import bisect
from collections import Counter
from contextlib import ExitStack, closing
from itertools import pairwise
from typing import NamedTuple

import psycopg

from benchmarks.faults import checks
from benchmarks.faults.faults import SESSION_SECONDS, Faults
from benchmarks.faults.traffic import CONFIG, CYCLE, NEWER_RULES, STRAGGLING, WINDOW, Traffic
from benchmarks.faults.witness import Witness
from services.daemon import Daemon
from services.kafka import Kafka
from services.postgres import SynchronousPair
from services.process import wait_for
from services.receiver import Receiver
from streamwatch.store import outbox
from streamwatch.times import parse_instant

_UNFENCED = (
    "from streamwatch import cli; from streamwatch.store import partitions;"
    "partitions.owns = lambda *_: True; cli.main()"
)
# A broker that has crashed checks its last segments, and waits until its controller has missed it.
_BROKER = {
    "log.segment.bytes": 4 << 20,
    "broker.heartbeat.interval.ms": 200,
    "broker.session.timeout.ms": 3000,
}
_LEFT_OPEN = """
SELECT 'Open alerts', count(*) FROM sw_incidents WHERE resolved IS NULL
UNION ALL SELECT 'Waiting ' || kind, sum(height) FROM sw_pending
WHERE kind IN ('halves', 'exposures') GROUP BY kind
"""


class Result(NamedTuple):
    faults: Counter
    figures: dict
    errors: dict  # For each kind, how many were found in each place


def _launch(stack, daemons):
    """Start together those that have not been started, and wait until all are ready."""
    for daemon in daemons:
        if not daemon.process:
            stack.callback(daemon.launch().kill)
    for daemon in daemons:
        daemon.wait_for(daemon.ready, 120)


def _leave_an_older_store(folder, checkout, traffic, receiver, **config):
    """Run an older checkout's replicas into the first fall, and return what they leave open."""
    older = [Daemon(folder / f"older-{number}", **config) for number in range(3)]
    for daemon in older:
        daemon.popen_options["env"] = os.environ | {"PYTHONPATH": str(checkout)}
    with ExitStack() as stack:
        _launch(stack, older)
        traffic.start()
        older[0].wait_for(receiver.accepted, 120)
        for daemon in older:
            daemon.process.terminate()
        assert [daemon.process.wait(60) for daemon in older] == [0] * 3
    with psycopg.connect(config["store"]) as db:
        left = {f"{name} left by the older release": int(count) for name, count in db.execute(_LEFT_OPEN)}
    assert len(left) == 3 and all(left.values()), left
    return left


def _wait_until_judged(daemon, traffic):
    def is_done():
        with daemon.store() as store:
            reached = store.evaluated()
            with store.transaction() as db:
                is_sending = outbox.undelivered(db) if "notify" in daemon.config else False
        ends = [traffic.interval_of(reached.get(key) or 0) for key in keys]
        return min(ends) > traffic.last and not is_sending

    keys = {key for key, _, _ in traffic.counted}
    wait_for(is_done, 600, lambda: daemon.log()[-3000:], interval=0.5)


def _pace(faults, saves):
    """Say how hard the faults hit, and how much work was done between them."""
    between, strikes = Counter(bisect(faults.volleys, one.at) for one in saves), faults.strikes
    gaps = [between[number] for number in range(1, len(faults.volleys))]
    return {
        "Faults while the replica was in a write": sum(one.is_in_write for one in strikes),
        "Faults while several replicas were at work": sum(one.at_work > 1 for one in strikes),
        "Volleys": len(faults.volleys),
        "Saves between the first volley and the last": sum(gaps),
        "Fewest saves between two volleys": min(gaps, default=0),
        "Longest time without a save (s)": max(b.at - a.at for a, b in pairwise(saves)),
    }


def run(folder, count, seed, *, against=None, fenced=True, kinds=None):
    """Leave the logs in `folder`, and with them a dump of each store if there are errors."""
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka(folder / "kafka", properties=_BROKER))
        postgres, receiver = stack.enter_context(SynchronousPair()), stack.enter_context(Receiver())
        figures = {}

        def may_recover(cycle):
            """The first fall also stays open for the upgrade."""
            times = {one["id"]: parse_instant(one["time"]) for one in receiver.accepted()}.values()
            arrived = sum(traffic.interval_of(time) // CYCLE == cycle for time in times)
            return arrived >= len(traffic.falls(cycle)) and (figures or not against)

        traffic = Traffic(kafka, seed, CYCLE if against else 0, may_recover)
        stack.callback(traffic.stop)
        shared = CONFIG | {
            "source": kafka.source(traffic.topic, session_timeout=f"{SESSION_SECONDS}s"),
            "notify": [{"type": "webhook", "url": receiver.url, "send": "triggers", "timeout": "2s"}],
            "duplicates": {"remember": 200_000},  # Each new lease loads them all.
        }
        postgres.primary.execute("CREATE DATABASE replicas")
        store = postgres.primary.url("replicas")
        if against:
            figures |= _leave_an_older_store(folder, against, traffic, receiver, store=store, **shared)
        postgres.primary.execute("CREATE DATABASE undisturbed TEMPLATE replicas")

        newer, url = {"defaults": CONFIG["defaults"] | NEWER_RULES}, postgres.url("replicas")
        replicas = {
            name: Daemon(folder / name, store=f"{url}?application_name={name}", **shared | newer)
            for name in (f"replica-{number}" for number in range(3))
        }
        for replica in replicas.values():
            replica.program = replica.program if fenced else [sys.executable, "-c", _UNFENCED]
        _launch(stack, replicas.values())
        if not against:
            traffic.start()
        witness = stack.enter_context(closing(Witness(url)))
        log = stack.enter_context((folder / "faults.log").open("w"))
        faults = Faults(replicas, kafka, postgres, witness, log)
        faults.inflict(count, seed, kinds, traffic.is_overdue)
        traffic.finish()
        figures["Records"] = traffic.delivered

        alone = {"source": kafka.source(traffic.topic), "store": postgres.primary.url("undisturbed")}
        undisturbed = Daemon(folder / "undisturbed", **CONFIG | newer | alone)
        _launch(stack, [undisturbed, *replicas.values()])
        for daemon in *replicas.values(), undisturbed:
            _wait_until_judged(daemon, traffic)
        found, reference = (checks.outcome(one, traffic) for one in (replicas["replica-0"], undisturbed))
        delivered = receiver.accepted()
        saves = wait_for(witness.saves)  # The last fault may have ended the witness's connection.
        figures |= _pace(faults, saves) | {
            "Saves refused to a former owner": sum(
                one.log().count("has taken over") for one in replicas.values()
            ),
            "Events, once for each series that they count in": traffic.counted.total(),
            "Of them judged late": sum(one.late for one in found.evaluations.values()) // WINDOW,
            "Evaluations compared": sum(key not in STRAGGLING for key, _ in reference.evaluations),
            "Falls planted": len(checks.planted(traffic)),
            "Triggers received": len({one["id"] for one in delivered}),
            "Deliveries of them, with repeats": len(delivered),
        }
        errors = checks.against_the_count(traffic, found) | checks.against_the_undisturbed(found, reference)
        errors |= checks.against_the_falls(traffic, found, delivered)
        for name in ("replicas", "undisturbed") * any(errors.values()):
            postgres.primary.dump(name, folder / f"{name}.dump")
        return Result(Counter(one.kind for one in faults.strikes), figures, errors)

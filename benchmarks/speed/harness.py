"""Runs the daemon or a peer on a backlog, and times it."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sqlalchemy
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.speed import workloads
from services.daemon import Daemon
from services.process import wait_for
from streamwatch.store import pending

ROOT = Path(__file__).parents[2]
PEERS = ROOT / ".cache" / "peers"
PEER_PACKAGES = "quixstreams==3.28.1", "river==0.28.0", "scikit-uplift==0.5.1", "pandas", "pyarrow"
PARTITIONS = 4
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def peer_python():
    """Quix Streams pins an older confluent-kafka, so the peers get an environment of their own."""
    if not PEERS.is_dir():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin" / "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    return PEERS / "bin" / "python"


def peer_command(script, *arguments, python=None):
    return [python or peer_python(), Path(__file__).parent / "peers" / f"{script}.py", *map(str, arguments)]


def _family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [Path("/proc", str(member)) for member in (pid, *children)]


def megabytes(pid):
    """The resident memory of a process and its children, with the libraries and memory that they share counted once."""
    statuses = ((one / "status").read_text() for one in _family(pid))
    sizes = np.array([re.findall(r"Rss(?:Anon|File|Shmem):\s*(\d+)", status) for status in statuses], int)
    return (sizes[:, 0].sum() + sizes[:, 1:].max(axis=0).sum()) * 1024 / 1e6


class Watched(Daemon):
    """Keeps the `peak` of its memory, which is read every 50 ms."""

    peak = 0.0

    def launch(self):
        super().launch()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def _watch(self):
        while self.process.returncode is None:
            with contextlib.suppress(OSError, ValueError, IndexError):  # A process has just ended.
                self.peak = max(self.peak, megabytes(self.process.pid))
            time.sleep(0.05)


def cpu_seconds(pid, members=slice(None)):
    """The processor time of a process and its children, start-up included."""
    fields = [(member / "stat").read_text().rpartition(")")[2].split() for member in _family(pid)[members]]
    return sum(int(ticks) for some in fields for ticks in some[11:13]) / os.sysconf("SC_CLK_TCK")


class Topic(NamedTuple):
    name: str
    records: int


class Bench:
    """A broker. Topics that it already has are used as they are.

    `size` scales the backlogs whose rates are measured, and `older` is a checkout to compare with.
    """

    def __init__(self, address, folder, size=1.0, older=None):
        self.address, self.folder, self.size, self.older = address, Path(folder), size, older

    def checkouts(self):
        return {"this checkout": ROOT} | ({self.older.name: self.older} if self.older else {})

    def topic(self, name, records=(), **producer):
        with contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            if name not in admin.list_topics():
                admin.create_topics({name: {"num_partitions": PARTITIONS, "replication_factor": 1}})
                admin.wait_for_topics([name])
                workloads.produce(self.address, name, records, **producer)
                os.sync()  # Or the kernel writes it out during the first run
            ends = {TopicPartition(name, number): OffsetSpec.LATEST for number in range(PARTITIONS)}
            return Topic(name, sum(end.offset for end in admin.list_partition_offsets(ends).values()))

    def backlog(self, backlog):
        return self.topic(f"{backlog.name}-{backlog.events}", backlog.records(), **backlog.producer)

    def peer_rate(self, script, topic, *more, python=None):
        command = peer_command(script, self.address, *topic, *more, python=python)
        return {
            "records/s": float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT)}))
        }

    def source(self, topic, group, **more):
        return {
            "kafka": {"bootstrap_servers": self.address, "topics": [topic.name], "group_id": group, **more}
        }

    @contextlib.contextmanager
    def daemon(self, topic, kafka=None, kind=Watched, checkout=ROOT, **config):
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            source = self.source(topic, Path(folder).name, **(kafka or {}))
            with _of_checkout(kind(folder, source=source, **config), checkout) as daemon:
                yield daemon

    def rate(self, topic, kafka=None, checkout=ROOT, replicas=1, **config):
        with tempfile.TemporaryDirectory(dir=self.folder) as folder, contextlib.ExitStack() as stack:
            source = self.source(topic, Path(folder).name, **(kafka or {}))
            daemons = [
                Daemon(Path(folder, str(number)), source=source, **config) for number in range(replicas)
            ]
            for daemon in daemons:
                stack.callback(_of_checkout(daemon, checkout).launch().stop)
            return _drain(daemons, topic)


def _of_checkout(daemon, checkout):
    daemon.popen_options["env"] = os.environ | {"PYTHONPATH": str(checkout)}
    return daemon


@cache
def _offsets(address):
    """The store's database, and its table of offsets, which has another name in an older checkout."""
    database = sqlalchemy.create_engine(address.replace("postgresql:", "postgresql+psycopg:"))
    return database, "sw_offsets" if sqlalchemy.inspect(database).has_table("sw_offsets") else "sw_partitions"


def saved(daemon):
    """How many records the store has. Scraping to find out would add to the daemon's work."""
    database, table = _offsets(daemon.config["store"])
    with database.connect() as db:
        return db.exec_driver_sql(f"SELECT sum(position) FROM {table}").scalar() or 0


def waiting(daemon, kind):
    """How many rows of a kind wait in the store for a join."""
    with _offsets(daemon.config["store"])[0].connect() as db:
        return pending.totals(db)[kind]


def _drain(daemons, topic):
    """From the assignment until /metrics shows every record saved and every interval that is due evaluated."""

    def is_shown(daemon):
        # A replica publishes a save only with the evaluations that follow it.
        # The scrape is neither compressed nor split into lines, since the processor is the daemon's to use.
        with _DIRECT.open(f"{daemon.url}/metrics") as answer:
            text = answer.read()
        lag, saved_at, caught_up_at = (
            [float(value) for value in re.findall(rb"\nstreamwatch_%s\b.* (\S+)" % name, text)]
            for name in (
                b"consumer_lag_records",
                b"last_save_timestamp_seconds",
                b"caught_up_timestamp_seconds",
            )
        )
        # The time up to which all is evaluated is that of the replica that saved longest ago.
        return set(lag) == {0} and (caught_up_at == saved_at or len(daemons) > 1)

    def total(name, **labels):
        return sum(daemon.metric(f"streamwatch_{name}", **labels) or 0 for daemon in daemons)

    def processor_times():
        pids = [daemon.process.pid for daemon in daemons]
        return np.array([sum(cpu_seconds(pid, slice(first, None)) for pid in pids) for first in (0, 1)])

    wait_for(lambda: any(map(assigned_at, daemons)), 90, daemons[0].log, interval=0.02)
    at_start = processor_times()
    for daemon in daemons:
        daemon.wait_for(daemon.ready, 90)
    wait_for(lambda: saved(daemons[0]) == topic.records, 900, daemons[0].log, interval=0.05)
    wait_for(lambda: all(map(is_shown, daemons)), 900, daemons[0].log, interval=0.05)
    figures = {"records/s": topic.records / (time.time() - min(filter(None, map(assigned_at, daemons))))}
    spent = (processor_times() - at_start) / topic.records * 1e6
    figures |= {"µs of CPU a record": spent[0], "of them to fetch": spent[1]}
    assert total("events_total") + total("events_rejected_total") == topic.records
    assert total("events_total") > 0.98 * topic.records  # Rejecting records is quicker than counting them.
    for stage in ("read", "parse", "fold", "save", "evaluate"):
        figures[f"s to {stage}"] = total("work_seconds_total", stage=stage)
    _offsets(daemons[0].config["store"])[0].dispose()
    return figures


def assigned_at(daemon):
    logged = re.search(r"^(\S+ \S+) INFO Reading", daemon.log(), re.MULTILINE)
    return logged and datetime.fromisoformat(logged[1]).timestamp()

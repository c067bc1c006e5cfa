"""Each fault ends in recovery, or in a message that names the cause and the remedy."""

import contextlib
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from kafka import TopicPartition

from benchmarks.faults.faults import KINDS
from benchmarks.faults.run import run
from services import kafka as kafka_service
from services import postgres as postgres_service
from services.daemon import Daemon
from services.process import wait_for
from streamwatch.series import SeriesKey
from streamwatch.times import HOUR
from tests.conftest import require
from tests.records import TEN, encoded, pair, traffic

TEN_RECORDS = encoded([pair()] * 10)


def counted(daemon):
    with daemon.store() as store:
        return sum(one.summary.n for one in store.slices(SeriesKey("x"), 0, TEN + 99 * HOUR))


def reaches(daemon, count):
    daemon.wait_for(lambda: counted(daemon) >= count, 90)
    return counted(daemon) == count


def waits_because(daemon, cause):
    daemon.wait_for(lambda: f"Waiting, because {cause}" in daemon.log(), 90)
    daemon.wait_for(lambda: not daemon.ready())
    return daemon.get("/healthz").is_success


def gap(daemon):
    daemon.wait_for(lambda: daemon.metric("streamwatch_alert_firing", alert="DataGap"))
    with daemon.store() as store:
        return next(one.firing.description for one in store.incidents() if one.firing.alert == "DataGap")


def require_services():
    require(kafka_service.available() and postgres_service.programs(), "Apache Kafka and PostgreSQL")


def test_broker_down_at_the_start_and_later(tmp_path):
    require_services()
    with kafka_service.Kafka(tmp_path / "kafka") as kafka, contextlib.ExitStack() as stack:
        topic = kafka.topic()
        daemon = Daemon(tmp_path / "daemon", source=kafka.source(topic))
        for count in (10, 20):
            kafka.kill()
            if count == 10:
                stack.callback(daemon.launch().stop)
            assert waits_because(daemon, "")
            assert f"Kafka at {kafka.address} does not answer" in daemon.log()
            kafka.start().send(topic, TEN_RECORDS)
            assert reaches(daemon, count) and daemon.wait_for(daemon.ready)


def test_database_down(kafka, tmp_path):
    require(postgres_service.programs(), "PostgreSQL")
    topic = kafka.topic()
    with (
        postgres_service.Postgres() as postgres,
        Daemon(tmp_path, source=kafka.source(topic), store=postgres.database()) as daemon,
    ):
        kafka.send(topic, TEN_RECORDS)
        assert reaches(daemon, 10)
        postgres.stop()
        kafka.send(topic, TEN_RECORDS)
        assert waits_because(daemon, "the store")
        postgres.start()
        assert reaches(daemon, 20)


def test_disk_full(kafka, tmp_path):
    """On a real file system of 8 MB where one can be mounted, else by a limit on the size of files."""
    topic, disk = kafka.topic(), tmp_path / "disk"
    disk.mkdir()
    with contextlib.ExitStack() as stack:
        mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
        if (
            is_mounted := os.geteuid() == 0
            and shutil.which("mount")
            and subprocess.run(mount).returncode == 0
        ):
            stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        daemon = stack.enter_context(
            Daemon(tmp_path, source=kafka.source(topic), store=f"sqlite:///{disk}/s.db")
        )
        if is_mounted:
            with contextlib.suppress(OSError):
                (disk / "ballast").write_bytes(bytes(8 << 20))
        else:
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        kafka.send(topic, encoded(traffic([0.02], each=5000)))
        assert waits_because(daemon, "the disk of the store" if is_mounted else "the store")
        (disk / "ballast").unlink(missing_ok=True)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert reaches(daemon, 5000)


def test_offsets_gone_through_retention(apache_kafka, tmp_path):
    topic = apache_kafka.topic()
    apache_kafka.send(topic, TEN_RECORDS)
    with Daemon(tmp_path, source=apache_kafka.source(topic)) as daemon:
        assert reaches(daemon, 10)
    apache_kafka.send(topic, TEN_RECORDS)
    with apache_kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 14})
    with daemon:
        assert f"Offsets 10 to 13 of {topic}[0] were deleted unread" in gap(daemon)
        assert reaches(daemon, 16)
        assert daemon.results()["x"]["gate"]["verdict"] == "inconclusive"


def test_added_partitions_and_a_topic_created_again(apache_kafka, tmp_path):
    topic = apache_kafka.topic()
    source = apache_kafka.source(topic, start_from="latest")
    with Daemon(tmp_path, source=source) as daemon, apache_kafka.admin() as admin:
        admin.create_partitions({topic: 2})
        apache_kafka.send(topic, [(n % 2, value) for n, value in enumerate(TEN_RECORDS)])
        assert reaches(daemon, 10)
        admin.delete_topics([topic])
        assert waits_because(daemon, "")
        assert topic not in admin.list_topics()
        apache_kafka.topic(1, topic)
        apache_kafka.send(topic, TEN_RECORDS)
        assert "was deleted and created again" in gap(daemon)
        assert reaches(daemon, 20)


def test_a_restored_backup_catches_up(kafka, tmp_path):
    topic, live, backup = kafka.topic(), tmp_path / "state.db", tmp_path / "backup.db"
    with Daemon(tmp_path, source=kafka.source(topic)) as daemon:
        kafka.send(topic, TEN_RECORDS)
        assert reaches(daemon, 10)
        with contextlib.closing(sqlite3.connect(live)) as db:
            db.execute("VACUUM INTO ?", [str(backup)])
        kafka.send(topic, TEN_RECORDS)
        assert reaches(daemon, 20)
    for path in tmp_path.glob("state.db*"):
        path.unlink()
    backup.rename(live)
    assert counted(daemon) == 10
    with daemon:
        assert reaches(daemon, 20)


def test_a_corrupt_summary_breaks_its_series_and_the_daemon_goes_on(kafka, tmp_path):
    topic = kafka.topic()
    kafka.send(topic, TEN_RECORDS)
    with Daemon(tmp_path, source=kafka.source(topic)) as daemon:
        assert reaches(daemon, 10)
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("UPDATE sw_summaries SET body = zeroblob(length(body))")
    kafka.send(topic, encoded([pair(timestamp=TEN + HOUR)]))
    daemon.configure(grace="1s")
    with daemon:
        wait_for(lambda: daemon.results().get("x", {}).get("state") == "broken")
        assert "from a backup" in daemon.get("/api/v1/results").text
        assert daemon.ready()


def test_the_end_of_either_process_ends_the_other(kafka, tmp_path):
    def child(daemon):
        return int(Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text())

    def is_running(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return " Z " not in Path(f"/proc/{pid}/stat").read_text()

    with Daemon(tmp_path, source=kafka.source(kafka.topic())) as daemon:
        os.kill(child(daemon), signal.SIGKILL)
        assert daemon.process.wait(30) == 1
        assert "a child process of streamwatch ended" in daemon.log()
        orphan = child(daemon.start())
        daemon.kill()
        wait_for(lambda: not is_running(orphan))


def test_two_daemons_share_one_sqlite_file(apache_kafka, tmp_path):
    topic = apache_kafka.topic(2)
    shared = {"source": apache_kafka.source(topic), "store": f"sqlite:///{tmp_path}/shared.db", "grace": "3s"}
    with Daemon(tmp_path / "a", **shared) as a, Daemon(tmp_path / "b", **shared) as b:
        wait_for(lambda: [one.get("/metrics").text.count("lag_records{") for one in (a, b)] == [1, 1])
        apache_kafka.send(topic, [(n % 2, value) for n, value in enumerate(TEN_RECORDS)])
        wait_for(lambda: [one.metric("streamwatch_window_events") for one in (a, b)] == [10, 10])
        assert [one.metric("streamwatch_events_total") for one in (a, b)] == [5, 5]


@pytest.mark.parametrize("fenced", [True, False], ids=["as shipped", "without the ownership check"])
def test_replicas_through_random_faults(tmp_path, fenced):
    require_services()
    if fenced:
        result = run(tmp_path, len(KINDS), seed=1, kinds=list(KINDS))
        assert result.faults.keys() == KINDS.keys()
        assert result.figures["Triggers received"] and result.figures["Of them judged late"]
        assert not any(result.errors.values()), result
    else:
        result = run(tmp_path, 10, seed=1, fenced=False, kinds=["freeze"])
        assert result.errors["Events counted twice"], result

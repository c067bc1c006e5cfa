"""`streamwatch rewind` beside two replicas, on Apache Kafka and PostgreSQL. Both it and a replica are killed."""

import os
import signal
import subprocess

from kafka import TopicPartition

from services.daemon import PROGRAM, Daemon
from services.process import wait_for
from services.receiver import Receiver
from streamwatch.engine.finite.replay import Replay
from streamwatch.results import Evaluation
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store, rewinds
from streamwatch.times import rfc3339
from tests.engine.test_rewind import SWAPPED, X, at, pairs
from tests.engine.test_worker import same
from tests.records import encoded, table

Y, RECORDS = SeriesKey("y"), pairs()


def clean_run(intervals):
    settings = Settings()
    with Replay(settings) as replay:
        replay.read([table([one for n in range(intervals) for one in RECORDS(n)], settings)])
        evaluations = [one for one in replay.decisions() if isinstance(one, Evaluation)]
    return {key: [one for one in evaluations if one.key == key] for key in (X, Y)}


def test_a_rewind_with_replicas_and_kills_gives_the_figures_of_a_clean_run(apache_kafka, postgres, tmp_path):
    topic, address = apache_kafka.topic(partitions=2), postgres.database()
    store = Store(address)

    def send(intervals, spread=False):
        """Old events in two partitions can be late for each other, so only those that are read again are spread."""
        values = encoded([one for n in intervals for one in RECORDS(n)])  # Of x and y in turn
        apache_kafka.send(topic, [(int(n % 4 > 0) if spread else n % 2, one) for n, one in enumerate(values)])

    def wait_until_evaluated(interval):
        second.wait_for(lambda: store.evaluated() == {X: at(interval), Y: at(interval)})

    def reload(mappings):
        reloads = second.log().count("Reloaded")
        for daemon in (first, second):
            daemon.configure(mappings=mappings)
            daemon.signal(signal.SIGHUP)
            daemon.wait_for(lambda daemon=daemon: daemon.log().count("Reloaded") > reloads)

    def under_way():
        with store.transaction() as db:
            return rewinds.unfinished(db)

    def start_rewind():
        before, words = under_way(), ["rewind", "x", "--from", rfc3339(at(28)), "-c", second.file]
        options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
        process = subprocess.Popen([*PROGRAM, *words], process_group=0, **options)
        wait_for(lambda: under_way() != before, interval=0.01)
        return process

    def gate(experiment):
        return second.results()[experiment]["gate"]["cause"]

    with Receiver() as receiver:
        config = {"source": apache_kafka.source(topic), "store": address, "grace": "2s"}
        config["notify"] = [{"type": "webhook", "url": receiver.url}]
        with Daemon(tmp_path / "1", **config) as first, Daemon(tmp_path / "2", **config) as second:
            send(range(28))
            wait_until_evaluated(28)
            reload(SWAPPED)
            send(range(28, 40), spread=True)
            wait_until_evaluated(40)
            second.wait_for(lambda: any("retrain" in one["type"] for one in receiver.accepted()))
            reload([])
            wrong, other = store.history(X), store.history(Y)

            with start_rewind() as killed:
                os.killpg(killed.pid, signal.SIGKILL)
            second.wait_for(lambda: (gate("x"), gate("y")) == ("not_ready", "better"))
            assert store.history(X) == wrong
            told = len(receiver.accepted())

            with start_rewind() as process:
                first.signal(signal.SIGKILL)
                send(range(40, 44))
                assert "Rewound x: " in process.communicate()[0]
            assert process.returncode == 0
            wait_until_evaluated(44)
            second.wait_for(lambda: gate("x") == "better" and len(receiver.accepted()) > told)
            assert [one["data"].get("state") for one in receiver.accepted()[told:]] == ["resolved"]

            clean = clean_run(44)
            assert (store.history(X)[:28], store.history(Y)[:40]) == (wrong[:28], other)
            assert same(store.history(X), clean[X])
            assert same(store.history(Y), clean[Y])

            with apache_kafka.admin() as admin:
                admin.delete_records({TopicPartition(topic, 0): 2900})
            refused = second.cli("rewind", "x", "--from", rfc3339(at(28)))
            assert (refused.returncode, "Kafka no longer holds" in refused.stderr) == (2, True)
            assert same(store.history(X), clean[X])
            assert not under_way()
    store.close()

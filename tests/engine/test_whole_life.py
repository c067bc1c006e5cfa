"""One experiment from its launch to its end, on Apache Kafka and a real Alertmanager. Every notification is counted."""

import json
import math
import shutil
import threading

import httpx
import numpy as np
import pytest
import yaml

from config.generate import ROOT
from services.daemon import Daemon
from services.prometheus import Alertmanager
from services.receiver import Receiver
from streamwatch.times import SECOND, wall_clock
from tests.conftest import require

METRICS = ["clicks", "dwell", "ndcg"]
HEALTHY, DECAYED = 0.03, -0.15


class Traffic(threading.Thread):
    """Simulated pairs in three metrics: 20 seconds of history, and then live. It changes only between intervals."""

    def __init__(self, kafka):
        super().__init__(daemon=True)
        self.kafka, self.topic, self.done = kafka, kafka.topic(), threading.Event()
        self.phases = [(0, "v1", HEALTHY)]

    def switch(self, version, lift):
        self.phases.append(((wall_clock() // SECOND + 1) * SECOND, version, lift))

    def run(self):
        random, sent = np.random.default_rng(1), (wall_clock() // SECOND - 20) * SECOND
        while not self.done.wait(0.25):
            times, events = range(sent, wall_clock(), 10), []
            for time in times:
                _, version, lift = max(phase for phase in self.phases if phase[0] <= time)
                pair = {"experiment": "ranker", "version": version, "timestamp": time, "score_a": 0}
                events += [pair | {"metric": name, "score_b": random.normal(lift, 0.05)} for name in METRICS]
            self.kafka.send(self.topic, [json.dumps(event).encode() for event in events])
            sent += 10 * len(times)


@pytest.fixture
def traffic(apache_kafka):
    thread = Traffic(apache_kafka)
    thread.start()
    yield thread
    thread.done.set()
    thread.join()


def test_an_experiment_from_launch_to_end(tmp_path, traffic):
    require(shutil.which(Alertmanager.program), "Alertmanager")
    shipped = yaml.safe_load((ROOT / "config/alertmanager/alertmanager.yml").read_text())["route"]
    route = {"group_by": shipped["group_by"], "group_wait": "4s", "group_interval": "2s"}

    def heard(messages, pages):
        """Wait for so many messages in Slack, and for so many groups of Alertmanager to have fired or ended."""
        daemon.wait_for(lambda: len(slack.accepted()) >= messages and len(paged()) >= pages)

    def paged():
        # A group's alerts end one request at a time, so a notification can catch some of them still firing.
        whole = (page for page in pager.accepted() if len({alert["status"] for alert in page["alerts"]}) == 1)
        return [(page["status"], page["groupLabels"]["version"]) for page in whole]

    def gate(version):
        return daemon.get("/api/v1/gate", experiment="ranker", version=version).json()

    def states():
        return {(one["version"], one["state"]) for one in daemon.get("/api/v1/results").json()["results"]}

    with Receiver() as pager, Receiver() as slack, Receiver() as hook:
        alertmanager = Alertmanager(tmp_path / "alertmanager", pager.url, **route)
        notify = [
            {"type": "alertmanager", "url": alertmanager.url, "resend_every": "2s"},
            {"type": "slack", "url": slack.url},
            {"type": "webhook", "url": hook.url},
        ]
        source = traffic.kafka.source(traffic.topic)
        daemon = Daemon(tmp_path, source=source, evaluate_every="1s", window="10s", grace="1s", notify=notify)
        with alertmanager, daemon:
            daemon.wait_for(lambda: states() == {("v1", "healthy")} and gate("v1")["verdict"] == "pass")

            traffic.switch("v1", DECAYED)
            heard(1, 1)
            [page] = pager.accepted()
            assert {alert["labels"]["metric"] for alert in page["alerts"]} == set(METRICS)
            address, _, entry = page["alerts"][0]["annotations"]["runbook"].partition("#")
            assert f'id="{entry}"' in httpx.get(address, trust_env=False, timeout=30).text
            assert gate("v1")["verdict"] == "fail"

            traffic.switch("v2", HEALTHY)
            heard(2, 2)
            verdict = daemon.cli("gate", "ranker", "--version", "v2", "--url", daemon.url, "--format", "json")
            assert (verdict.returncode, sorted(json.loads(verdict.stdout)["metrics"])) == (0, METRICS)

            assert daemon.cli("mute", "ranker", "--for", "1h", "--reason", "New cluster").returncode == 0
            traffic.done.set()
            daemon.wait_for(lambda: daemon.metric("streamwatch_alert_firing", alert="StaleInput") == 3)
            caught_up(daemon)
            assert (len(slack.accepted()), alertmanager.alerts()) == (2, [])
            assert daemon.cli("mute", "ranker", "--undo").returncode == 0
            heard(3, 3)

            assert daemon.cli("end", "ranker").stdout.count("Ended ranker/") == 6
            heard(4, 4)
            caught_up(daemon)
            assert states() == {("v1", "ended"), ("v2", "ended")}
            assert daemon.metric("streamwatch_outbox_messages") == 0 and alertmanager.alerts() == []
            assert daemon.get("/api/v1/history", experiment="ranker", metric="ndcg", version="v1").json()[
                "evaluations"
            ]
            incidents = daemon.get("/api/v1/incidents").json()["incidents"]

    assert [one["resolved"]["ending"] for one in incidents] == ["ended", "superseded"]
    assert [body["text"] for body in slack.accepted()] == [
        "MeanDecay firing: ranker@v1",
        "MeanDecay superseded: ranker@v1",
        "StaleInput firing: ranker@v2",
        "StaleInput closed with the experiment: ranker@v2",
    ]
    assert [event["type"].rpartition(".")[2] for event in hook.accepted()] == [
        "firing",
        "retrain",
        "resolved",
        "firing",
        "resolved",
    ]
    assert hook.accepted()[1]["data"]["metrics"] == METRICS
    assert paged() == [("firing", "v1"), ("resolved", "v1"), ("firing", "v2"), ("resolved", "v2")]
    assert len(pager.accepted()) <= 6


def caught_up(daemon):
    """Wait for the daemon to have sent whatever was due, by letting it read all that there is three seconds on."""
    then = math.ceil(wall_clock() / SECOND) + 3
    daemon.wait_for(lambda: daemon.metric("streamwatch_caught_up_timestamp_seconds") > then)

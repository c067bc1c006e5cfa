"""From live events in Kafka, through the daemon, to real receivers."""

import html
import json
import shutil
import threading
from datetime import datetime

import httpx
import numpy as np
import pytest

from config.generate import ROOT
from services.daemon import Daemon
from services.prometheus import Alertmanager, Prometheus
from services.receiver import HANG, Receiver
from streamwatch.times import SECOND, to_millis, wall_clock
from tests.conftest import require
from tests.notify.messages import AWKWARD_NAME

HEALTHY, DECAYED = 0.02, -0.13


class Traffic(threading.Thread):
    """20 intervals of history, then live pairs whose mean difference is `lift`."""

    def __init__(self, kafka):
        super().__init__(daemon=True)
        self.kafka, self.topic, self.lift = kafka, kafka.topic(), HEALTHY
        self.random, self.done = np.random.default_rng(1), threading.Event()

    def send(self, times):
        scores = self.random.normal(self.lift, 0.05, len(times))
        events = (
            {"experiment": AWKWARD_NAME, "timestamp": time, "score_a": 0, "score_b": score}
            for time, score in zip(times, scores, strict=True)
        )
        self.kafka.send(self.topic, [json.dumps(event).encode() for event in events])

    def run(self):
        self.send(range(wall_clock() - 20 * SECOND, wall_clock(), 4))
        while not self.done.wait(0.4):
            self.send([wall_clock()] * 100)


@pytest.fixture
def traffic(kafka):
    thread = Traffic(kafka)
    thread.start()
    yield thread
    thread.done.set()
    thread.join()


def watching(folder, traffic, notify):
    source = traffic.kafka.source(traffic.topic)
    rules = {"health": {"stale_after": "10m"}}
    return Daemon(folder, source=source, evaluate_every="1s", grace="1s", defaults=rules, notify=notify)


def decay(daemon, traffic):
    daemon.wait_for(lambda: daemon.metric("streamwatch_warmup_ratio") == 1)
    traffic.lift = DECAYED


def test_alertmanager_shows_one_alert_through_a_long_incident_and_a_restart(tmp_path, traffic, receiver):
    require(shutil.which(Alertmanager.program) and shutil.which("prometheus"), "Prometheus and Alertmanager")

    def pages():
        alerts = [alert for page in receiver.accepted() for alert in page["alerts"]]
        return [alert for alert in alerts if alert["labels"]["alertname"] == "MeanDecay"]

    def still_the_same():
        [shown] = alertmanager.alerts("MeanDecay")
        assert (shown["fingerprint"], shown["startsAt"]) == (first["fingerprint"], first["startsAt"])
        return True

    with Alertmanager(tmp_path / "alertmanager", receiver.url) as alertmanager, Receiver() as slack:
        notify = [
            {"type": "alertmanager", "url": alertmanager.url, "resend_every": "1s"},
            {"type": "slack", "url": f"{slack.url}/s3cret", "timeout": "3s"},
        ]
        daemon = watching(tmp_path / "daemon", traffic, notify)
        rules = ROOT.glob("config/prometheus/rules/*.yml")
        with daemon, Prometheus(tmp_path / "prometheus", [daemon.listen], rules) as prometheus:
            decay(daemon, traffic)
            [first] = daemon.wait_for(lambda: alertmanager.alerts("MeanDecay"))
            daemon.kill()
            daemon.launch()
            # Had it not been sent again, it would lapse at this time.
            lapse = to_millis(datetime.fromisoformat(first["endsAt"]))
            daemon.wait_for(lambda: still_the_same() and wall_clock() > lapse + 2 * SECOND)

            firing = 'streamwatch_alert_firing{alert="MeanDecay"} == 1'
            [(labels, _)] = daemon.wait_for(lambda: prometheus.query(firing))
            assert labels["experiment"] == first["labels"]["experiment"] == AWKWARD_NAME
            assert prometheus.query('count_over_time(ALERTS{alertname="MeanDecay"}[1h])') == []

            traffic.lift = HEALTHY
            daemon.wait_for(lambda: len(pages()) > 1)
            assert [page["status"] for page in pages()] == ["firing", "resolved"]
            assert alertmanager.alerts("MeanDecay") == []
            assert httpx.get(first["generatorURL"], trust_env=False, timeout=30).is_success
            daemon.wait_for(slack.accepted)  # If the kill cut an attempt short, its lease has to end first.

    said = [body["text"] for body in slack.accepted()]
    assert f"MeanDecay firing: {html.escape(AWKWARD_NAME, quote=False)}" in said
    assert not any(b"<!channel>" in request.body for request in slack.requests)
    assert "s3cret" not in daemon.log()


def test_a_trigger_has_one_id_through_hangs_failures_and_a_kill(tmp_path, traffic, receiver):
    def goes_on():
        for name in ("streamwatch_events_total", "streamwatch_evaluations_total"):
            before = daemon.metric(name)
            daemon.wait_for(lambda name=name, before=before: daemon.metric(name) > before)

    receiver.answer = HANG
    with Receiver(HANG) as stuck:
        notify = [
            {"type": "webhook", "name": "retrain", "url": receiver.url, "send": "triggers", "timeout": "2s"},
            {"type": "webhook", "name": "stuck", "url": stuck.url, "timeout": "5m"},
        ]
        with watching(tmp_path, traffic, notify) as daemon:
            decay(daemon, traffic)
            daemon.wait_for(lambda: stuck.requests and receiver.requests)
            goes_on()
            attempts = len(receiver.requests)
            daemon.wait_for(lambda: len(receiver.requests) > attempts)
            daemon.kill()  # In the middle of an attempt.
            receiver.answer = 503
            daemon.start()
            daemon.wait_for(lambda: receiver.requests[-1].status == 503)
            goes_on()
            receiver.answer = 200
            daemon.wait_for(receiver.accepted)
            daemon.wait_for(lambda: daemon.metric("streamwatch_outbox_messages", receiver="retrain") == 0)
            assert daemon.stop() == 0

    [event] = receiver.accepted()
    assert event["type"] == "streamwatch.retrain"
    assert {request.headers["webhook-id"] for request in receiver.requests} == {event["id"]}
    assert {request.status for request in receiver.requests} == {None, 503, 200}

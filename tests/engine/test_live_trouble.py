"""Ordinary trouble on Apache Kafka and the wall clock, at intervals of a second."""

import contextlib
import threading

import numpy as np

from services import kafka as kafka_service
from services.daemon import Daemon
from streamwatch.times import HOUR, wall_clock
from tests.conftest import require
from tests.records import encoded, pair


@contextlib.contextmanager
def producing(kafka, topic, lifts):
    """Write a punctual experiment and one that is an hour behind, at the lifts that the dict has at the time."""
    stop, random = threading.Event(), np.random.default_rng(0)

    def produce():
        while not stop.wait(0.2):
            records = [
                pair(experiment=name, timestamp=wall_clock() - delay, score_a=0, score_b=score)
                for name, delay in (("x", 0), ("late", HOUR))
                for score in (random.normal(lifts[name], 0.05, 50).tolist() if name in lifts else ())
            ]
            kafka.send(topic, encoded(records))

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_late_series_is_judged_and_nothing_stays_green_without_its_producer_or_the_broker(tmp_path):
    require(kafka_service.available(), "Java and Maven, for Apache Kafka")
    lifts = {"x": 0.05, "late": 0.05}

    def shows(name, state, verdict):
        def holds():
            result = daemon.results().get(name)
            return result and (result["state"], result["gate"]["verdict"]) == (state, verdict) and result

        return daemon.wait_for(holds, 90)

    with kafka_service.Kafka(tmp_path / "kafka") as kafka:
        topic = kafka.topic()
        with Daemon(
            tmp_path / "daemon", source=kafka.source(topic), evaluate_every="1s", grace="1s"
        ) as daemon:
            with producing(kafka, topic, lifts):
                shows("x", "healthy", "pass")
                daemon.wait_for(lambda: shows("late", "behind", "pass")["baseline"]["progress"] == 1)
                assert 3590 < daemon.metric("streamwatch_delay_seconds", experiment="late") < 3630
                lifts["late"] = -0.5
                shows("late", "decayed", "fail")
                del lifts["x"]
                assert shows("x", "stale", "inconclusive")["gate"]["cause"] == "stale"
                lifts["x"] = 0.05
                shows("x", "healthy", "pass")
            kafka.kill()
            daemon.wait_for(lambda: not daemon.ready(), 90)
            assert {result["gate"]["cause"] for result in daemon.results().values()} == {"not_ready"}
            assert daemon.metric("streamwatch_consumer_lag_records") is None
            assert "No daemon is reading" in daemon.cli("gate", "x").stdout

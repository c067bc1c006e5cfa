"""`streamwatch run`, from Kafka to Prometheus and a webhook."""

import csv
import json
import random
import shutil
import signal
import subprocess
import time
from datetime import datetime, timedelta

import numpy as np
import pytest

from benchmarks.faults.checks import differ
from services.daemon import PROGRAM, Daemon
from services.process import wait_for
from services.prometheus import Prometheus, metric_problems
from services.receiver import Receiver
from streamwatch.series import SeriesKey
from streamwatch.store import partitions
from streamwatch.times import HOUR, wall_clock
from tests.conftest import require
from tests.records import EVERY, encoded, pair, separate, traffic

QUICK = {"grace": "1s"}  # How long a silent partition holds the last interval open


def replayed(path, *options):
    command = [*PROGRAM, "replay", path, "--format", "json", *options]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def stored(daemon, experiment):
    with daemon.store() as store:
        return [one.model_dump(mode="json") for one in store.history(SeriesKey(experiment))]


def assert_same(daemon, experiment, lines, ignored=()):
    expected = [one for one in lines if one["type"] == "evaluation" and one["experiment"] == experiment]
    daemon.wait_for(lambda: len(stored(daemon, experiment)) >= len(expected))
    assert expected
    for ours, theirs in zip(stored(daemon, experiment), expected, strict=True):
        assert not differ(ours | dict.fromkeys(ignored), theirs | dict.fromkeys(ignored)), (ours, theirs)


def written(path, records):
    path.write_bytes(b"\n".join(encoded(records)))
    return path


def test_events_reach_prometheus_and_a_decay_reaches_a_webhook(kafka, tmp_path):
    require(shutil.which("prometheus"), "Prometheus")
    topic, start = kafka.topic(2), (wall_clock() // EVERY - 17) * EVERY
    # The scores are the same whenever the test runs, and only their times follow the clock.
    fixed = traffic([0.02] * 14 + [-0.03] * 3, each=600, start=0)
    records = [record | {"timestamp": start + record["timestamp"]} for record in fixed]
    kafka.send(topic, [(n % 2, value) for n, value in enumerate([*encoded(records), b"{", None])])
    with (
        Receiver() as receiver,
        Daemon(
            tmp_path / "daemon",
            source=kafka.source(topic),
            notify=[{"type": "webhook", "url": receiver.url}],
            **QUICK,
        ) as daemon,
        Prometheus(tmp_path / "prometheus", [daemon.listen]) as prometheus,
    ):
        wait_for(lambda: prometheus.value('streamwatch_alert_firing{alert="UEDecay"}') == 1)
        wait_for(lambda: prometheus.value("streamwatch_evaluations_total") == 17)
        d = [record["score_b"] for record in records[-7200:]]
        floor, ue = np.quantile(d, [0.05, 0.95], method="inverted_cdf")
        expected = {"upper_envelope": ue, "floor": floor, "mean_lift": np.mean(d), "window_events": 7200}
        for name, value in expected.items():
            assert prometheus.value(f'streamwatch_{name}{{experiment="x"}}') == pytest.approx(value)
        assert prometheus.value("streamwatch_events_total") == len(records)
        assert prometheus.value("sum(streamwatch_events_rejected_total)") == 2
        assert metric_problems(daemon.get("/metrics").content) == ""
        wait_for(lambda: "UEDecay" in str([event["data"].get("members") for event in receiver.accepted()]))
        assert daemon.stop() == 0


def test_real_drift_fires_resolves_and_equals_replay(kafka, public_data, tmp_path):
    topic, path = kafka.topic(), public_data / "elec2.csv"
    with path.open() as file:
        kafka.send(topic, encoded(csv.DictReader(file)))
    lines = replayed(path, "--evaluate-every", "7d", "--window", "28d")
    with Daemon(tmp_path, source=kafka.source(topic), evaluate_every="7d", window="28d", **QUICK) as daemon:
        assert_same(daemon, "elec2", lines)
        with daemon.store() as store:
            incidents = [one for one in store.incidents() if one.firing.alert == "UEDecay"]
    first = min(incidents, key=lambda one: one.firing.time)
    began, ended = (datetime.fromisoformat(lines[index]["time"]) for index in (0, -1))
    assert timedelta(weeks=32) < first.firing.time - began < timedelta(weeks=71)
    assert first.resolved.time < ended


def send_and_kill(daemon, kafka, topic, placed, times):
    """Kill the daemon again and again, at some moment after it has begun to save a part that is arriving."""

    def saved():
        with daemon.store() as store, store.transaction() as db:
            return sum(mark.position for mark in partitions.load(db))

    size, draw = -(-len(placed) // (2 * times)), random.Random(1)
    for start in range(0, len(placed), 2 * size):
        daemon.start()
        kafka.send(topic, placed[start : start + size])
        daemon.wait_for(lambda start=start: saved() > start)
        kafka.send(topic, placed[start + size : start + 2 * size])
        time.sleep(draw.uniform(0, 0.5))
        daemon.signal(signal.SIGKILL)
        daemon.process.wait()


def close_intervals(kafka, topic, after):
    last = encoded([pair(experiment="end", timestamp=after)])[0]
    kafka.send(topic, [(number, last) for number in range(4)])


def test_kill_9_changes_no_figure(kafka, tmp_path):
    """Without ids, so that de-duplication cannot hide a second reading."""
    topic, records = kafka.topic(4), [record | {"id": None} for record in traffic([0.02] * 16, each=1000)]
    daemon = Daemon(tmp_path, source=kafka.source(topic), grace="10m")
    send_and_kill(daemon, kafka, topic, [(n % 4, value) for n, value in enumerate(encoded(records))], 3)
    close_intervals(kafka, topic, records[-1]["timestamp"] + HOUR // 2)
    with daemon:
        assert_same(daemon, "x", replayed(written(tmp_path / "events.jsonl", records)))


def test_shuffled_repeated_and_interrupted_parts_equal_the_joined_file(kafka, tmp_path):
    joined, apart = separate(3000)
    apart += apart[::5]
    draw, topic = random.Random(1), kafka.topic(4)
    draw.shuffle(apart)
    # The shuffle spans all the traffic, and so must the grace.
    daemon = Daemon(tmp_path, source=kafka.source(topic), grace="2h", defaults={"attribution": "10m"})
    send_and_kill(daemon, kafka, topic, [(draw.randrange(4), value) for value in encoded(apart)], 2)
    close_intervals(kafka, topic, joined[-1]["timestamp"] + 3 * HOUR)
    lines = replayed(written(tmp_path / "joined.jsonl", joined))
    with daemon:
        assert_same(daemon, "split", lines, ignored=["match_rate", "rejected"])
        assert_same(daemon, "delayed", lines, ignored=["rejected"])
        for name in ("split", "delayed"):
            copies = sum(one.get("experiment") == name for one in separate(3000)[1][::5])
            assert stored(daemon, name)[11]["rejected"] == {"duplicate": copies}


def test_sighup_reloads_and_a_bad_file_leaves_the_old_rules(kafka, tmp_path):
    topic = kafka.topic()
    with Daemon(tmp_path, source=kafka.source(topic)) as daemon:
        for changes, logged in (
            ({"defaults": {"bounds": [0, 1]}}, "Reloaded"),
            ({"defaults": {"alpha": 7}}, "the old one stays"),
            ({"defaults": {}, "evaluate_every": "1m"}, "evaluate_every needs a restart"),
        ):
            daemon.configure(**changes)
            daemon.signal(signal.SIGHUP)
            daemon.wait_for(lambda logged=logged: logged in daemon.log())
        kafka.send(topic, encoded([pair(), pair(score_b=4)]))
        daemon.wait_until_saved(2)
        assert daemon.metric("streamwatch_events_rejected_total", reason="out_of_bounds") == 1
        assert json.loads(daemon.cli("dead-letters", "--format", "json").stdout)["offset"] == 1


def test_check_shows_what_is_read_and_commits_nothing(kafka, tmp_path):
    topic = kafka.topic()
    kafka.send(topic, encoded([pair(score_a=2, score_b=5)] * 3 + [pair(), {"experiment": "x", "scoreA": 1}]))
    daemon = Daemon(tmp_path, source=kafka.source(topic), defaults={"bounds": [0, 1]})
    done = daemon.cli("check")
    assert (done.returncode, done.stderr) == (2, "error: most records were rejected\n")
    for text in ("Read 5 records", "Rejected 3 out_of_bounds", "to 5", "scoreA"):
        assert text in done.stdout
    assert not (tmp_path / "state.db").exists()

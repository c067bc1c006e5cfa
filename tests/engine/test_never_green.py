"""A clearly worse B goes through seeded mixes of ordinary trouble, at the default timings.

From one window after its first bad event arrives, no interface may say pass or advise a rollout.
"""

import os
import random
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from streamwatch import cli
from streamwatch.engine.evaluate import operations
from streamwatch.metrics import Exporter
from streamwatch.series import SeriesKey
from streamwatch.web.app import create_app
from tests.engine.producers import GOOD, Producer, flow
from tests.records import pair

SEEDS = range(int(os.environ.get("STREAMWATCH_SEEDS", "6")))
WINDOW = 60  # Minutes, as are all times here


class Story:
    """B is better, and then worse on every host. Each kind of trouble is there or not by the seed."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.turn, self.bad = draw.choice([15, 45, 90, 150]), draw.choice([-0.02, -0.05, -0.2])
        self.end = self.turn + WINDOW + 30
        each = draw.choice([3, 10, 40])
        self.hosts = [self.host("x", each, 0) for _ in range(draw.randint(1, 3))]
        self.neighbours = [self.host("y", 10, 1) for _ in range(draw.randint(0, 2))]
        self.silent = self.stretch()
        self.away = self.stretch()
        self.steps = {
            draw.randrange(self.end): draw.choice([-600, -45, 20, 45]) for _ in range(draw.randint(0, 2))
        }
        self.wild, self.resets, self.restarts = (self.moments() for _ in range(3))

    def host(self, name, each, at):
        delay = self.draw.choice([0, 0, 0, -3, -50, 6, 55, 120])
        return Producer(name, self.lift, delay, self.draw.choice([0, at, 1]), each)

    def lift(self, minute):
        return None if minute in self.silent else GOOD if minute < self.turn else self.bad

    def stretch(self):
        start = self.draw.randrange(self.end)
        return range(start, start + self.draw.choice([0, 0, 8, 25, 70]))

    def moments(self):
        return {self.draw.randrange(self.end) for _ in range(self.draw.choice([0, 1, 3]))}

    def play(self, one, minute):
        if minute in self.steps:
            self.hosts[0].delay -= self.steps[minute]
        if minute in self.wild:
            one.log[0].append(
                pair(timestamp=one.now, score_b=self.draw.choice([999, 2.0**63, -999, 1e160, 30]))
            )
        if minute in self.restarts:
            one.restart()
        if minute in self.resets and SeriesKey("x") in one.store.evaluated():
            operations.reset_baseline(one.store, one.settings, SeriesKey("x"), one.now)
        flow(one, [*self.hosts, *self.neighbours], minute + 1, is_read=minute not in self.away)


def answers(one, config):
    """What each interface says of the series, by name."""
    snapshot = one.worker.snapshot
    backend = SimpleNamespace(
        settings=one.settings,
        store=one.store,
        snapshot=lambda: snapshot,
        now=lambda: one.now,
        metrics=lambda: Exporter().exposition(snapshot, one.now),
    )
    http = TestClient(create_app(one.settings, backend), base_url="http://127.0.0.1")
    said = {
        path: http.get(path, params={"experiment": "x"}).text
        for path in ("/api/v1/gate", "/api/v1/results", "/api/v1/analysis", "/series", "/metrics")
    }
    said["overview"] = http.get("/", params={"q": "x"}).text
    said["report"] = http.get("/api/v1/report", params={"experiment": "x", "format": "markdown"}).text
    promotion = http.post("/api/v1/gate/flagger/confirm-promotion", json={"metadata": {"experiment": "x"}})
    said["flagger"] = f'"verdict":"{"pass" * promotion.is_success}"'
    for words in (["gate", "x", "--format", "json"], ["report", "--experiment", "x", "--format", "markdown"]):
        said[f"streamwatch {words[0]}"] = CliRunner().invoke(cli.app, [*words, "-c", config]).stdout
    return said


def green(said):
    signs = (
        '"verdict":"pass"',
        "✓ pass",
        "roll b out",
        'verdict{experiment="x",metric="score",version=""} 1',
    )
    return [name for name, text in said.items() if any(sign in text.lower() for sign in signs)]


@pytest.fixture
def daemon(rig, tmp_path, monkeypatch):
    one, config = rig(partitions=2), tmp_path / "streamwatch.yaml"
    config.write_text(f"store: {one.store.name}")
    monkeypatch.setattr("streamwatch.times.wall_clock", lambda: one.now)  # For the commands
    return one, config


@pytest.mark.parametrize("store_address", ["sqlite"], indirect=True)
def test_every_interface_is_seen_to_be_green_for_a_better_b(daemon):
    one, config = daemon
    flow(one, [Producer()], 20)
    said = answers(one, config)
    assert green(said) == list(said)


@pytest.mark.parametrize("store_address", ["sqlite"], indirect=True)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_worse_b_is_never_green(daemon, seed):
    (one, config), story, first_bad = daemon, Story(seed), None
    for minute in range(story.end):
        story.play(one, minute)
        if first_bad is None and story.lift(minute) == story.bad:
            first_bad = minute
        if first_bad is not None and minute >= first_bad + WINDOW:
            assert one.worker.snapshot.gate(one.now, "x").verdict != "pass", minute
            if (minute - first_bad) % 15 == 0:
                assert green(answers(one, config)) == [], minute

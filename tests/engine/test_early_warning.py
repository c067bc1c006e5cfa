"""Predictions whose labels come hours later, through the worker and through a replay."""

import numpy as np
import pytest

from streamwatch.engine.finite.replay import Replay
from streamwatch.metrics.exporter import Exporter
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import HOUR, MINUTE, SECOND
from tests.records import TEN, table

LOSS = SeriesKey("x", "absolute_error")
EVERY, DELAY, N = 15 * MINUTE, 3 * HOUR, 100
CONFIG = {"evaluate_every": "15m", "window": "1h"}


def traffic(steps, broken=(), unlabelled=(), silent=()):
    """Yield each interval's end, with its predictions and the labels of those made three hours before."""
    rng, due = np.random.default_rng(0), {}
    for step in range(steps):
        start = TEN + step * EVERY
        truth, times = rng.normal(100, 20, N), (start + np.arange(N) * (EVERY // N)).tolist()
        a, b = truth + rng.normal(0, 4, N), truth + rng.normal(0, 40 if step in broken else 2, N)
        a, b = a.tolist(), b.tolist()
        rows = [
            {
                "experiment": "x",
                "id": f"{step}-{at}",
                "timestamp": times[at],
                "prediction_a": a[at],
                "prediction_b": b[at],
            }
            for at in range(N * (step not in silent))
        ]
        if step not in unlabelled:
            due[start + DELAY] = [
                {"id": row["id"], "timestamp": row["timestamp"] + DELAY, "label": label}
                for row, label in zip(rows, truth.tolist(), strict=False)
            ]
        yield start + EVERY, rows + due.pop(start, [])


def run(rig, intervals, **rules):
    """Return the daemon, and after each interval the state of the loss."""
    daemon, seen = rig(**CONFIG, defaults={"loss": "absolute_error", **rules}), []
    for end, records in intervals:
        daemon.step(records, at=end)
        daemon.step(at=end + 2 * MINUTE + SECOND)
        seen.append(daemon.worker.snapshot.result(LOSS, daemon.now))
    return daemon, seen


def test_a_broken_model_loses_its_pass_hours_before_its_labels_come(rig):
    daemon, seen = run(rig, traffic(36, broken=range(32, 36)))
    assert (seen[31].gate.cause, seen[31].state) == ("better", "healthy")
    assert (seen[31].labelled_share, seen[31].label_delay_seconds) == (1, DELAY / SECOND)
    assert [(one.gate.cause, one.state) for one in seen[33:]] == [("alert_open", "warning")] * 3
    assert seen[-1].mean.low > 0
    assert daemon.delivered() == [("DisagreementShift", "firing")]
    assert daemon.worker.snapshot.gate(daemon.now, "x").cause == "alert_open"
    scrape = Exporter().exposition(daemon.worker.snapshot, daemon.now).decode()
    assert 'streamwatch_disagreement{experiment="x",metric="disagreement"' in scrape
    assert 'streamwatch_gate_verdict{experiment="x",metric="disagreement"' not in scrape


def test_labels_that_stop_are_told_from_predictions_that_do(rig):
    daemon, seen = run(rig, traffic(44, unlabelled=range(16, 26)))
    assert daemon.delivered() == [("NoLabels", "firing"), ("NoLabels", "resolved")]
    assert (seen[34].gate.cause, seen[34].alerts) == ("data_fault", ["NoLabels"])
    assert seen[-1].gate.cause == "better"
    daemon, _ = run(rig, traffic(36, silent=range(16, 36)))
    assert daemon.delivered() == [("StaleInput", "firing")]


def test_labels_that_never_come_are_reported_once(rig):
    daemon, seen = run(rig, traffic(24, unlabelled=range(24)), health={"first_label_within": "4h"})
    assert (seen[12].alerts, seen[-1].alerts) == ([], ["NoLabels"])
    assert daemon.delivered() == [("NoLabels", "firing")]


def test_labels_that_stop_are_noticed_where_a_missing_one_has_a_default(rig):
    daemon, _ = run(rig, traffic(46, unlabelled=range(16, 46)), missing_label=0, attribution="4h")
    assert daemon.delivered() == [("NoLabels", "firing")]
    assert daemon.store.history(LOSS)[-1].rejected["unlabelled"] > 0


@pytest.mark.parametrize(
    ("fault", "alerts"), [({}, []), ({"unlabelled": range(16, 26)}, ["NoLabels firing", "NoLabels resolved"])]
)
def test_a_replay_tells_of_missing_labels_too(fault, alerts):
    settings = Settings(**CONFIG, defaults={"loss": "absolute_error"})
    records = [row for _, rows in traffic(56, silent=range(44, 56), **fault) for row in rows]
    with Replay(settings) as replay:
        replay.read([table(records, settings)])
        assert [f"{one.alert} {one.state}" for one in replay.decisions() if one.type == "alert"] == alerts


def test_a_pause_after_a_few_unlabelled_predictions_is_not_blamed_on_the_labels():
    settings = Settings(**CONFIG, defaults={"loss": "absolute_error", "health": {"stale_after": "1h"}})
    records = [row for _, rows in traffic(44, silent=[*range(16, 28), *range(32, 44)]) for row in rows]
    records.append(
        {
            "experiment": "x",
            "id": "lone",
            "timestamp": TEN + 16 * EVERY,
            "prediction_a": 1.0,
            "prediction_b": 2.0,
        }
    )
    with Replay(settings) as replay:
        replay.read([table(records, settings)])
        assert {one.alert for one in replay.decisions() if one.type == "alert"} == {"StaleInput"}


def test_after_a_first_backlog_of_old_events_the_warning_is_behind_until_it_falls_silent(rig):
    daemon, behind = rig(**CONFIG, defaults={"loss": "absolute_error"}), 48 * HOUR
    ends, intervals = zip(*traffic(20), strict=True)
    daemon.step([row for rows in intervals for row in rows], at=ends[-1] + behind)
    for _ in range(3):
        daemon.step(at=daemon.now + 2 * MINUTE)
    warning = daemon.worker.snapshot.result(LOSS.disagreement, daemon.now)
    assert (warning.state, warning.data_until.timestamp() * SECOND) == ("behind", ends[-1])
    assert daemon.delivered() == []
    daemon.step(at=daemon.now + HOUR)
    assert daemon.worker.snapshot.result(LOSS.disagreement, daemon.now).alerts == ["StaleInput"]
    assert daemon.delivered() == [("NoLabels", "firing"), ("StaleInput", "firing")]  # Both have stopped.

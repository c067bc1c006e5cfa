"""Snapshots in which every metric has a value."""

from streamwatch.monitor.status import Progress, SeriesView, Snapshot, Standing
from streamwatch.notify import ReceiverStats
from streamwatch.results import Evaluation
from streamwatch.times import to_datetime
from tests.notify.messages import NOW

RECEIVERS = [ReceiverStats("ops", "webhook", sent=5, failed=2, dropped=0)]
ESTIMATES = {
    "ue": (0.102, 0.099, 0.105),
    "floor": (-0.062, -0.065, -0.059),
    "mean": (0.02, 0.019, 0.021),
    "auuc": (0.03, 0.02, 0.04),
    "qini": (0.004, 0.001, 0.007),
    "ate": (0.05, 0.04, 0.06),
    "disagreement": (0.1, 0.09, 0.11),
}


def view(experiment="ranker", firing=(), **changes):
    references = {name: {"value": 0.11, "margin": 0.004} for name in ESTIMATES}
    fields = {
        **{name: dict(zip(("value", "low", "high"), ends, strict=True)) for name, ends in ESTIMATES.items()},
        "n": 6000,
        "mean_a": 0.5,
        "mean_b": 0.52,
        "treated": 3000,
        "control": 3000,
        "labelled_share": 0.9,
        "label_delay_seconds": 3600,
        "match_rate": 0.99,
        "rejected": {"not_finite": 1},
        "gate": {"verdict": "pass", "reason": "B is better."},
        "baseline": {"state": "learning", "intervals": 20, "progress": 1, "references": references},
    }
    evaluation = Evaluation(
        experiment=experiment, metric="ndcg", version="v7", time=to_datetime(NOW), **fields | changes
    )
    standing = Standing(evaluation=evaluation, evaluated_at=NOW, baseline=evaluation.baseline, firing=firing)
    return SeriesView(evaluation.key, standing, delay=0)


def snapshot(*views):
    progress = Progress(
        accepted=9000, rejected={"tombstone": 2}, seconds={"read": 1.5}, lag={("events", 3): 17}, saved_at=NOW
    )
    return Snapshot(
        series=views,
        progress=progress,
        unready=None,
        complete_at=NOW,
        watermark=NOW,
        undelivered={"ops": 4},
    )

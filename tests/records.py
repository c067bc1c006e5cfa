"""Small records for tests, and the tables that they make."""

import json

import numpy as np

from streamwatch.events import wanted
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.table import RecordTable
from streamwatch.times import MINUTE

TEN = 1_767_261_600_000  # 2026-01-01 10:00 UTC
EVERY = 5 * MINUTE


def pair(**fields):
    return {"experiment": "x", "timestamp": TEN, "score_a": 0.25, "score_b": 0.5} | fields


def encoded(records):
    return [json.dumps(one).encode() if isinstance(one, dict) else one for one in records]


def table(records, settings, origin="events"):
    values = encoded(records)
    frame = JsonRecords(wanted(settings, origin), settings.limits.record_bytes).frame(values)
    return RecordTable(origin, frame, lambda row: values[row] or b"")


def traffic(lifts, each=200, start=TEN, every=EVERY, **fields):
    """An interval of pairs with ids for each mean difference in `lifts`."""
    random = np.random.default_rng(start)
    times = (start + np.arange(len(lifts) * each) * every // each).tolist()
    scores = random.normal(np.repeat(lifts, each), 0.05).tolist()
    return [
        pair(id=f"r{time}", timestamp=time, score_a=0, score_b=score, **fields)
        for time, score in zip(times, scores, strict=True)
    ]


def separate(count, seed=1):
    """Joined events of two experiments, and the same as halves, exposures and outcomes, over 12 intervals."""
    random = np.random.default_rng(seed)
    joined, apart = [], []
    for number in range(count):
        at = TEN + number * 12 * EVERY // count
        common, (a, b, score) = {"id": f"r{number}", "timestamp": at}, random.random(3).tolist()
        exposure = common | {"experiment": "delayed", "uplift_score": score, "treatment": number % 2}
        outcome = int(random.random() < 0.1 + 0.5 * score * (number % 2))
        joined += [pair(experiment="split", score_a=a, score_b=b, **common), exposure | {"outcome": outcome}]
        half = common | {"experiment": "split"}
        apart += [half | {"arm": "a", "score": a}, half | {"arm": "b", "score": b, "timestamp": at + 900}]
        apart += [exposure, *[common | {"timestamp": at + 7 * MINUTE, "outcome": 1}] * outcome]
    return joined, apart

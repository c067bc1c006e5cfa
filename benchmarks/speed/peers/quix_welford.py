"""Welford's moments in Quix Streams' state, keyed by experiment, without a changelog topic."""

import sys
import tempfile
import time
import uuid

from quixstreams import Application
from reading import TUNING, tune_collector

address, topic, count = sys.argv[1:]
times = []


def welford(event, state):
    if not times:
        times.append(time.perf_counter())
    n, mean, squares = state.get("moments", (0, 0.0, 0.0))
    d = event["score_b"] - event["score_a"]
    step = d - mean
    mean += step / (n + 1)
    state.set("moments", (n + 1, mean, squares + step * (d - mean)))


with tempfile.TemporaryDirectory() as folder:
    app = Application(
        address,
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        consumer_extra_config=TUNING,
        state_dir=folder,
        use_changelog_topics=False,
        loglevel="ERROR",
    )
    app.dataframe(app.topic(topic)).update(welford, stateful=True)
    tune_collector()
    app.run(count=int(count), collect=False)
    print(int(count) / (time.perf_counter() - times[0]))

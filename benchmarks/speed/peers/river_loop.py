"""Variance, a quantile, ADWIN and a reservoir per experiment. It saves nothing and keeps duplicates."""

import random
import sys
from collections import defaultdict

import orjson
from reading import timed_loop
from river import drift, stats

RESERVOIR = 2048


class Experiment:
    def __init__(self):
        self.variance, self.envelope, self.drift = stats.Var(), stats.Quantile(0.95), drift.ADWIN()
        self.sample, self.n = [], 0


experiments = defaultdict(Experiment)


def handle(values):
    for event in map(orjson.loads, values):
        one, d = experiments[event["experiment"]], event["score_b"] - event["score_a"]
        one.variance.update(d)
        one.envelope.update(d)
        one.drift.update(d)
        one.n += 1
        if one.n <= RESERVOIR:
            one.sample.append(event)
        elif (slot := int(random.random() * one.n)) < RESERVOIR:
            one.sample[slot] = event


timed_loop(*sys.argv[1:4], handle, tuned="untuned" not in sys.argv[4:])

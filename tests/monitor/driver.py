"""Feeds one monitor with simulated intervals, as the engine does."""

from collections import deque
from functools import cache

import numpy as np
from msgspec import structs

from streamwatch.monitor import Monitor
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.summary import Summary, merge
from streamwatch.summary.counts import Counts
from streamwatch.times import DAY, HOUR, MINUTE, to_millis
from tests.summaries import of_pairs, of_uplift

KEY = SeriesKey("ranker", "ndcg", "v7")
EVERY = 5 * MINUTE
FORTNIGHT = 14 * DAY


class Driver:
    def __init__(self, key=KEY, *, seed=0, settings=None, restarts=False, **rules):
        """With `restarts`, the monitor is saved and loaded after every interval."""
        self.key, self.rng, self.restarts = key, np.random.default_rng(seed), restarts
        self.settings = settings or Settings.model_validate({"defaults": rules})
        self.monitor = Monitor(key, self.settings)
        self.window = deque(maxlen=self.settings.window // self.settings.evaluate_every)
        self.end, self.evaluations, self.messages = 0, [], []

    def feed(self, *intervals, problems=()):
        """Returns what changed, as 'MeanDecay firing' or 'retrain'."""
        before = len(self.messages)
        for interval in intervals:
            self.end += self.settings.evaluate_every
            self.window.append(interval)
            evaluation, messages = self.monitor.step(self.end, interval, merge(self.window), problems)
            self.evaluations.append(evaluation)
            self.messages += messages
            if self.restarts:
                self.monitor = Monitor(self.key, self.settings, self.monitor.encode())
        return changes(self.messages[before:])

    def run(self, count, draw=None, *, problems=(), **options):
        return self.feed(*((draw or pairs)(self.rng, **options) for _ in range(count)), problems=problems)

    def reload(self, **rules):
        self.settings = Settings.model_validate({"defaults": rules})
        self.monitor = Monitor(self.key, self.settings, self.monitor.encode())

    def successor(self, version, **options):
        later = Driver(self.key._replace(version=version), seed=self.end, settings=self.settings, **options)
        later.end = self.end
        later.monitor.inherit(self.monitor)
        self.monitor.presence.supersede(self.end, 500)
        return later

    @property
    def last(self):
        return self.evaluations[-1]

    @property
    def gate(self):
        return self.last.gate

    @property
    def firing(self):
        return {alert.alert for alert in self.monitor.firing}

    @property
    def triggers(self):
        return [message for message in self.messages if message.type == "retrain"]

    def alert(self, name, state="firing"):
        """The only such message."""
        [found] = (m for m in self.messages if m.type == "alert" and (m.alert, m.state) == (name, state))
        return found


@cache
def _steady_fortnight(draw, **options):
    """Two intervals an hour are enough, and six times as quick."""
    series = Driver(seed=99)
    for end in range(HOUR // 2, FORTNIGHT + 1, HOUR // 2):
        series.monitor.watch(end, draw(series.rng, **options), None)
    return series.monitor.encode()


def seasoned(draw=None, traffic=None, **options):
    """A series that has been steady for 14 days, and so has earned its margins."""
    series = Driver(**options)
    series.monitor = Monitor(series.key, series.settings, _steady_fortnight(draw or pairs, **traffic or {}))
    series.end = FORTNIGHT
    return series


def changes(messages):
    return [f"{each.alert} {each.state}" if each.type == "alert" else each.type for each in messages]


def number_of(time):
    """Of the interval that ends at this time, from 1; in a seasoned series, from 1 after its 14 days."""
    return to_millis(time) % FORTNIGHT // EVERY


def pairs(rng, lift=0.02, sd=0.05, n=500, a=0.5):
    scores = rng.normal(a, 0.02, n)
    return of_pairs(scores, scores + rng.normal(lift, sd, n))


def constant(d, n=100):
    return of_pairs(np.zeros(n), np.full(n, d))


def uplift(rng, n=4000, gain=0.4, effect=0.0, treated=0.5, propensity=None):
    """Treatment adds `effect` for all, and from -gain / 2 to gain / 2 by score. So Qini is gain / 12."""
    score, arm = rng.random(n), rng.random(n) < treated
    outcome = rng.random(n) < 0.4 + arm * (effect + gain * (score - 0.5))
    return of_uplift(score, arm, outcome, None if propensity is None else np.full(n, propensity))


def counts(rng, impressions=50, lift=0.02, n=300):
    shown = np.full(n, impressions)
    rows = np.array([rng.binomial(shown, 0.1), shown, rng.binomial(shown, 0.1 + lift), shown], float)
    return Summary(n, counts=Counts.of(rows, rng.integers(0, 2**64, n, np.uint64)))


def tallied(rng, n=500, lift=0.02, **tallies):
    return structs.replace(pairs(rng, lift, n=n), tallies=tallies)

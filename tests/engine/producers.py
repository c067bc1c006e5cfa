"""Simulated producers that write to a `Rig` minute by minute, each with its own delay and clock."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamwatch.times import MINUTE, SECOND
from tests.records import TEN, pair

GOOD, BAD = 0.05, -0.1  # Mean differences; one has a standard deviation of 0.05.


def turning(at, lift=BAD):
    """A lift that is good for the events that are delivered in the first `at` minutes."""
    return lambda minute: GOOD if minute < at else lift


@dataclass
class Producer:
    experiment: str = "x"
    lift: Callable[[int], float | None] = lambda minute: GOOD  # None for silence
    delay: int = 0  # Minutes from its events' times to their delivery; negative for a fast clock
    partition: int = 0
    each: int = 40  # Events a minute
    sent: int = 0

    def records(self, minute, random):
        if (lift := self.lift(minute)) is None:
            return []
        self.sent += self.each
        times = TEN + (minute - self.delay) * MINUTE + np.arange(self.each) * MINUTE // self.each
        scores = random.normal(lift, 0.05, self.each)
        return [
            pair(experiment=self.experiment, timestamp=time, score_a=0, score_b=score)
            for time, score in zip(times.tolist(), scores.tolist(), strict=True)
        ]


def flow(one, producers, until, *, is_read=True):
    """Go on to the minute `until`. Without `is_read` the daemon is away, and the records pile up."""
    random = np.random.default_rng(one.now)
    for minute in range((one.now - TEN) // MINUTE, until):
        if is_read:  # A running daemon looks every few seconds, and so knows when the records were written.
            one.now = TEN + (minute + 1) * MINUTE - 2 * SECOND
            one.worker.save()
        for producer in producers:
            one.log[producer.partition] += producer.records(minute, random)
        one.now = TEN + (minute + 1) * MINUTE
        if is_read:
            one.step()

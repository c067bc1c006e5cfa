"""The simulated traffic, with its planted falls, and the producer's own count of it."""

import json
import math
import random
import threading
import time
from collections import Counter, defaultdict

from confluent_kafka import Producer

from streamwatch.series import SeriesKey
from streamwatch.times import DAY, MINUTE, wall_clock

PARTITIONS, EVERY, WINDOW = 6, 5 * MINUTE, 12
CYCLE, FALL = 84, 48  # Intervals. Each cycle has a fall from its interval `FALL` to its end.
FALLEN_DEVICE, CLOCK = "tv", "clock"
CONFIG = {
    "grace": "10m",  # Longer than any outage here, which would else make the delayed records late
    "segments": ["device"],
    "reservoir": 50,  # Each failover copies the store.
    "retention": {"windows": 10_000},
    "defaults": {"attribution": "10m", "retrain": {"cooldown": "30m"}},
}
NEWER_RULES = {
    "loss": "brier",
    "retrain": {"cooldown": "30m", "after": "1h"},
}  # The last release has neither.

PAIRS, SPLIT, DELAYED, SEGMENT, LATE = map(SeriesKey, ("pairs", "split", "delayed", "segment", "late"))
LABELS, LATE_LABELS = SeriesKey("labels", "brier"), SeriesKey("late-labels", "brier")
FALLING = PAIRS, SPLIT, SEGMENT, LATE, LABELS, LATE_LABELS
NEWER = SEGMENT, LATE, LABELS, LATE_LABELS  # These begin only after an upgrade.
STRAGGLING = LATE, LATE_LABELS  # Which window judges a late event depends on when it is read.

_REQUESTS, _SECONDS, _STEPS = 100, 1.0, 10  # Of an interval, which is sent in so many steps
_DEVICES = "phone", "phone", "desktop", "tablet", FALLEN_DEVICE
_LABEL_DELAY, _LATE_BY = 6, (6, 60)  # Intervals
_OVERDUE, _PATIENCE = 10, 120  # Seconds for which a fall has been held
_REPEATED, _STRAGGLERS, _UNLABELLED = 0.02, 0.03, 0.05


class Traffic(threading.Thread):
    """This sends an interval of event time each second. Its events depend only on the seed.

    `counted` has the events by series, interval and device, without the repeats. The experiments in `NEWER`
    begin with the interval `newer_from`. Near the end of each fall, event time stands still until `may_recover(cycle)`,
    or for two minutes: a daemon sends no trigger for a fall that was over before it had caught up.
    """

    def __init__(self, kafka, seed, newer_from, may_recover):
        super().__init__(daemon=True)
        self.topic, self.start_time = kafka.topic(PARTITIONS), (wall_clock() // DAY - 60) * DAY
        self.newer_from, self.number, self.last = newer_from, 0, None
        self._may_recover, self._held_since = may_recover, math.inf
        self.counted, self.delivered, self.failed = Counter(), 0, []
        self.is_complete, self._finishing, self._stopping = (threading.Event() for _ in range(3))
        self._random, self._coming = random.Random(seed), defaultdict(list)
        options = {"enable.idempotence": True, "message.timeout.ms": 0, "compression.type": "lz4"}
        options |= {"bootstrap.servers": kafka.address, "reconnect.backoff.max.ms": 200, "log_level": 0}
        self._producer = Producer(options | {"queue.buffering.max.messages": 0}, on_delivery=self._note)

    def interval_of(self, time):
        return (time - self.start_time) // EVERY

    def falls(self, cycle):
        """List the series that fall in a cycle."""
        return [key for key in FALLING if key not in NEWER or cycle * CYCLE >= self.newer_from]

    def is_overdue(self):
        return time.monotonic() > self._held_since + _OVERDUE

    def finish(self):
        """Hurry on to the end of the cycle, in which every fall is open, and wait until all events are in Kafka."""
        self._finishing.set()
        assert self.is_complete.wait(300) and not self.failed, self.failed[:1]

    def stop(self):
        self._stopping.set()

    def run(self):
        while not self._stopping.is_set():
            if self.last is None:
                if self.number % CYCLE == CYCLE - 1:
                    self._hold()
                self._plan()
                if self._finishing.is_set() and self.number % CYCLE == CYCLE - 1:
                    self._end()
            else:  # Time has to pass for the intervals that are still open.
                self._coming[self.number] += self._ticks()
            # The first baselines are learnt from a backlog.
            is_hurried = self._finishing.is_set() or self.number < FALL - WINDOW
            self._send(self._coming.pop(self.number), is_paced=self.is_complete.is_set() or not is_hurried)
            if self.last is not None and not self._coming and not self.is_complete.is_set():
                self._producer.flush()
                self.is_complete.set()
            self.number += 1

    def _ticks(self):
        """Make a record for each partition, of an experiment that nothing checks."""
        tick = {"experiment": CLOCK, "timestamp": self._time(0), "score_a": 0, "score_b": 0}
        return [(tick, partition) for partition in range(PARTITIONS)]

    def _hold(self):
        self._held_since = time.monotonic()
        while not self._may_recover(self.number // CYCLE) and time.monotonic() < self._held_since + _PATIENCE:
            if self._finishing.is_set() or self._stopping.is_set():
                break
            self._send(self._ticks() * _STEPS, is_paced=True)
        self._held_since = math.inf

    def _end(self):
        """Make this interval the last. Stragglers come at once, since the daemon judges them with the next."""
        self.last, waiting = self.number, [one for some in self._coming.values() for one in some]
        self._coming.clear()
        for one in sorted(waiting, key=lambda one: one[0]["timestamp"]):
            self._coming[max(self.number, self.interval_of(one[0]["timestamp"]))].append(one)

    def _send(self, records, *, is_paced):
        size = -(-len(records) // _STEPS)
        for step in range(_STEPS):
            for event, partition in records[step * size : (step + 1) * size]:
                self._producer.produce(self.topic, json.dumps(event), partition=partition)
            self._producer.poll(0)
            time.sleep(is_paced * _SECONDS / _STEPS)

    def _note(self, error, _):
        self.delivered += not error
        self.failed += [error] if error else []

    def _time(self, request):
        return self.start_time + self.number * EVERY + request * EVERY // _REQUESTS

    def _add(self, event, after=0, *, may_straggle=False):
        draw = self._random
        after += draw.randint(*_LATE_BY) if may_straggle and draw.random() < _STRAGGLERS else 0
        partition = draw.randrange(PARTITIONS)
        self._coming[self.number + after].append((event, partition))
        if "id" in event and draw.random() < _REPEATED:
            # The last release finds only the repeats that one replica reads.
            again = draw.randrange(PARTITIONS) if self.number >= self.newer_from else partition
            self._coming[self.number + after].append((event, again))

    def _plan(self):
        has_fallen = self.number % CYCLE >= FALL
        for request in range(_REQUESTS):
            device = self._random.choice(_DEVICES)
            event = {"id": f"{self.number}-{request}", "timestamp": self._time(request), "device": device}
            # Half of the pairs have no id, so that de-duplication cannot hide a second reading.
            pair = event if request % 2 else {name: event[name] for name in ("timestamp", "device")}
            made = [
                self._pair(PAIRS, pair, has_fallen),
                self._halves(event, has_fallen),
                self._exposure(event),
            ]
            if self.number >= self.newer_from:
                made += [self._pair(SEGMENT, pair, has_fallen and device == FALLEN_DEVICE)]
                made += [self._pair(LATE, pair, has_fallen)]
                for key in LABELS, LATE_LABELS:
                    made += self._predictions(key, event, has_fallen)
            self.counted.update((key, self.number, device) for key in made)

    def _lift(self, has_fallen):
        return self._random.gauss(-0.2 if has_fallen else 0.02, 0.05)

    def _pair(self, key, event, has_fallen):
        scores = {"experiment": key.experiment, "score_a": 0, "score_b": self._lift(has_fallen)}
        self._add(event | scores, may_straggle=key in STRAGGLING)
        return key

    def _halves(self, event, has_fallen):
        score = self._random.gauss(0, 0.05)
        for arm, lift in ("a", 0), ("b", self._lift(has_fallen)):
            self._add(event | {"experiment": SPLIT.experiment, "arm": arm, "score": score + lift})
        return SPLIT

    def _exposure(self, event):
        score, treated = self._random.random(), self._random.randrange(2)
        self._add(event | {"experiment": DELAYED.experiment, "uplift_score": score, "treatment": treated})
        if self._random.random() < 0.1 + 0.5 * score * treated:
            self._add({"id": event["id"], "timestamp": event["timestamp"] + MINUTE, "outcome": 1})
        return DELAYED

    def _predictions(self, key, event, has_fallen):
        draw, event = self._random, event | {"id": f"{key.experiment}-{event['id']}"}
        label, a = draw.randrange(2), draw.uniform(0.3, 0.7)
        b = a + (2 * label - 1) * self._lift(has_fallen)
        self._add(
            event | {"experiment": key.experiment, "prediction_a": a, "prediction_b": min(max(b, 0), 1)}
        )
        if draw.random() < _UNLABELLED:
            return [key.disagreement]
        known = {"id": event["id"], "timestamp": event["timestamp"] + _LABEL_DELAY * EVERY, "label": label}
        self._add(known, _LABEL_DELAY, may_straggle=key in STRAGGLING)
        return [key.disagreement, key]

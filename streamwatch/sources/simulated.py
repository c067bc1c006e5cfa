"""Simulates the traffic of a few kinds of experiment, of which the first can be made to decay."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import polars as pl

from streamwatch.sources.stream import Extent, Partition, ReassignedError
from streamwatch.sources.table import RecordTable
from streamwatch.times import SECOND, Millis, wall_clock

SEGMENT = "device"

_FRAME_ROWS = 100_000


@dataclass(frozen=True)
class _Experiment:
    name: str
    metric: str
    version: str
    lift: float  # Mean of d, or the most that treatment adds to a conversion rate
    noise: float | None  # Standard deviation of d; None for an uplift experiment


_KINDS = (
    _Experiment("search-ranker", "ndcg", "v7", 0.03, 0.05),
    _Experiment("recommender", "recall", "v12", 0.02, 0.06),
    _Experiment("coupon-targeting", "purchase", "v3", 0.5, None),
    _Experiment("translation", "quality", "v2", 0.01, 0.03),
)


@dataclass(frozen=True)
class Traffic:
    """Traffic is seeded, so the same arguments give the same events."""

    experiments: int = len(_KINDS)
    rate: float = 2.0  # Events per second and experiment
    seed: int = 0
    decay_from: Millis | None = None  # When the first experiment loses most of its lift
    decay_until: Millis | None = None

    def frames(self, since: Millis, until: Millis, *, live: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the events of a period in bounded frames; with `live`, then each second's as it passes."""
        step = max(1, round(_FRAME_ROWS * SECOND / (self.rate * self.experiments)))
        for start in range(since, max(until, since + 1), step):
            yield self.events(start, min(start + step, until))
        while live:
            time.sleep(1)
            since, until = until, max(until, min(until + step, wall_clock()))
            yield self.events(since, until)

    def events(self, since: Millis, until: Millis) -> pl.DataFrame:
        """Return the events of a period in order of time, with the default field names."""
        first, end = (int(np.ceil(at * self.rate / SECOND)) for at in (since, until))
        numbers = np.arange(first, end)
        times = np.maximum((numbers * SECOND / self.rate).astype(np.int64), since)
        frames = [
            self._of(kind, index, numbers, times, np.random.default_rng([self.seed, index, first]))
            for index, kind in enumerate(islice(cycle(_KINDS), self.experiments))
        ]
        return pl.concat(frames, how="diagonal").sort("timestamp", maintain_order=True)

    def _of(
        self,
        kind: _Experiment,
        index: int,
        numbers: np.ndarray,
        times: np.ndarray,
        random: np.random.Generator,
    ) -> pl.DataFrame:
        n = len(times)
        if kind.noise is None:
            persuadable, treated = random.random(n), random.random(n) < 0.5
            converts = random.random(n) < 0.1 + treated * kind.lift * persuadable**2
            predicted = kind.lift * persuadable**2 + random.normal(0, 0.05, n)
            values = {"uplift_score": predicted.round(5), "treatment": treated * 1, "outcome": converts * 1}
        else:
            decayed = np.zeros(n, bool)
            if index == 0 and self.decay_from is not None:
                decayed = (times >= self.decay_from) & (times < (self.decay_until or np.inf))
            a = 0.1 + 0.7 * random.beta(5, 3, n)
            b = a + random.normal(kind.lift * np.where(decayed, 0.15, 1), kind.noise)
            values = {"score_a": a.round(5), "score_b": b.clip(0, 1).round(5)}
        suffix = f"-{index // len(_KINDS) + 1}" if index >= len(_KINDS) else ""
        devices = pl.Series(["phone", "desktop", "tablet"]).gather(random.choice(3, n, p=[0.6, 0.3, 0.1]))
        return pl.DataFrame({"id": numbers, "timestamp": times, SEGMENT: devices, **values}).select(
            pl.lit(kind.name + suffix).alias("experiment"),
            pl.lit(kind.metric).alias("metric"),
            pl.lit(kind.version).alias("version"),
            pl.format(f"{self.seed}-{{}}", "id").alias("id"),
            pl.exclude("id"),
        )


class SimulatedStream:
    """This `Stream` has one partition and a clock of its own, which each poll moves on by a step."""

    _PARTITION = ("simulated", 0)

    def __init__(self, traffic: Traffic, start: Millis, step: Millis) -> None:
        self._traffic, self._step = traffic, step
        self._now = start
        self._written = 0
        self._sought = False

    def now(self) -> Millis:
        return self._now

    @property
    def assignment(self) -> Collection[Partition]:
        return [self._PARTITION]

    @property
    def positions(self) -> Mapping[Partition, int]:
        return {self._PARTITION: self._written}

    def survey(self) -> dict[Partition, Extent]:
        return {self._PARTITION: Extent("", 0, self._written)}

    def starts(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        return dict.fromkeys(extents, 0)

    def seek(self, positions: Mapping[Partition, int]) -> None:
        self._sought = True

    def poll(self, timeout: float) -> list[RecordTable]:
        if not self._sought:
            raise ReassignedError
        frame = self._traffic.events(self._now, self._now + self._step)
        self._now += self._step
        self._written += frame.height
        return [RecordTable(self._PARTITION[0], frame, lambda row: frame[row].write_ndjson().encode())]

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Do nothing, since a simulation has no consumer group."""

    def close(self) -> None:
        """Do nothing, since a simulation holds no connections."""

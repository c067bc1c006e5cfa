"""Holds the times that `plan` gives against replays, which have the fall planted in their rows.

    python -m benchmarks.plan [CASE ...]      # simulated cases, the series of `alerts_data`, or Parquet files

A simulated case is planned from one sample and replayed on fresh rows. A real one is planned from six weeks, and
replayed with falls at other moments of them. A file needs `timestamp`, `prediction_a`, `prediction_b` and `label`.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

import streamwatch
from benchmarks.alerts_data import TASKS, scored
from streamwatch.engine.subjects import of_store
from streamwatch.planning.model import Question
from streamwatch.planning.planner import plan_all
from streamwatch.times import DAY, HOUR, SECOND, parse_duration, to_millis
from tests.engine.conftest import Rig
from tests.records import TEN

START = TEN
WEEKS = 6
FACTOR = 1.5
TIME = pl.col("timestamp")


def shifted(rows, hit, fall, rng):
    return rows.with_columns(pl.col("score_b") - fall * pl.Series(hit))


@dataclass
class Case:
    rows: Callable  # From a generator and a number of days to events
    planned_from: Callable  # From a generator to the plan's input
    every: str = "1h"
    plant: Callable = shifted
    keywords: dict = field(default_factory=dict)
    rate: str | None = None
    lift: float | None = None  # The true one, at which the gate is planned; else that in the data
    real: pl.DataFrame | None = None
    is_running: bool = False  # It is planned from a daemon's store.


def simulated(columns, per_day, *, days=None, **more):
    """Without `days`, the plan gets 20,000 events that have no timestamps, and the rate."""

    def rows(rng, days):
        start = START + rng.integers(8) * 3 * HOUR
        times = np.sort(rng.integers(start, start + days * DAY, rng.poisson(per_day * days)))
        return pl.DataFrame({"timestamp": times, **columns(rng, times)})

    if days:
        return Case(rows, lambda rng: rows(rng, days), **more)
    return Case(
        rows, lambda rng: rows(rng, 20_000 / per_day).drop("timestamp"), rate=f"{per_day}/day", **more
    )


def real(frame, every):
    """Take the six weeks from the middle of a series on."""
    start = frame["timestamp"][len(frame) // 2] // DAY * DAY
    frame = frame.filter(start <= TIME)
    return Case(None, lambda _: frame.filter(start + WEEKS * 7 * DAY > TIME), every, real=frame)


def repeated(case, sample):
    """Replay the very week that was planned from, again and again, as a real series is replayed on its own weeks."""
    week = case.planned_from(np.random.default_rng(sample))
    return replace(case, real=pl.concat(week.with_columns(TIME + n * 7 * DAY) for n in range(3 * WEEKS)))


def normal(rng, times, lift=0.005):
    a = rng.normal(0.6, 0.1, len(times))
    return {"score_a": a, "score_b": a + rng.normal(lift, 0.05, len(times))}


def heavy(rng, times):
    a = rng.normal(0.6, 0.1, len(times))
    return {"score_a": a, "score_b": a + 0.004 + 0.03 * rng.standard_t(3, len(times))}


def cycle(rng, times):
    return normal(rng, times, 0.005 + 0.005 * np.sin(2 * np.pi * times / DAY))


def sessions(rng, times):
    unit = np.arange(len(times)) // 5
    return normal(rng, times, 0.005 + rng.normal(0, 0.04, unit[-1] + 1)[unit]) | {"unit": unit}


def classifiers(rng, times):
    """A is right on 85% of the requests and B on 87%, mostly on the same ones."""
    label, hard = rng.integers(2, size=len(times)), rng.random(len(times))
    a, b = (
        np.where((hard + rng.normal(0, 0.05, len(times))) < right, label, 1 - label) for right in (0.85, 0.87)
    )
    return {"label": label, "prediction_a": a, "prediction_b": b}


def mistaken(rows, hit, fall, rng):
    wrong = pl.Series(hit & (rng.random(len(rows)) < fall / 0.87))
    return rows.with_columns(prediction_b=pl.when(wrong).then(1 - pl.col("label")).otherwise("prediction_b"))


def conversions(rng, times):
    treatment = rng.integers(2, size=len(times))
    return {"treatment": treatment, "outcome": (rng.random(len(times)) < 0.10 + 0.02 * treatment) * 1}


def unconverted(rows, hit, fall, rng):
    lost = pl.Series(hit & (rng.random(len(rows)) < fall / 0.12)) & (rows["treatment"] == 1)
    return rows.with_columns(outcome=pl.when(lost).then(0).otherwise("outcome"))


def uplift(rng, times):
    """The treatment raises a rate of 10% by up to 12 points, in step with the score."""
    score, treatment = rng.random(len(times)), rng.integers(2, size=len(times))
    outcome = (rng.random(len(times)) < 0.1 + 0.12 * score * treatment) * 1
    return {"uplift_score": score, "treatment": treatment, "outcome": outcome}


def scrambled(rows, hit, fall, rng):
    is_random = hit & (rng.random(len(rows)) < fall / (0.12 / 12))  # That is Qini.
    return rows.with_columns(uplift_score=np.where(is_random, rng.random(len(rows)), rows["uplift_score"]))


SIMULATED = {
    "normal": simulated(normal, 3000, lift=0.005),
    "normal, 5 minutes": simulated(normal, 3000, lift=0.005, every="5m"),
    "heavy tails": simulated(heavy, 3000, lift=0.004),
    "daily cycle": simulated(cycle, 3000, lift=0.005, days=7),
    "daily cycle, 4 weeks": simulated(cycle, 3000, lift=0.005, days=28),
    "running": simulated(normal, 3000, lift=0.005, days=15, is_running=True),
    "sessions": simulated(sessions, 3000, lift=0.005),
    "accuracy": simulated(classifiers, 3000, lift=0.02, plant=mistaken, keywords={"loss": "accuracy"}),
    "conversions": simulated(conversions, 6000, lift=0.02, plant=unconverted),
    "uplift": simulated(uplift, 10_000, plant=scrambled, days=10),
}
REAL = ["arrivals", "calls", "electricity"]
AT_5_MINUTES = {"calls, 5 minutes": "calls"}
REPEATED = {"daily cycle, that week": "daily cycle"}


def of_predictions(path):
    """Score a 0/1 label by its log-likelihood, and any other by minus the absolute error."""
    frame, label = pl.read_parquet(path).sort("timestamp"), pl.col("label")
    scores = {}
    for arm in "ab":
        guess = pl.col(f"prediction_{arm}").cast(pl.Float64)
        likelihood = pl.when(label == 1).then(guess).otherwise(1 - guess).log()
        scores[f"score_{arm}"] = likelihood if frame["label"].dtype.is_integer() else -(guess - label).abs()
    return frame.select(TIME.dt.epoch("ms"), **scores)


def case_of(name, every, sample=0):
    if name in SIMULATED:
        return SIMULATED[name]
    if name in REPEATED:
        return repeated(SIMULATED[REPEATED[name]], sample)
    if name in AT_5_MINUTES:
        return case_of(AT_5_MINUTES[name], "5m")
    if name in TASKS:
        data = scored(TASKS[name]())
        return real(pl.DataFrame({"timestamp": data.times, "score_a": data.a, "score_b": data.b}), every)
    return real(of_predictions(name), every)


def launch(case, rng, through, days):
    """Give the events of a launch. In real traffic it begins this far through the weeks that were planned from."""
    if case.real is None:
        return case.rows(rng, days)
    later = case.real.filter(case.real["timestamp"][0] + through * WEEKS * 7 * DAY <= TIME)
    return later.filter(later["timestamp"][0] + days * DAY > TIME)


def replayed(case, rows):
    return streamwatch.replay(rows, evaluate_every=case.every, **case.keywords)


def hours_to_alert(case, phase, fall, through, rng, patience):
    """Replay one fall, for at most `patience` days. NaN if a decay alert was open when it began."""
    every, settled_days = parse_duration(case.every), 7 if case.real is None else 7 * WEEKS - 21
    day = 14 + through * settled_days if phase == "settled" else 1 + rng.random()
    rows = launch(case, rng, through * (phase == "early"), day + patience + 3 * (case.real is not None))
    times = rows["timestamp"].to_numpy()
    onset = times[times.searchsorted((times[0] + day * DAY) // every * every)] // every * every
    rows = case.plant(rows, times >= onset, fall, rng).filter(
        TIME.lt(onset + patience * DAY // every * every)
    )
    changes = [one for one in replayed(case, rows).alerts if one.alert.endswith("Decay")]
    if sum(1 if one.state == "firing" else -1 for one in changes if to_millis(one.time) <= onset):
        return math.nan
    return min(
        ((to_millis(one.time) - onset) / HOUR for one in changes if to_millis(one.time) > onset),
        default=math.inf,
    )


def hours_to_pass(case, through, rng, patience):
    rows, every = launch(case, rng, through, patience), parse_duration(case.every)
    passes = replayed(case, rows).evaluations.filter(verdict="pass")["time"]
    return (to_millis(passes[0]) - rows["timestamp"][0] // every * every) / HOUR if len(passes) else math.inf


class Comparison(NamedTuple):
    what: str
    planned: float  # hours; infinite for a miss
    replayed: float
    horizon: float  # for how long the replays went on
    replays: int

    @property
    def ratio(self):
        """A miss counts as the horizon, which is the least that it took."""
        return min(self.planned, self.horizon) / min(self.replayed, self.horizon)

    @property
    def agrees(self):
        return 1 / FACTOR <= self.ratio <= FACTOR


def compared(what, wait, horizon_seconds, trial, trials, rng):
    """Take the median of some replays. They end at three times the planned wait, which is a failure anyway.

    Each takes a random place in its own part of the weeks. Even steps would keep meeting the same hour of the day.
    """
    horizon, planned = horizon_seconds * SECOND / HOUR, (wait.median_seconds or math.inf) * SECOND / HOUR
    patience = min(max(3 * planned, 6), horizon) / 24
    places = (np.arange(trials) + rng.random(trials)) / trials
    hours = np.array([trial(through, rng.spawn(1)[0], patience) for through in places.tolist()])
    hours = hours[~np.isnan(hours)]
    return Comparison(
        what, planned, np.quantile(hours, 0.5, method="inverted_cdf"), 24 * patience, len(hours)
    )


def run_on(frame, address, **config):
    """Let the daemon's worker read these events into a store."""
    rig, end = Rig(address, 1, config), frame["timestamp"].max() + DAY // 2
    rig.step(frame.with_columns(experiment=pl.lit("x")).to_dicts(), at=end)
    rig.step(at=end + HOUR)
    return rig


def planned(case, sample=0, **asked):
    rate = {"rate": case.rate} if case.rate else {}
    frame = case.planned_from(np.random.default_rng(sample))
    if case.is_running:
        with TemporaryDirectory() as folder:
            rig = run_on(frame, f"sqlite:///{folder}/store.db", evaluate_every=case.every)
            with closing(rig.store) as store:
                return next(plan_all(of_store(store, store.evaluated()), rig.settings, Question(**asked)))
    return streamwatch.plan(frame, evaluate_every=case.every, **case.keywords, **rate, **asked).only


def of_fall(case, plan, fall, phase, trials, rng):
    def trial(through, rng, patience):
        return hours_to_alert(case, phase, fall.size, through, rng, patience)

    what = f"{fall.size / plan.std:.2g} s.d., {phase}"
    return compared(what, getattr(fall, phase), plan.fall_horizon_seconds, trial, trials, rng)


def of_gate(case, plan, trials, rng):
    def trial(through, rng, patience):
        return hours_to_pass(case, through, rng, patience)

    return compared("gate", plan.gate[0], plan.gate_horizon_seconds, trial, trials, rng)


def comparisons(case, plan, trials, rng) -> Iterator[Comparison]:
    """Try the two smallest falls that are caught and the largest that is missed, one early fall, and the gate.

    Replays of short intervals are slow, so they try only the smallest fall that is caught. Those of an early fall
    and of the gate are short and vary more, so there are about twice as many.
    """
    counts = {"settled": trials, "early": 2 * trials + 3}
    for phase in ("settled", "early")[: 2 - case.is_running]:
        caught = sum(getattr(fall, phase).median_seconds is not None for fall in plan.falls)
        more = phase == "settled" and parse_duration(case.every) >= HOUR
        for fall in plan.falls[max(caught - 1 - more, 0) : caught + more]:
            yield of_fall(case, plan, fall, phase, counts[phase], rng)
    if not case.is_running:  # Its gate has passed long ago.
        yield of_gate(case, plan, counts["early"], rng)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=[*SIMULATED, *REPEATED, *REAL, *AT_5_MINUTES])
    parser.add_argument("--every", default="1h", help="evaluate_every of the real series")
    parser.add_argument("--trials", type=int, default=21, help="replays of each fall from week 3")
    parser.add_argument("--sample", type=int, default=0, help="the seed of a simulated plan's input")
    options = parser.parse_args()
    print("| Traffic | Fall | Planned, hours | Replayed, hours | Ratio | Replays |\n|" + " --- |" * 6)
    found, seconds = [], []
    for name in options.cases:
        case, began = case_of(name, options.every, options.sample), time.process_time()
        plan = planned(case, options.sample, lift=case.lift or "100%")
        seconds.append(time.process_time() - began)
        # With the same draws in every case, their luck would look like a bias of the plans.
        rng = np.random.default_rng(list(Path(name).stem.encode()))
        for one in comparisons(case, plan, options.trials, rng):
            hours = (
                f"{each:.3g}" if each < math.inf else f"over {one.horizon:.0f}"
                for each in (one.planned, one.replayed)
            )
            print(
                f"| {' | '.join([Path(name).stem, one.what, *hours])} | {one.ratio:.2f} | {one.replays} |",
                flush=True,
            )
            found.append(one.agrees)
    print(
        f"\n{sum(found)} of {len(found)} are within a factor of {FACTOR}. "
        f"A plan took {min(seconds):.1f} to {max(seconds):.1f} s of processor time."
    )


if __name__ == "__main__":
    main()

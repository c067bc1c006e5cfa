"""Simulated traffic for the alert benchmark.

Unless a scenario says otherwise, d is normal with mean 0.02 and s.d. 0.05, an interval holds 500 pairs, and
a change starts at interval 60.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

MEAN, SD, PAIRS = 0.02, 0.05, 500
DAY = 288
CHANGE = 60


class Pairs(NamedTuple):
    d: np.ndarray  # B's score less A's
    unit: np.ndarray | None = None


class Exposures(NamedTuple):
    score: np.ndarray  # uniform from 0 to 1
    treatment: np.ndarray
    outcome: np.ndarray
    propensity: None = None
    unit: np.ndarray | None = None


Traffic = Callable[[np.random.Generator], Iterator[Pairs | Exposures]]


class Scenario(NamedTuple):
    title: str
    traffic: Traffic
    target: float | None = None  # the most that is acceptable: a share of days, or a median delay
    days: int = 1
    size: int = PAIRS  # events per interval, roughly
    back: int | None = None  # the interval from which a fall is over
    rules: dict | None = None  # settings other than the defaults


def each(draw: Callable[[np.random.Generator, int], Pairs | Exposures]) -> Traffic:
    return lambda rng: (draw(rng, t) for t in itertools.count())


def normal(shift: Callable[[int], float] = lambda t: 0.0, n: int = PAIRS, mean: float = MEAN) -> Traffic:
    """`shift` gives each interval's change of the mean, in standard deviations."""
    return each(lambda rng, t: Pairs(rng.normal(mean + SD * shift(t), SD, n)))


def step(size: float, until: float = math.inf, then: float = 0.0) -> Callable[[int], float]:
    return lambda t: 0.0 if t < CHANGE else size if t < until else then


def daily(rng):
    phase = rng.uniform(0, 2 * math.pi)
    return (math.sin(phase + 2 * math.pi * t / DAY) for t in itertools.count())


def wobbling(rng):
    for swing in daily(rng):
        yield Pairs(rng.normal(MEAN + rng.normal(0, 0.004), SD, round(PAIRS * (1 + 0.6 * swing))))


def cycling(size: float, n: int = PAIRS, mean: float = MEAN) -> Traffic:
    return lambda rng: (Pairs(rng.normal(mean + size * SD * swing, SD, n)) for swing in daily(rng))


def heavy_tails(rng, t):
    return Pairs(MEAN + SD / math.sqrt(3) * rng.standard_t(3, PAIRS))


def zero_one(rng, wins, losses, n=PAIRS):
    chance = rng.random(n)
    return Pairs(1.0 * (chance < wins) - (chance > 1 - losses))


def ratings(rng, lift=0.15):
    quality = rng.normal(3.4, 0.8, PAIRS)
    a, b = (np.clip(np.round(quality + rng.normal(mean, 0.6, PAIRS)), 1, 5) for mean in (0.0, lift))
    return Pairs(b - a)


def of_units(rng, ids, effects):
    """20 events of each unit. The units account for half of the variance."""
    noise = rng.normal(size=20 * len(ids))
    return Pairs(MEAN + SD * (effects.repeat(20) + noise) / math.sqrt(2), ids.repeat(20))


def clustered(rng, t):
    return of_units(rng, rng.integers(2**62, size=25), rng.normal(size=25))


def exposures(rng, n, base, gain, ranked=True, treated=0.5):
    """Treatment adds between 0 and `gain` to the chance of converting, so Qini is gain / 12."""
    response, treatment = rng.random(n), rng.random(n) < treated
    outcome = rng.random(n) < base + gain * response * treatment
    return Exposures(response if ranked else rng.random(n), treatment, outcome)


def halved_top(rng, t):
    z = rng.normal(size=PAIRS)
    if t >= CHANGE:
        z -= (np.maximum(z - 1, 0) - 0.0833155) / 2  # the constant is the mean of the part beyond 1
    return Pairs(MEAN + SD * z)


QUIET = {
    "steady": Scenario("steady", normal(), 0.03),
    "wobble": Scenario("interval means wobble (s.d. 0.004), volume swings 60%", wobbling, 0.03),
    "heavy": Scenario("heavy tails (t, 3 d.f.)", each(heavy_tails), 0.03),
    "improves": Scenario("B improves by 0.02", normal(step(0.02 / SD)), 0.03),
    "binary": Scenario(
        "0/1 scores, 10% wins, 5% losses", each(lambda rng, t: zero_one(rng, 0.1, 0.05)), 0.03
    ),
    "ratings": Scenario("1-5 ratings", each(lambda rng, t: ratings(rng)), 0.03),
    "thin": Scenario("30 pairs per interval", normal(n=30), 0.03, size=30),
    "units": Scenario("20 events per `unit`, correlation 0.5", each(clustered), 0.03),
    "conversion": Scenario(
        "uplift at 2% conversion", each(lambda rng, t: exposures(rng, PAIRS, 0.018, 0.008)), 0.03
    ),
    "huge": Scenario(
        "50,000 per interval, drifting down 0.005 s.d.",
        normal(lambda t: -0.005 * t / DAY, 50_000),
        0.03,
        size=50_000,
    ),
    "cycle": Scenario("30 days, the mean cycles daily by ±0.1 s.d.", cycling(0.1), 0.03, days=30),
}

DECAY = {
    "quarter": Scenario("d falls by 0.25 s.d.", normal(step(-0.25)), 3),
    "half": Scenario("d falls by 0.5 s.d.", normal(step(-0.5)), 1),
    "ramp": Scenario(
        "0.5 s.d., spread over 48 intervals", normal(lambda t: -0.5 * min(max(t - CHANGE + 1, 0) / 48, 1)), 20
    ),
    "top": Scenario("the part of d beyond +1 s.d. is halved, mean unchanged", each(halved_top), 3),
    "wider": Scenario(
        "s.d. grows 30%",
        each(lambda rng, t: Pairs(rng.normal(MEAN, SD * (1 + 0.3 * (t >= CHANGE)), PAIRS))),
        3,
    ),
    "losses": Scenario(
        "0/1 scores, 10% wins, losses go from 5% to 10%",
        each(lambda rng, t: zero_one(rng, 0.1, 0.1 if t >= CHANGE else 0.05)),
        6,
    ),
    "vanishes": Scenario(
        "a lift of 0.05 s.d. vanishes, 50,000 per interval",
        normal(step(-0.05), 50_000, 0.05 * SD),
        3,
        size=50_000,
    ),
    "random": Scenario(
        "uplift scores become random, 20,000 per interval, Qini was 3 s.e.",
        each(lambda rng, t: exposures(rng, 20_000, 0.1, 0.0464, ranked=t < CHANGE)),
        5,
        size=20_000,
    ),
}


def wandering(rng):
    level = rng.normal(0, 0.004)
    while True:
        level = 0.8 * level + rng.normal(0, 0.004 * 0.6)
        yield Pairs(rng.normal(MEAN + level, SD, PAIRS))


def latency_saved(rng, t):
    n = rng.poisson(200 * rng.gamma(2, 0.5)) + 1
    work = rng.lognormal(4, 0.8, n)
    return Pairs(work * (rng.lognormal(0, 0.4, n) - 0.9 * rng.lognormal(0, 0.4, n)))


def staying(rng, count, stay):
    """The ids and effects of the units of each interval. A unit stays for `stay` intervals on average."""
    ids, effects = rng.integers(2**62, size=count), rng.normal(size=count)
    while True:
        gone = rng.random(count) < 1 / stay
        ids, effects = (
            np.where(gone, rng.integers(2**62, size=count), ids),
            np.where(gone, rng.normal(size=count), effects),
        )
        yield ids, effects


def sessions(stay: float, fall: float = 0.0) -> Traffic:
    def traffic(rng):
        for t, units in enumerate(staying(rng, 25, stay)):
            d, unit = of_units(rng, *units)
            yield Pairs(d - fall * SD * (t >= CHANGE), unit)

    return traffic


def clicking(rng):
    """The k-th of 200 units is as active as 1 / k, and each likes B more or less."""
    activity = 1 / np.arange(1, 201)
    for ids, effects in staying(rng, 200, 10):
        who = rng.choice(200, PAIRS, p=activity / activity.sum())
        a, b = (rng.random(PAIRS) < chance for chance in (0.3, 0.33 + 0.1 * effects[who]))
        yield Pairs(1.0 * b - a, ids[who])


def converting(rng):
    """A unit keeps its score and its arm, and has its own chance of converting."""
    for ids, effects in staying(rng, 100, 6):
        who = rng.integers(100, size=PAIRS)
        score, treatment = ids[who] / 2**62, ids[who] % 2 == 1
        outcome = rng.random(PAIRS) < 0.3 + 0.15 * effects[who] + 0.2 * score * treatment
        yield Exposures(score, treatment, outcome, unit=ids[who])


def timeouts(rng, t):
    return Pairs(rng.normal(MEAN, SD, PAIRS) - 0.3 * (rng.random(PAIRS) < 0.02 * (t >= CHANGE)))


def outliers(rng, t):
    return Pairs(rng.normal(MEAN, SD, PAIRS) * np.where(rng.random(PAIRS) < 0.001, 100, 1))


def units_fall(rng, t):
    d, unit = clustered(rng, t)
    return Pairs(d - 0.5 * SD * (t >= CHANGE), unit)


def fading_treatment(rng, t):
    """The ranking keeps its gain; what the treatment adds for everyone goes."""
    score, treatment = rng.random(5000), rng.random(5000) < 0.5
    effect = 0.06 * score + 0.04 * (t < CHANGE)
    return Exposures(score, treatment, rng.random(5000) < 0.1 + effect * treatment)


# The detector's constants were not tuned on these.
UNSEEN_QUIET = {
    "wander": Scenario("the mean wanders (s.d. 0.004, correlation 0.8 between intervals)", wandering),
    "latency": Scenario(
        "log-normal latencies, about 200 per interval in bursts", each(latency_saved), size=200
    ),
    "clicks": Scenario("0/1 scores of 200 unevenly active units, each staying about 10 intervals", clicking),
    "buyers": Scenario("uplift events of 100 units, each staying about 6 intervals", converting),
    "outliers": Scenario("one d in 1,000 is 100 times too large", each(outliers)),
    "weekend": Scenario(
        "7 days, the last two 0.15 s.d. lower", normal(lambda t: -0.15 * (t >= 5 * DAY)), days=7
    ),
}
UNSEEN_DECAY = {
    "timeouts": Scenario("2% of B's requests lose 6 s.d.", each(timeouts)),
    "rare": Scenario(
        "rare wins fall from 2% to 1.2%, losses stay 1%, 2,000 per interval",
        each(lambda rng, t: zero_one(rng, 0.012 if t >= CHANGE else 0.02, 0.01, 2000)),
        size=2000,
    ),
    "stars": Scenario(
        "1-5 ratings, a lift of 0.15 stars vanishes", each(lambda rng, t: ratings(rng, 0.15 * (t < CHANGE)))
    ),
    "users": Scenario("d falls by 0.5 s.d., 25 units of 20 events per interval", each(units_fall)),
    "effect": Scenario(
        "the treatment's effect falls from 7 to 3 points, 5,000 per interval",
        each(fading_treatment),
        size=5000,
    ),
}

_STAYS = {"about 2 intervals": 2, "about 6 intervals": 6, "about 30 intervals": 30, "for good": math.inf}
SESSIONS = {f"stay{stay}": Scenario(title, sessions(stay)) for title, stay in _STAYS.items()}
SESSION_FALLS = {f"fall{stay}": Scenario(title, sessions(stay, 0.5)) for title, stay in _STAYS.items()}

CYCLES = {
    "mild": Scenario("±0.1 s.d.", cycling(0.1), days=2),
    "busy": Scenario("±0.1 s.d., 2,000 per interval", cycling(0.1, 2000), days=2, size=2000),
    "level": Scenario("±0.1 s.d. around a lift of 0", cycling(0.1, mean=0), days=2),
    "strong": Scenario("±0.3 s.d.", cycling(0.3), days=2),
}

RECOVERY = {
    "short": Scenario("0.5 s.d. for 12 intervals", normal(step(-0.5, 72)), back=72),
    "long": Scenario("0.5 s.d. for 144 intervals", normal(step(-0.5, 204)), back=204),
    "sparse": Scenario("1 s.d. for 24 intervals, 30 pairs per interval", normal(step(-1, 84), 30), back=84),
}
EDGE = {
    "edge": Scenario("d falls by the margin, 0.08 s.d.", normal(step(-0.08))),
    "beyond": Scenario("d falls by 0.10 s.d.", normal(step(-0.10))),
    "settles": Scenario("0.5 s.d. for 12 intervals, then back to the margin", normal(step(-0.5, 72, -0.08))),
}


def on_the_line(budget: int) -> Scenario:
    """The worst that is still healthy: all three statistics are exactly at their baselines, with no margin."""
    truth = {"mean": MEAN, "ue": MEAN + 1.644854 * SD, "floor": MEAN - 1.644854 * SD}
    decay = {"baseline": truth, "margins": dict.fromkeys(truth, 0), "false_alarm_every": budget}
    return Scenario(f"{budget:,}", normal(), rules={"decay": decay})


BUDGET = {f"budget{budget}": on_the_line(budget) for budget in (100, 1000, 10_000)}


def split(before: float, after: float) -> Traffic:
    return each(lambda rng, t: exposures(rng, PAIRS, 0.1, 0.1, treated=before if t < CHANGE else after))


def returning(rng):
    """The same 200 units for ever, each in one arm."""
    ids, arms = rng.integers(2**62, size=200), rng.random(200) < 0.5
    while True:
        who = rng.integers(200, size=PAIRS)
        yield Exposures(rng.random(PAIRS), arms[who], rng.random(PAIRS) < 0.1, unit=ids[who])


EVEN = {"treated_share": 0.5}
SPLIT = {
    "planned": Scenario("50% as planned", split(0.5, 0.5), rules=EVEN),
    "learnt": Scenario("10%, no plan given", split(0.1, 0.1)),
    "returning": Scenario("50% as planned, of 200 units that keep coming back", returning, rules=EVEN),
    "off": Scenario("planned 50%, then 47%", split(0.5, 0.47), rules=EVEN),
    "moved": Scenario("10%, then 15%, no plan given", split(0.1, 0.15)),
}

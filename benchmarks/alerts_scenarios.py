"""Simulated traffic for the alert benchmark.

Unless a scenario says otherwise, d is normal with mean 0.02 and s.d. 0.05, an interval holds 500 pairs, and
a change starts after 14 steady days.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MEAN, SD, PAIRS = 0.02, 0.05, 500
DAY = 288
CHANGE = 14 * DAY


class Pairs(NamedTuple):
    d: np.ndarray  # B's score less A's
    unit: np.ndarray | None = None
    a: np.ndarray | None = None  # 0 if not given


class Exposures(NamedTuple):
    score: np.ndarray  # uniform from 0 to 1
    treatment: np.ndarray
    outcome: np.ndarray
    propensity: None = None
    unit: np.ndarray | None = None


# Given a generator, makes the function that draws the events of an interval from its number.
Traffic = Callable[[np.random.Generator], Callable[[int], Pairs | Exposures]]


class Scenario(NamedTuple):
    title: str
    traffic: Traffic
    target: int | None = None  # the longest median delay that is acceptable
    change: int = CHANGE  # the first interval that is changed
    size: int = PAIRS  # events per interval, roughly
    lasts: int = 0  # intervals, of a fall that ends
    rules: dict | None = None  # settings other than the defaults


def each(draw: Callable[[np.random.Generator, int], Pairs | Exposures]) -> Traffic:
    return lambda rng: lambda t: draw(rng, t)


def normal(shift: Callable[[int], float] = lambda t: 0.0, n: int = PAIRS, mean: float = MEAN) -> Traffic:
    """`shift` gives each interval's change of the mean, in standard deviations."""
    return each(lambda rng, t: Pairs(rng.normal(mean + SD * shift(t), SD, n)))


def step(size: float, lasts: float = math.inf, then: float = 0.0) -> Callable[[int], float]:
    return lambda t: 0.0 if t < CHANGE else size if t < CHANGE + lasts else then


def ramp(size: float, over: int) -> Callable[[int], float]:
    return lambda t: size * min(max(t - CHANGE + 1, 0) / over, 1)


def daily(rng):
    phase = rng.uniform(0, 2 * math.pi)
    return lambda t: math.sin(phase + 2 * math.pi * t / DAY)


def wobbling(rng):
    swing = daily(rng)
    return lambda t: Pairs(rng.normal(MEAN + rng.normal(0, 0.004), SD, round(PAIRS * (1 + 0.6 * swing(t)))))


def cycling(size: float, n: int = PAIRS, mean: float = MEAN, fall: float = 0.0) -> Traffic:
    def traffic(rng):
        swing = daily(rng)
        return lambda t: Pairs(rng.normal(mean + SD * (size * swing(t) - fall * (t >= CHANGE)), SD, n))

    return traffic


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


def wandering(rng):
    level = rng.normal(0, 0.004)

    def draw(t):
        nonlocal level
        level = 0.8 * level + rng.normal(0, 0.004 * 0.6)
        return Pairs(rng.normal(MEAN + level, SD, PAIRS))

    return draw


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


def lowered(pairs, fall):
    return pairs._replace(d=pairs.d - fall * SD)


def sessions(stay: float, fall: float = 0.0) -> Traffic:
    def traffic(rng):
        units = staying(rng, 25, stay)
        return lambda t: lowered(of_units(rng, *next(units)), fall * (t >= CHANGE))

    return traffic


def clicking(rng):
    """The k-th of 200 units is as active as 1 / k, and each likes B more or less."""
    activity, units = 1 / np.arange(1, 201), staying(rng, 200, 10)

    def draw(t):
        ids, effects = next(units)
        who = rng.choice(200, PAIRS, p=activity / activity.sum())
        a, b = (rng.random(PAIRS) < chance for chance in (0.3, 0.33 + 0.1 * effects[who]))
        return Pairs(1.0 * b - a, ids[who])

    return draw


def converting(rng):
    """A unit keeps its score and its arm, and has its own chance of converting."""
    units = staying(rng, 100, 6)

    def draw(t):
        ids, effects = next(units)
        who = rng.integers(100, size=PAIRS)
        score, treatment = ids[who] / 2**62, ids[who] % 2 == 1
        outcome = rng.random(PAIRS) < 0.3 + 0.15 * effects[who] + 0.2 * score * treatment
        return Exposures(score, treatment, outcome, unit=ids[who])

    return draw


def timeouts(rng, t):
    return Pairs(rng.normal(MEAN, SD, PAIRS) - 0.3 * (rng.random(PAIRS) < 0.02 * (t >= CHANGE)))


def outliers(rng, t):
    return Pairs(rng.normal(MEAN, SD, PAIRS) * np.where(rng.random(PAIRS) < 0.001, 100, 1))


def units_fall(rng, t):
    return lowered(clustered(rng, t), 0.5 * (t >= CHANGE))


def fading_treatment(rng, t):
    """The ranking keeps its gain; what the treatment adds for everyone goes."""
    score, treatment = rng.random(5000), rng.random(5000) < 0.5
    effect = 0.06 * score + 0.04 * (t < CHANGE)
    return Exposures(score, treatment, rng.random(5000) < 0.1 + effect * treatment)


_STAYS = {"about 2 intervals": 2, "about 6 intervals": 6, "about 30 intervals": 30, "for good": math.inf}
QUIET = {
    "steady": Scenario("steady", normal()),
    "wobble": Scenario("interval means wobble (s.d. 0.004), volume swings 60%", wobbling),
    "heavy": Scenario("heavy tails (t, 3 d.f.)", each(heavy_tails)),
    "improves": Scenario("B improves by 0.02", normal(lambda t: 0.02 / SD * (t >= 60))),
    "binary": Scenario("0/1 scores, 10% wins, 5% losses", each(lambda rng, t: zero_one(rng, 0.1, 0.05))),
    "ratings": Scenario("1-5 ratings", each(lambda rng, t: ratings(rng))),
    "thin": Scenario("30 pairs per interval", normal(n=30), size=30),
    "units": Scenario("20 events per `unit`, correlation 0.5", each(clustered)),
    "conversion": Scenario(
        "uplift at 2% conversion", each(lambda rng, t: exposures(rng, PAIRS, 0.018, 0.008))
    ),
    "huge": Scenario(
        "50,000 per interval, drifting down 0.005 s.d. in a day",
        normal(lambda t: -0.005 * min(t / DAY, 1), 50_000),
        size=50_000,
    ),
    "cycle": Scenario("the mean cycles daily by ±0.1 s.d.", cycling(0.1)),
    "busy": Scenario("the same, 2,000 per interval", cycling(0.1, 2000), size=2000),
    "level": Scenario("the same, around a lift of 0", cycling(0.1, mean=0)),
    "strong": Scenario("the mean cycles daily by ±0.3 s.d.", cycling(0.3)),
    "weekend": Scenario("weekends are 0.15 s.d. lower", normal(lambda t: -0.15 * (t // DAY % 7 >= 5))),
    "wander": Scenario("the mean wanders (s.d. 0.004, correlation 0.8 between intervals)", wandering),
    "latency": Scenario(
        "log-normal latencies, about 200 per interval in bursts", each(latency_saved), size=200
    ),
    "clicks": Scenario("0/1 scores of 200 unevenly active units, each staying about 10 intervals", clicking),
    "buyers": Scenario("uplift events of 100 units, each staying about 6 intervals", converting),
    "outliers": Scenario("one d in 1,000 is 100 times too large", each(outliers)),
    **{
        f"stay{stay}": Scenario(f"25 units that each stay {title}", sessions(stay))
        for title, stay in _STAYS.items()
    },
}

DECAY = {
    "quarter": Scenario("d falls by 0.25 s.d.", normal(step(-0.25)), 4),
    "half": Scenario("d falls by 0.5 s.d.", normal(step(-0.5)), 2),
    "ramp": Scenario("0.5 s.d., spread over 48 intervals", normal(ramp(-0.5, 48)), 21),
    "top": Scenario("the part of d beyond +1 s.d. is halved, mean unchanged", each(halved_top), 4),
    "wider": Scenario(
        "s.d. grows 30%",
        each(lambda rng, t: Pairs(rng.normal(MEAN, SD * (1 + 0.3 * (t >= CHANGE)), PAIRS))),
        4,
    ),
    "losses": Scenario(
        "0/1 scores, 10% wins, losses go from 5% to 10%",
        each(lambda rng, t: zero_one(rng, 0.1, 0.1 if t >= CHANGE else 0.05)),
        7,
    ),
    "vanishes": Scenario(
        "a lift of 0.05 s.d. vanishes, 50,000 per interval",
        normal(step(-0.05), 50_000, 0.05 * SD),
        4,
        size=50_000,
    ),
    "random": Scenario(
        "uplift scores become random, 20,000 per interval, Qini was 3 s.e.",
        each(lambda rng, t: exposures(rng, 20_000, 0.1, 0.0464, ranked=t < CHANGE)),
        6,
        size=20_000,
    ),
    "cold": Scenario(
        "d falls by 1 s.d. five hours after a cold start", normal(lambda t: -1.0 * (t >= 60)), 2, 60
    ),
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
    "cycled": Scenario("d falls by 0.5 s.d. in a daily cycle of ±0.1 s.d.", cycling(0.1, fall=0.5)),
    "stayed": Scenario("d falls by 0.5 s.d.; 25 units that each stay about 6 intervals", sessions(6, 0.5)),
    "regulars": Scenario("the same; they stay for good", sessions(math.inf, 0.5)),
}

RECOVERY = {
    "short": Scenario("0.5 s.d. for 12 intervals", normal(step(-0.5, 12)), lasts=12),
    "long": Scenario("0.5 s.d. for 144 intervals", normal(step(-0.5, 144)), lasts=144),
    "sparse": Scenario(
        "1 s.d. for 24 intervals, 30 pairs per interval", normal(step(-1, 24), 30), size=30, lasts=24
    ),
}
EDGE = {
    "edge": Scenario("d falls by the margin, 0.08 s.d.", normal(step(-0.08))),
    "beyond": Scenario("d falls by 0.10 s.d.", normal(step(-0.10))),
    "settles": Scenario("0.5 s.d. for 12 intervals, then back to the margin", normal(step(-0.5, 12, -0.08))),
}


def of_arms(of_a: Callable[[int], float], of_b: Callable[[int], float], n: int = PAIRS) -> Traffic:
    """Each arm's mean score moves by so many standard deviations of d."""

    def draw(rng, t):
        a = rng.normal(0.5, 0.1, n)
        return Pairs(rng.normal(MEAN + SD * (of_b(t) - of_a(t)), SD, n), a=a + SD * of_a(t))

    return each(draw)


def successes(rng, t):
    d = zero_one(rng, 0.04 if t >= CHANGE else 0.05, 0.02).d
    # Of the ties, so many are successes that A stays at 32%.
    both = 0.3 / (0.94 if t >= CHANGE else 0.93)
    return Pairs(d, a=1.0 * np.where(d == 0, rng.random(PAIRS) < both, d < 0))


class Planted(NamedTuple):
    """A fall whose true size and cause are known."""

    scenario: Scenario
    shift: Callable[[int], float]  # of d, in score units
    cause: str
    levels: dict[str, float]  # before the fall


NORMAL_LEVELS = {"mean": MEAN, "ue": MEAN + 1.644854 * SD, "floor": MEAN - 1.644854 * SD}


def planted(title: str, shift: Callable[[int], float], cause: str, n: int = PAIRS) -> Planted:
    arms = (step(0), shift) if cause == "B" else (lambda t: -shift(t), step(0))
    return Planted(Scenario(title, of_arms(*arms, n), size=n), lambda t: SD * shift(t), cause, NORMAL_LEVELS)


PLANTED = {
    "slight": planted("B falls by 0.12 s.d.", step(-0.12), "B"),
    "deep": planted("B falls by 1 s.d.", step(-1), "B"),
    "few": planted("B falls by 0.5 s.d., 30 pairs per interval", step(-0.5), "B", 30),
    "rises": planted("A rises by 0.25 s.d.", step(-0.25), "A"),
    "slides": planted("B falls by 0.5 s.d. over a day", ramp(-0.5, DAY), "B"),
    "successes": Planted(
        Scenario("0/1 scores, B's lift falls from 0.03 to 0.02", each(successes)),
        step(-0.01),
        "B",
        {"mean": 0.03},
    ),
}


def on_the_line(budget: int) -> Scenario:
    """The worst that is still healthy: all three statistics are exactly at their baselines, with no margin."""
    decay = {
        "baseline": NORMAL_LEVELS,
        "margins": dict.fromkeys(NORMAL_LEVELS, 0),
        "false_alarm_every": budget,
    }
    return Scenario(f"{budget:,}", normal(), rules={"decay": decay})


BUDGET = {f"budget{budget}": on_the_line(budget) for budget in (100, 1000, 10_000)}


SPLIT_CHANGE = 60


def split(before: float, after: float) -> Traffic:
    return each(lambda rng, t: exposures(rng, PAIRS, 0.1, 0.1, treated=before if t < SPLIT_CHANGE else after))


def returning(rng):
    """The same 200 units for ever, each in one arm."""
    ids, arms = rng.integers(2**62, size=200), rng.random(200) < 0.5

    def draw(t):
        who = rng.integers(200, size=PAIRS)
        return Exposures(rng.random(PAIRS), arms[who], rng.random(PAIRS) < 0.1, unit=ids[who])

    return draw


EVEN = {"treated_share": 0.5}
SPLIT = {
    "planned": Scenario("50% as planned", split(0.5, 0.5), rules=EVEN),
    "learnt": Scenario("10%, no plan given", split(0.1, 0.1)),
    "returning": Scenario("50% as planned, of 200 units that keep coming back", returning, rules=EVEN),
    "off": Scenario("planned 50%, then 47%", split(0.5, 0.47), rules=EVEN),
    "moved": Scenario("10%, then 15%, no plan given", split(0.1, 0.15)),
}

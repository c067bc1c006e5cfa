"""The real engine on simulated traffic that puts a series in every state."""

from contextlib import contextmanager

import numpy as np
import polars as pl

from streamwatch.engine.live.service import Service
from streamwatch.settings.root import Settings
from streamwatch.sources.simulated import SimulatedStream, Traffic
from streamwatch.times import MINUTE, parse_instant

EVERY = 5 * MINUTE
START = parse_instant("2026-03-01T00:00:00Z")
STEPS = 32
ROWS = 300  # Per series and interval
TOKEN = "a-token-for-tests-only"
ROW_ID = "private-row"  # In the id of every scripted event
RARE_SEGMENT = "private-device"
HOSTILE = [
    "<script>window.pwned=1</script>",
    "\"><img src=x onerror='window.pwned=1'> & {{7*7}}",
    "a/b?c=d#e%20+f\\g\nsecond line",
    "搜索排序 实验",
    "very-long-" * 24,
]
TWINS = [f"{'ranking-of-the-home-page-' * 4}exp-{number}" for number in (2, 100)]


class Scripted:
    """Stands in for `Traffic`, and adds to it."""

    def __init__(self):
        self._usual = Traffic(rate=2, decay_from=START + 24 * EVERY)

    def events(self, since, until):
        step, random = (since - START) // EVERY, np.random.default_rng(since)

        def rows(experiment, n=ROWS, **values):
            ids = [f"{ROW_ID}-{step}-{row}" for row in range(n)]
            times = np.linspace(since, until - 1, n).astype(np.int64)
            return pl.DataFrame({"experiment": experiment, "id": ids, "timestamp": times, **values})

        def pairs(experiment, lift=0.02, n=ROWS, **values):
            a = random.random(n)
            return rows(
                experiment, n, **{"score_a": a, "score_b": a + random.normal(lift, 0.05, n), **values}
            )

        clicks = {f"clicks_{arm}": random.binomial(40, rate, ROWS) for arm, rate in (("a", 0.1), ("b", 0.11))}
        frames = [
            self._usual.events(since, until),
            pairs("worse", -0.02),
            pairs("redeployed", version="v1" if step < 16 else "v2"),
            pairs("null-scores", n=50, score_b=np.full(50, np.nan)),
            rows("counts", impressions_a=40, impressions_b=40, **clicks),
            rows("delayed", 20, uplift_score=random.random(20), treatment=random.integers(0, 2, 20)),
            pairs("slow-start", n=ROWS if step > 1 else 2),
            *([pairs("stopped")] if step < 14 else []),
            *([pairs("young")] if step > STEPS - 6 else []),
        ]
        if step == 20:
            frames += [
                pairs("slow-start", n=1, id="lost-score", score_b=np.nan),
                pairs("", n=1, id="nameless"),
            ]
        if step > STEPS - 4:
            frames += [pairs(name, metric=name[:20], version=name[:9], device=name) for name in HOSTILE]
            frames += [pairs(name) for name in (*TWINS, "İstanbul ")]
            frames.append(pairs("segmented", device=["phone"] * (ROWS - 1) + [RARE_SEGMENT]))
        return pl.concat(frames, how="diagonal_relaxed").sort("timestamp")


class Shadow:
    """Two challengers whose labels come an hour late, of which one breaks near the end; and a plain test."""

    CONFIG = {  # noqa: RUF012
        "mappings": [{"challengers": ["trees", "<net>"]}],
        "experiments": {"eta": {"loss": "absolute_error"}},
    }
    DELAY = 12 * EVERY

    def events(self, since, until):
        random, times = np.random.default_rng(since), np.linspace(since, until - 1, ROWS).astype(np.int64)
        step, treated = (since - START) // EVERY, random.random(ROWS) < 0.5
        ids, truth = self._truth(step)
        errors = {"a": 4, "trees": 2, "<net>": 3 if step < STEPS - 4 else 30}
        frames = [
            {"experiment": "eta", "id": ids, "arm": arm, "prediction": truth + random.normal(0, error, ROWS)}
            for arm, error in errors.items()
        ]
        frames.append(
            {"experiment": "checkout", "treatment": treated, "outcome": random.normal(5 + 0.3 * treated)}
        )
        if (earlier := step - self.DELAY // EVERY) >= 0:
            frames.append(dict(zip(("id", "label"), self._truth(earlier), strict=True)))
        rows = [pl.DataFrame({"timestamp": times, **columns}) for columns in frames]
        return pl.concat(rows, how="diagonal_relaxed").sort("timestamp")

    def _truth(self, step):
        return [f"{step}-{row}" for row in range(ROWS)], np.random.default_rng(step).normal(100, 20, ROWS)


@contextmanager
def serving(folder, traffic=None, **config):
    """A daemon on a free port, which has read nothing yet."""
    stream = SimulatedStream(traffic or Scripted(), START + MINUTE, EVERY)
    given = {"store": f"sqlite:///{folder / 'state.db'}", "listen": "127.0.0.1:0", "segments": ["device"]}
    with Service(Settings.model_validate(given | config), stream, stream.now) as service:
        service.worker.start()
        yield service


def advance(service, steps):
    for _ in range(steps + (not service.snapshot().progress.saved_at)):  # The first read only claims.
        service.worker.read(0)
        service.worker.cycle()
        service.worker.report(None)

"""Seeded events of every kind, and a comparison of summaries."""

import numpy as np
import polars as pl

from streamwatch.events.batch import Events

KINDS = ("pairs", "counts", "uplift", "tallies")
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(0, 2, n).astype(float),
    "rounded": lambda rng, n: rng.normal(size=n).round(3),
    "saturated": lambda rng, n: 1 / (1 + np.exp(-8 - 5 * rng.normal(size=n))),
    "wide": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-30, 3, n),
}


def rows(rng, n, **columns):
    """The columns that every kind has, and those given."""
    common = {
        "series": np.ones(n, np.int64),
        "time": np.arange(n),
        "key": rng.integers(0, 2**64, n, np.uint64),
    }
    return pl.DataFrame(common | columns, nan_to_null=True)


def mixed(rng, n, shape="normal", sparse=False, tied_keys=False):
    """All kinds at once. With `sparse`, the optional columns are there and hold some nulls."""
    draw = SHAPES[shape]
    shown = rng.integers(0, 30, (2, n)).astype(float)
    frames = {
        "pairs": rows(rng, n, score_a=draw(rng, n), score_b=draw(rng, n)),
        "counts": rows(
            rng,
            n // 2 + 1,
            **{f"impressions_{arm}": shown[i, : n // 2 + 1] for i, arm in enumerate("ab")},
            **{
                f"clicks_{arm}": np.floor(shown[i] * rng.random(n))[: n // 2 + 1]
                for i, arm in enumerate("ab")
            },
        ),
        "uplift": rows(
            rng, n, uplift_score=draw(rng, n), treatment=rng.random(n) < 0.5, outcome=draw(rng, n)
        ),
    }

    def with_nulls(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(len(values)) < 0.3), None)

    for kind, frame in frames.items():
        if tied_keys:
            frame = frame.with_columns(pl.col("key") % 7)
        if sparse:
            units = rng.integers(0, 40, frame.height, np.uint64)
            frame = frame.with_columns(
                unit=with_nulls(units), id=with_nulls([f"a request of {u}" for u in units])
            )
        frames[kind] = frame
    if sparse:
        frames["uplift"] = frames["uplift"].with_columns(
            uplift_score=with_nulls(draw(rng, n)),
            propensity=with_nulls(rng.uniform(0.2, 0.8, n)),
            repeat=with_nulls(rng.random(n) < 0.2),
        )
    tallies = rows(
        rng, 9, tally=rng.choice(["matched", "unmatched_a", "not_finite"], 9), count=rng.integers(1, 5, 9)
    )
    return Events(**frames, tallies=tallies.drop("key"))


def split(rng, events, parts):
    """Uneven parts, some perhaps empty, in which a column with only nulls is left out."""
    shares = rng.dirichlet(np.full(parts, 0.5))
    pieces = [{} for _ in shares]
    for kind in KINDS:
        frame = getattr(events, kind)
        owner = rng.choice(parts, frame.height, p=shares)
        for number, piece in enumerate(pieces):
            part = frame[rng.permutation(np.flatnonzero(owner == number))]
            piece[kind] = part.drop(
                name for name in ("id", "unit", "propensity") if name in part and not part[name].count()
            )
    return [Events(**piece) for piece in pieces]

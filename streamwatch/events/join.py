"""Joins halves into pairs by their id.

A join runs once its time is over, on all the rows at once. It so depends neither on the order in which they
came nor on their partitions.
"""

from collections.abc import Mapping

import polars as pl

from streamwatch.events.batch import Events, stack, tally
from streamwatch.events.duplicates import repeated
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

DUE = "due"  # A column that halves may bring from the store. It stays on those that wait, and enters no pair.


def pair_halves(
    halves: pl.DataFrame,
    names: Mapping[int, SeriesKey],
    settings: Settings,
    wait: Millis | None = None,
    is_due: pl.Series | None = None,
) -> tuple[Events, pl.DataFrame]:
    """Settle the halves that are due, by default all: return their events, and the halves that still wait.

    The events' `halves` are the unmatched ones. A pair has the time of its earlier half.
    Halves more than `wait` apart do not meet.
    """
    shared = [name for name in halves.columns if name not in ("series", "key", "arm", "copy", DUE)]
    halves = halves.with_row_index("row").with_columns(
        link=pl.col("key") ^ pl.col("series").cast(pl.UInt64),
        is_due=True if is_due is None else is_due,
    )
    a, b = _linked(halves.filter(~pl.col("arm")), halves.filter(pl.col("arm")))
    b = b.select("link", pl.col("row", "is_due", *shared).name.suffix("_b"))
    met = a.join(b, on="link").with_columns(gap=(pl.col("time") - pl.col("time_b")).abs().fill_null(0))
    if wait is not None:
        met = met.filter(pl.col("gap") <= wait)
    met = met.filter(pl.col("is_due") | pl.col("is_due_b")).with_columns(
        time=pl.min_horizontal("time", "time_b")
    )
    fitting = met.filter(_belong_together(met, names, settings))

    def apart_from(pairs: pl.DataFrame) -> pl.Series:
        used = pl.concat([pairs["row"], pairs["row_b"]])
        return pl.repeat(True, halves.height, eager=True).scatter(used.sort(), False)

    # Halves that met but do not fit are settled too, as unmatched.
    waiting = apart_from(met) & ~halves["is_due"]
    unmatched = halves.filter(apart_from(fitting) & ~waiting)
    context = [name for name in shared if name not in ("time", "score", "context_hash")]
    pairs = fitting.select(
        "series",
        "time",
        "key",
        *(pl.coalesce(name, f"{name}_b") for name in context),
        "score_b",
        score_a="score",
    )
    tallies = stack(
        [tally(pairs, pl.lit("matched"), settings.evaluate_every), as_unmatched(unmatched, settings)]
    )
    alone, rest = (rows.drop("row", "link", "is_due") for rows in (unmatched, halves.filter(waiting)))
    return Events(dict(names), pairs=pairs, tallies=tallies, halves=alone), rest


def as_unmatched(halves: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Count halves by their arm, in the form of `Events.tallies`."""
    arm = pl.when("arm").then(pl.lit("unmatched_b")).otherwise(pl.lit("unmatched_a"))
    return tally(halves, arm, settings.evaluate_every)


def _linked(a: pl.DataFrame, b: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the arms' halves with a `link` that each shares with at most one half of the other arm.

    Where an id comes again, each time of A goes with the nearest of B, and halves of one time pair in their order.
    """
    again = pl.concat([repeated([arm["link"].to_numpy()]) for arm in (a, b)])
    if not len(again):
        return a, b
    is_again, moment = pl.col("link").is_in(again.implode()), ("link", "at")
    many = [arm.filter(is_again).with_columns(at=pl.col("time").fill_null(0)) for arm in (a, b)]
    many = [arm.with_columns(turn=pl.int_range(pl.len()).over(moment)) for arm in many]
    times_a, times_b = (arm.select(moment).unique().sort("at") for arm in many)
    nearest = times_a.join_asof(
        times_b.rename({"at": "at_b"}),
        left_on="at",
        right_on="at_b",
        by="link",
        strategy="nearest",
        check_sortedness=False,
    )
    nearest = nearest.sort((pl.col("at") - pl.col("at_b")).abs(), "at").unique(["link", "at_b"], keep="first")
    many[0] = many[0].join(nearest, on=moment).with_columns(at="at_b")
    relinked = (arm.with_columns(link=pl.struct(*moment, "turn").hash()).select(a.columns) for arm in many)
    a, b = (pl.concat([arm.filter(~is_again), new]) for arm, new in zip((a, b), relinked, strict=True))
    return a, b


def _belong_together(met: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings) -> pl.Expr:
    fits = pl.lit(True)
    limits = {series: settings.rules(key).pair_tolerance for series, key in names.items()}
    if limits := {series: limit for series, limit in limits.items() if limit is not None}:
        limit = pl.col("series").replace_strict(limits, default=None, return_dtype=pl.Int64)
        fits &= (pl.col("gap") <= limit).fill_null(True)
    if "context_hash" in met.columns:
        fits &= (pl.col("context_hash") == pl.col("context_hash_b")).fill_null(True)
    return fits

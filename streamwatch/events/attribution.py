"""Joins exposures with their delayed outcomes by id, so that each person and each outcome counts once."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from streamwatch.events.batch import Events, stack, tally
from streamwatch.events.duplicates import repeated, with_first, without
from streamwatch.events.hashing import hash_text, hash_word
from streamwatch.events.reasons import CONFLICT, REPEATED_EXPOSURE
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

# Where an outcome came from: its scope, and in a stream how late it arrived (see `flows.with_tiers`)
SOURCE = "scope", "tier"
CROSSED = "crossed"  # The tally of people who are scored in one arm, and exposed to the other soon after


def _scope(experiment: str | None, metric: str | None) -> int:
    return SeriesKey.of(experiment or "", metric or "").id


def scopes_serving(key: SeriesKey) -> list[int]:
    """List the scopes of the outcomes or labels that can serve a series, first the two that name it."""
    named = key.target if key.is_disagreement else key.metric
    return [_scope(experiment, metric) for experiment in (key.experiment, None) for metric in (named, None)]


def scope_of(outcomes: pl.DataFrame) -> pl.Series:
    """Return each outcome's scope: the experiment and metric, if it names any, whose exposures it serves.

    A version is ignored, because an outcome belongs to the version that predicted it.
    """
    if not any(outcomes[name].count() for name in ("experiment", "metric") if name in outcomes.columns):
        return pl.repeat(_scope(None, None), outcomes.height, dtype=pl.Int64, eager=True)
    named = outcomes.with_columns(
        pl.col(name).fill_null("") if name in outcomes.columns else pl.lit("").alias(name)
        for name in ("experiment", "metric")
    ).select("experiment", "metric")
    scopes = named.unique()
    scopes = scopes.with_columns(
        scope=pl.Series([_scope(*row) for row in scopes.iter_rows()], dtype=pl.Int64)
    )
    return named.join(scopes, on=["experiment", "metric"], maintain_order="left")["scope"]


def attribution(names: Mapping[int, SeriesKey], settings: Settings) -> pl.Expr:
    """Return how long after each exposure its outcome may come."""
    return pl.col("series").replace_strict({id: settings.rules(key).attribution for id, key in names.items()})


def link(rows: pl.DataFrame) -> pl.Series:
    """Return the key on which an exposure and its outcome meet. Some writers turn the id 7 into 7.0."""
    if "id" not in rows.columns or not rows["id"].str.ends_with(".0").any():
        return rows["key"]
    is_exact = pl.col("id").str.contains(r"^-?\d{1,15}\.0$")  # A longer float may be another id, rounded.
    whole = hash_text(pl.col("id").str.strip_suffix(".0"))
    return rows.select(key=pl.when(is_exact).then(whole).otherwise("key")).to_series()


def exposure_gap(attribution: Millis, settings: Settings) -> Millis:
    """Return the longest time between two exposures of one id that makes the later a repeat."""
    return max(attribution + settings.grace, settings.duplicates.within)


def people(exposures: pl.DataFrame) -> pl.DataFrame:
    """Reduce exposures to what it takes to know their repeats: a `print` of series and id, `time`, and the arm."""
    return exposures.select(
        print=link(exposures) ^ exposures["series"].cast(pl.UInt64),
        time=pl.col("time").fill_null(0),
        digest=pl.col("treatment").cast(pl.UInt8) + 1,
    )


def arm_prints(exposures: pl.DataFrame, *, other: bool = False) -> pl.Series:
    """Hash each exposure's series, id and arm, or the arm that it is not in."""
    # In NumPy, since this runs for every small chunk, where each step of Polars costs more than the arithmetic.
    marks = (exposures["treatment"].to_numpy() != other) * hash_word("treated")
    return pl.Series(
        "print", exposures["key"].to_numpy() ^ exposures["series"].to_numpy().view(np.uint64) ^ marks
    )


def first_exposures(
    exposures: pl.DataFrame,
    settled: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the exposures that follow no other of their id closely, and tallies of the rest.

    Their windows cannot overlap, so no outcome is credited twice. `settled` are pieces of the `people` who came before.
    """
    new = people(exposures)
    is_among_new = pl.col("print").is_in(new["print"].implode())
    old = stack(piece.filter(is_among_new) for piece in settled if piece.height)
    suspects = repeated(rows["print"].to_numpy() for rows in (new, old) if rows.height)
    if not len(suspects):
        return exposures, pl.DataFrame()
    new = new.with_columns(exposures.select(window=attribution(names, settings))).with_row_index("row")
    new = new.filter(pl.col("print").is_in(suspects.implode())).sort("time", maintain_order=True)
    old = old.sort("time", maintain_order=True) if old.height else old
    repeats = pl.concat(
        with_first(stack([old, rows]), exposure_gap(window, settings)).drop_nulls("row")
        for (window,), rows in new.group_by("window")
    )
    aside = exposures.select("series", "time")[repeats["row"]].with_columns(repeats["differs"])
    reason = pl.when("differs").then(pl.lit(CONFLICT)).otherwise(pl.lit(REPEATED_EXPOSURE))
    return without(exposures, repeats["row"]), tally(aside, reason, settings.evaluate_every)


def attribute(
    exposures: pl.DataFrame,
    outcomes: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> Events:
    """Turn matured exposures into uplift events, each with the first outcome in its window, or else 0.

    The events have the `SOURCE` of that outcome, or nulls, until `conversions.screen` has seen them. Other values at
    its very time are tallied as conflicts. Outcomes come in pieces, to bound memory.
    """
    found = stack(candidates(exposures, outcomes, names, settings))
    outcome, tallies = pl.zeros(exposures.height, pl.Float64, eager=True), pl.DataFrame()
    source = [pl.repeat(None, exposures.height, dtype=pl.Int64, eager=True).alias(name) for name in SOURCE]
    if found.height:
        found = found.sort("row", "time", maintain_order=True)
        first = found.unique("row", keep="first", maintain_order=True)
        outcome = outcome.scatter(first["row"], first["outcome"])
        source = [column.scatter(first["row"], first[column.name]) for column in source]
        if first.height < found.height:
            rivals = found.join(first, on=["row", "time"], nulls_equal=True)
            rows = rivals.filter(pl.col("outcome") != pl.col("outcome_right"))["row"]
            tallies = tally(
                exposures.select("series", "time")[rows], pl.lit(CONFLICT), settings.evaluate_every
            )
    return Events(dict(names), uplift=exposures.with_columns(*source, outcome=outcome), tallies=tallies)


def any_meet(
    exposures: pl.DataFrame,
    outcomes: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> bool:
    """Tell whether any outcome falls in the window of any exposure."""
    return any(found.height for found in candidates(exposures, outcomes, names, settings))


def candidates(
    exposures: pl.DataFrame,
    outcomes: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> Iterator[pl.DataFrame]:
    """Yield in order the outcomes in each `row`'s window, which opens `grace` early for clocks that differ."""
    if not exposures.height:
        return
    windows = pl.DataFrame(
        [
            (series, scope, settings.rules(names[series]).attribution)
            for series in exposures["series"].unique()
            for scope in scopes_serving(names[series])
        ],
        schema={"series": pl.Int64, "scope": pl.Int64, "window": pl.Int64},
        orient="row",
    )
    own, linked = exposures.select("key", "series", exposed="time").with_row_index("row"), link(exposures)
    # Release 0.1.0 stored the outcome of id 7.0 under that spelling's hash alone, which no migration can reverse.
    asking = pl.concat([own.with_columns(linked), own.filter(linked != own["key"])])
    delay = (pl.col("time") - pl.col("exposed")).fill_null(0)
    for piece in outcomes:
        if piece.height:
            tier = pl.col("tier").fill_null(0) if "tier" in piece.columns else pl.lit(0)
            yield (
                asking.join(piece.with_row_index("place"), on="key")
                .join(windows, on=["series", "scope"])
                .filter(delay.is_between(-settings.grace, pl.col("window")))
                .sort("place")
                .select("row", "series", "time", "outcome", "scope", tier=tier.cast(pl.Int64))
            )

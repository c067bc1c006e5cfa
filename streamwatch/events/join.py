"""Joins by id: halves into pairs, and exposures with their delayed outcomes.

A join runs once its time is over, on all the rows at once. It so depends neither on the order in which they
came nor on their partitions.
"""

from collections.abc import Iterable, Mapping

import polars as pl

from streamwatch.events.batch import Events, stack
from streamwatch.events.hashing import hash_text
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import Millis


def pair_halves(
    halves: pl.DataFrame,
    names: Mapping[int, SeriesKey],
    settings: Settings,
    wait: Millis | None = None,
    before: Millis | None = None,
) -> tuple[Events, pl.DataFrame]:
    """Settle the halves from before a time: their pairs and tallies, and the halves that still wait.

    A pair has the time of its earlier half. Halves more than `wait` apart do not meet.
    """
    halves = halves.with_row_index("row").with_columns(link=pl.col("key") ^ pl.col("series").cast(pl.UInt64))
    shared = [name for name in halves.columns if name not in ("row", "link", "series", "key", "arm")]
    a = halves.filter(~pl.col("arm"))
    b = halves.filter(pl.col("arm")).select("link", pl.col("row", *shared).name.suffix("_b"))
    met = a.join(b, on="link").with_columns(gap=(pl.col("time") - pl.col("time_b")).abs().fill_null(0))
    if wait is not None:
        met = met.filter(pl.col("gap") <= wait)
    if met["link"].n_unique() < met.height:  # An id came again later: each half takes its nearest.
        met = met.sort("gap", "time", "score", "score_b").unique("row", keep="first", maintain_order=True)
        met = met.unique("row_b", keep="first")
    met = met.with_columns(time=pl.min_horizontal("time", "time_b"))
    due = pl.lit(True) if before is None else pl.col("time") < before
    met = met.filter(due)
    fitting = met.filter(_belong_together(met, names, settings))

    def apart_from(pairs: pl.DataFrame) -> pl.Series:
        used = pl.concat([pairs["row"], pairs["row_b"]])
        return pl.repeat(True, halves.height, eager=True).scatter(used.sort(), False)

    # Halves that met but do not fit are settled too, as unmatched.
    waiting = apart_from(met) & halves.with_columns(waits=~due)["waits"]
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
    arm = pl.when("arm").then(pl.lit("unmatched_b")).otherwise(pl.lit("unmatched_a"))
    every = settings.evaluate_every
    tallies = stack([tally(pairs, pl.lit("matched"), every), tally(unmatched, arm, every)])
    return Events(dict(names), pairs=pairs, tallies=tallies), halves.filter(waiting).drop("row", "link")


def _belong_together(met: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings) -> pl.Expr:
    fits = pl.lit(True)
    limits = {series: settings.rules(key).pair_tolerance for series, key in names.items()}
    if limits := {series: limit for series, limit in limits.items() if limit is not None}:
        limit = pl.col("series").replace_strict(limits, default=None, return_dtype=pl.Int64)
        fits &= (pl.col("gap") <= limit).fill_null(True)
    if "context_hash" in met.columns:
        fits &= (pl.col("context_hash") == pl.col("context_hash_b")).fill_null(True)
    return fits


def tally(rows: pl.DataFrame, name: pl.Expr, every: Millis) -> pl.DataFrame:
    """The rows counted per series and interval, in the form of `Events.tallies`."""
    keys = rows.select("series", time=pl.col("time") // every * every).with_columns(
        rows.with_columns(tally=name)["tally"]
    )
    return keys.group_by("series", "time", "tally").agg(count=pl.len().cast(pl.Int64))


def _scope(experiment: str | None, metric: str | None) -> int:
    return SeriesKey.of(experiment or "", metric or "").id


def scope_of(outcomes: pl.DataFrame) -> pl.Series:
    """Which exposures of its id an outcome serves: those of the experiment and metric that it names, if any.

    A version is ignored, because an outcome belongs to the version that predicted it.
    """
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
    """How long after each exposure its outcome may come."""
    return pl.col("series").replace_strict({id: settings.rules(key).attribution for id, key in names.items()})


def outcomes_complete_until(as_of: Millis | None, latest: Millis, has_outcomes: bool) -> Millis | None:
    """Of a finite input whose last event is at `latest`. None where its outcomes seem to have been left out."""
    if as_of is not None:
        return as_of
    return latest if has_outcomes else None


def link(rows: pl.DataFrame) -> pl.Series:
    """The key on which an exposure and its outcome meet. Some writers turn the id 7 into 7.0."""
    if not rows["id"].str.ends_with(".0").any():
        return rows["key"]
    is_exact = pl.col("id").str.contains(r"^-?\d{1,15}\.0$")  # A longer float may be another id, rounded.
    whole = hash_text(pl.col("id").str.strip_suffix(".0"))
    return rows.select(key=pl.when(is_exact).then(whole).otherwise("key")).to_series()


def attribute(
    exposures: pl.DataFrame,
    outcomes: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> pl.DataFrame:
    """Matured exposures as uplift events: each with the first outcome in its window, or else 0.

    The window opens `grace` early, for clocks that differ. Outcomes come in pieces, to bound memory.
    """
    exposures = exposures.with_row_index("row")
    present = {series: names[series] for series in exposures["series"].unique()}
    windows = pl.DataFrame(
        [
            (series, _scope(experiment, metric), settings.rules(key).attribution)
            for series, key in present.items()
            for experiment in (key.experiment, None)
            for metric in (key.metric, None)
        ],
        schema={"series": pl.Int64, "scope": pl.Int64, "window": pl.Int64},
        orient="row",
    )
    own, linked = exposures.select("row", "key", "series", exposed="time"), link(exposures)
    # Outcomes that release 0.1.0 stored are under the key of their own spelling.
    asking = pl.concat([own.with_columns(linked), own.filter(linked != own["key"])])
    delay = (pl.col("time") - pl.col("exposed")).fill_null(0)
    found = stack(
        asking.join(piece, on="key")
        .join(windows, on=["series", "scope"])
        .filter(delay.is_between(-settings.grace, pl.col("window")))
        .select("row", "time", "outcome")
        for piece in outcomes
        if piece.height
    )
    outcome = pl.zeros(exposures.height, pl.Float64, eager=True)
    if found.height:
        first = found.sort("row", "time", "outcome").unique("row", keep="first", maintain_order=True)
        outcome = outcome.scatter(first["row"], first["outcome"])
    return exposures.drop("row").with_columns(outcome=outcome)

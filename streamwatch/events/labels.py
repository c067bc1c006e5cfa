"""Joins predictions with their labels by id. A label serves every prediction of its id within its scope."""

from collections.abc import Iterable, Mapping

import polars as pl

from streamwatch.events.attribution import link, scopes_serving
from streamwatch.events.batch import stack
from streamwatch.events.losses import DELAY, with_missing_label
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings

_FOR_EVER = 2**62


def with_labels(
    predictions: pl.DataFrame,
    labels: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
) -> pl.DataFrame:
    """Give each prediction its `label` and `DELAY`, or nulls. Labels come in pieces, to bound memory.

    Of several labels it takes the first since the prediction, or else the last before it. Under `missing_label`,
    a label has to come within `attribution`, as an outcome has, and a prediction without one gets that label.
    """
    assumed = with_missing_label({id: names[id] for id in predictions["series"].unique()}, settings)
    label = pl.repeat(None, predictions.height, dtype=pl.Float64, eager=True)
    delay = label.cast(pl.Int64)
    if (found := _candidates(predictions, labels, names, settings, assumed)).height:
        if found["row"].n_unique() < found.height:
            order = pl.col(DELAY) < -settings.grace, pl.col(DELAY).abs(), "piece", "place"
            found = found.sort(order).unique("row", keep="first")
        label, delay = label.scatter(found["row"], found["label"]), delay.scatter(found["row"], found[DELAY])
    rows = predictions.with_columns(delay.alias(DELAY), joined=label)
    choices = [pl.col("joined")]
    if "label" in rows.columns:  # It came with the prediction.
        rows = rows.with_columns(pl.when(pl.col("label").is_null()).then(DELAY).otherwise(0).alias(DELAY))
        choices.insert(0, pl.col("label"))
    if assumed:
        choices.append(pl.col("series").replace_strict(assumed, default=None, return_dtype=pl.Float64))
    return rows.with_columns(label=pl.coalesce(choices)).drop("joined")


def _candidates(
    predictions: pl.DataFrame,
    labels: Iterable[pl.DataFrame],
    names: Mapping[int, SeriesKey],
    settings: Settings,
    assumed: Mapping[int, float],
) -> pl.DataFrame:
    """List the labels that could serve each `row`."""
    present = {id: names[id] for id in predictions["series"].unique()}
    windows = pl.DataFrame(
        [
            (
                id,
                scope,
                *(
                    (-settings.grace, settings.rules(key).attribution)
                    if id in assumed
                    else (-_FOR_EVER, _FOR_EVER)
                ),
            )
            for id, key in present.items()
            for scope in scopes_serving(key)
        ],
        schema=dict.fromkeys(("series", "scope", "since", "until"), pl.Int64),
        orient="row",
    )
    serves_all = scopes_serving(next(iter(present.values())))[-1]
    asking = predictions.select(link(predictions), "series", predicted="time").with_row_index("row")
    found = []
    for number, piece in enumerate(piece for piece in labels if piece.height):
        met = asking.join(piece.select("key", "scope", "time", "label").with_row_index("place"), on="key")
        met = met.with_columns((pl.col("time") - pl.col("predicted")).fill_null(0).alias(DELAY))
        if assumed or not (met["scope"] == serves_all).all():
            met = met.join(windows, on=["series", "scope"]).filter(pl.col(DELAY).is_between("since", "until"))
        found.append(met.select("row", "label", DELAY, "place", piece=number))
    return stack(found)

"""Joins predictions with their labels by id. A label serves every prediction of its id within its scope."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from streamwatch.events.attribution import link, scopes_serving
from streamwatch.events.batch import constant, stack
from streamwatch.events.grouping import matching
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
    present = {id: names[id] for id in predictions["series"].unique()}
    assumed = with_missing_label(present, settings)
    found = _candidates(predictions, labels, present, settings, assumed)
    if not found.height:
        label, delay = (constant(None, dtype, predictions.height) for dtype in (pl.Float64, pl.Int64))
    else:
        if np.bincount(found["row"].to_numpy()).max() > 1:
            order = pl.col(DELAY) < -settings.grace, pl.col(DELAY).abs(), "piece", "place"
            found = found.sort(order).unique("row", keep="first")
        places = np.full(predictions.height, found.height)
        places[found["row"].to_numpy()] = np.arange(found.height)
        chosen = found["label", DELAY]
        label, delay = chosen.vstack(chosen.clear(1)).rechunk()[places]
    if "label" in predictions.columns:  # It came with the prediction.
        own = predictions["label"]
        label, delay = own.fill_null(label), delay.set(own.is_not_null(), 0)
    if assumed:
        label = label.fill_null(
            predictions["series"].replace_strict(assumed, default=None, return_dtype=pl.Float64)
        )
    return predictions.with_columns(delay.alias(DELAY), label=label)


def _candidates(
    predictions: pl.DataFrame,
    labels: Iterable[pl.DataFrame],
    present: Mapping[int, SeriesKey],
    settings: Settings,
    assumed: Mapping[int, float],
) -> pl.DataFrame:
    """List the labels that could serve each `row`. The predictions are of the series that are `present`."""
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
    keys, asking = link(predictions).to_numpy(), predictions["series", "time"].rechunk()
    found = []
    for number, piece in enumerate(piece for piece in labels if piece.height):
        row, place = map(pl.Series, ("row", "place"), matching(keys, piece["key"].to_numpy()))
        own, met = asking[row], piece["scope", "time", "label"].rechunk()[place]
        met = met.hstack([row, place, own["series"], (met["time"] - own["time"]).fill_null(0).alias(DELAY)])
        if assumed or not (met["scope"] == serves_all).all():
            met = met.join(windows, on=["series", "scope"]).filter(pl.col(DELAY).is_between("since", "until"))
        found.append(met.select("row", "label", DELAY, "place", piece=number))
    return stack(found)

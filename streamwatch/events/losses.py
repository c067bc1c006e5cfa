"""Turns labelled predictions into pairs of losses, and any two predictions into their disagreement."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from streamwatch.events.batch import Events, by_interval, per_series, stack, tally
from streamwatch.events.hashing import hash_text
from streamwatch.events.reasons import INVALID_LABEL
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings

# Counts of a loss series: its predictions, those that got a label, and the sum of the seconds that this took
LABEL_TALLIES = PREDICTED, LABELLED, LABEL_DELAY = "predicted", "labelled", "label_delay_seconds"
DELAY = "delay"  # A column of rows that were labelled by a join: the milliseconds from prediction to label
# The log-loss takes a probability to be at least this far from 0 and 1, which bounds it by 16.1.
LEAST_PROBABILITY = 1e-7
_CLASSES = 2**53  # Codes of class names start here, where floats stop being exact.
_A, _B, _LABEL = pl.col("prediction_a"), pl.col("prediction_b"), pl.col("label")


def class_codes(names: pl.Series) -> pl.Series:
    """Code class names as numbers, so that they are stored, compared and hashed as any prediction is."""
    code = (hash_text(pl.first().str.strip_chars()) // 2**12 * 2 + _CLASSES).cast(pl.Float64)
    return names.to_frame().select(code).to_series()


def _is_class(value: pl.Expr) -> pl.Expr:
    return value % 1 == 0


def _is_number(value: pl.Expr) -> pl.Expr:
    return value.abs() < _CLASSES


def _is_probability(value: pl.Expr) -> pl.Expr:
    return value.is_between(0, 1)


def _log_loss(prediction: pl.Expr) -> pl.Expr:
    chance = pl.when(_LABEL == 1).then(prediction).otherwise(1 - prediction)
    return 0 - chance.clip(LEAST_PROBABILITY).log()


def _accuracy(prediction: pl.Expr) -> pl.Expr:
    chosen = pl.when(_is_probability(prediction)).then(prediction >= 0.5).otherwise(prediction)
    return (chosen == _LABEL).cast(pl.Float64)


_FORMULAS: dict[str | None, Callable[[pl.Expr], pl.Expr]] = {
    "log_loss": _log_loss,
    "brier": lambda prediction: (prediction - _LABEL) ** 2,
    "accuracy": _accuracy,
    "absolute_error": lambda prediction: (prediction - _LABEL).abs(),
    "squared_error": lambda prediction: (prediction - _LABEL) ** 2,
}


def prediction_fits(loss: str | None, prediction: pl.Expr) -> pl.Expr:
    if loss == "accuracy":
        return _is_probability(prediction) | _is_class(prediction)
    return _is_probability(prediction) if loss in ("log_loss", "brier") else _is_number(prediction)


def label_fits(loss: str | None) -> pl.Expr:
    is_binary = (_LABEL == 0) | (_LABEL == 1)
    if loss == "accuracy":
        return is_binary | (_is_class(_LABEL) & _is_class(_A) & _is_class(_B))
    return is_binary if loss in ("log_loss", "brier") else _is_number(_LABEL)


def loss_series(names: Mapping[int, SeriesKey], settings: Settings) -> dict[str | None, dict[int, SeriesKey]]:
    """Return, for each loss, the series in which the predictions of each series of disagreement are judged."""
    found: dict[str | None, dict[int, SeriesKey]] = {}
    for id, key in names.items():
        for judged_in in settings.losses(key):
            found.setdefault(judged_in.loss, {})[id] = judged_in
    return found


def _moved(rows: pl.DataFrame, keys: Mapping[int, SeriesKey]) -> pl.DataFrame:
    """Keep the rows of these series, and move each to the series that its own is mapped to."""
    ids = {id: key.id for id, key in keys.items()}
    return rows.with_columns(per_series(rows["series"], ids)).drop_nulls("series")


def for_losses(rows: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings) -> pl.DataFrame:
    """Copy the rows of each series of disagreement to its losses, and leave out all others."""
    return stack(_moved(rows, keys) for keys in loss_series(names, settings).values() if rows.height)


def judged(rows: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings) -> Events:
    """Make a pair of each loss from predictions with their label, and count the labels and their delay.

    A null `DELAY` marks a label that was assumed. Without that column, the labels came with their predictions.
    """
    every, pairs, tallies, named = settings.evaluate_every, [], [], dict(names)
    delay = pl.col(DELAY) if DELAY in rows.columns else pl.lit(0)
    for loss, keys in loss_series(names, settings).items():
        named |= {key.id: key for key in keys.values()}
        if not rows.height:
            continue
        own = _moved(rows, keys).with_columns(delay.cast(pl.Int64).alias(DELAY), fits=label_fits(loss))
        if not own["fits"].all():
            tallies.append(tally(own.filter(~pl.col("fits")), pl.lit(INVALID_LABEL), every))
            own = own.filter("fits")
        seconds = (pl.col(DELAY).clip(0) + 500) // 1000
        sums = by_interval(
            own, every, **{LABELLED: pl.col(DELAY).count().cast(pl.Int64), LABEL_DELAY: seconds.sum()}
        )
        tallies.append(sums.unpivot(index=["series", "time"], variable_name="tally", value_name="count"))
        context = pl.col(r"^(series|time|key|id|unit|segment\..*)$")
        pairs.append(own.select(context, score_a=_FORMULAS[loss](_A), score_b=_FORMULAS[loss](_B)))
    return Events(named, pairs=stack(pairs), tallies=stack(tallies))


def predicted(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Count predictions, in the form of `Events.tallies`."""
    if not rows.height:
        return pl.DataFrame()
    counts = by_interval(rows, settings.evaluate_every, count=pl.len().cast(pl.Int64))
    return counts.select("series", "time", tally=pl.lit(PREDICTED), count="count")


def disagreements(rows: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings) -> pl.DataFrame:
    """Measure how far B's prediction is from A's. Two classes are 0 or 1 apart, whatever numbers they have."""
    if not rows.height:
        return pl.DataFrame()
    only_classes = [id for id, key in names.items() if {*settings.rules(key).loss} == {"accuracy"}]
    is_named = pl.col("series").is_in(only_classes) & ~(_is_probability(_A) & _is_probability(_B))
    return rows.select(
        pl.col("^(series|time|key|unit)$"),
        score_a=pl.when(is_named).then(0.0).otherwise(_A),
        distance=pl.when(is_named).then(_A != _B).otherwise((_B - _A).abs()),
    )


def split(rows: pl.DataFrame, series: list[int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows of these series, and the rest."""
    if not (series and rows.height):
        return pl.DataFrame(), rows
    is_among = rows["series"].is_in(series)
    return (rows, rows.clear()) if is_among.all() else (rows.filter(is_among), rows.filter(~is_among))


def with_missing_label(names: Mapping[int, SeriesKey], settings: Settings) -> dict[int, float]:
    """Return the label that each series of predictions assumes where none comes, if it assumes any."""
    assumed = {id: settings.rules(key).missing_label for id, key in names.items() if key.is_disagreement}
    return {id: label for id, label in assumed.items() if label is not None}


def route_predictions(events: Events, settings: Settings) -> tuple[Events, pl.DataFrame]:
    """Take de-duplicated or freshly paired predictions as far as they can go without a join.

    Return the events with the disagreements, the pairs of those that have a label, and the others as `predictions`.
    Their tallies are returned apart, in the series of the losses, since those may be far behind.
    """
    names = events.names
    if not (owners := [id for id, key in names.items() if settings.losses(key)]):
        return events, pl.DataFrame()
    paired, pairs = split(events.pairs, owners)
    tallies, other_tallies = split(events.tallies, owners)
    waiting = [
        events.predictions,
        paired.rename({"score_a": "prediction_a", "score_b": "prediction_b"}, strict=False),
    ]
    distances = stack(disagreements(rows, names, settings) for rows in (*waiting, events.labelled))
    # Where no label means 0, those that have one wait as well, or the latest intervals would have no zeros.
    early, labelled = split(events.labelled, list(with_missing_label(names, settings)))
    if early.height:
        has_id = pl.col("id").is_not_null() if "id" in early.columns else pl.lit(False)
        waiting, labelled = [*waiting, early.filter(has_id)], stack([labelled, early.filter(~has_id)])
    done = judged(labelled, names, settings)
    routed = replace(
        events,
        names=done.names,
        pairs=stack([pairs, done.pairs]),
        tallies=stack(
            [other_tallies, done.tallies, for_losses(predicted(labelled, settings), names, settings)]
        ),
        disagreements=distances,
        labelled=pl.DataFrame(),
        predictions=stack(waiting),
    )
    return routed, for_losses(tallies, names, settings)

"""The kinds of event. Parsing, de-duplication, the store and the joins' clocks all derive from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from streamwatch.settings.experiment import Rules
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

Has: TypeAlias = Callable[..., pl.Series]  # Tells which rows have any of the named fields.


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # Of its frame in `Events`, and of its rows in the store
    values: tuple[str, ...]
    required: tuple[str, ...]
    recognise: Callable[[Has, pl.Series], pl.Series]  # Also gets the rows that are of an earlier kind.
    owner: str = "series"  # Or "scope", for rows that serve any series with their id (see `scope_of`)
    sides: tuple[str, ...] = ()  # Boolean fields that tell the rows of one id apart
    id_recurs: bool = False  # The id is a person, who may come again. Only the same moment makes a copy.
    # How long its rows wait for a join: after their interval, and at least after their arrival
    wait: Callable[[Settings, Rules], tuple[Millis, Millis]] | None = None
    joins_on_arrival: bool = False  # Its rows wait for their partner, and not for a time.
    batch_rows: int | None = None  # A worker saves once it holds so many, to bound its memory.


def is_scored(has: Has) -> pl.Series:
    """Tell which rows have a score, a treatment or an outcome. Any prediction or label beside those is ignored."""
    return has(*_SCORES, *_COUNTS, "score") | _is_assigned(has) | (has("outcome") & ~has(*_PREDICTIONS))


def _has_one_prediction(has: Has) -> pl.Series:
    return has("prediction") & ~has(*_PREDICTIONS) & ~is_scored(has)


def _is_assigned(has: Has) -> pl.Series:
    """Tell which rows are of a randomised test. Beside other values, a treatment alone does not make them so."""
    is_other = has(*_SCORES, *_COUNTS, "score", *_PREDICTIONS) | (
        has("prediction", "label") & ~has("outcome")
    )
    return has("uplift_score") | (has("treatment") & (~is_other | (has("propensity") & has("outcome"))))


def _outcome_wait(settings: Settings, _: Rules) -> tuple[Millis, Millis]:
    """An outcome is kept until the last exposure that it could serve has matured."""
    wait = settings.longest_attribution + settings.grace + settings.evaluate_every
    return wait, wait


_SCORES, _COUNTS = ("score_a", "score_b"), ("clicks_a", "impressions_a", "clicks_b", "impressions_b")
_PREDICTIONS = ("prediction_a", "prediction_b")
_RANKING = ("uplift_score", "treatment", "propensity", "predicted_control", "predicted_treated")

PAIRS = Kind("pairs", _SCORES, _SCORES, lambda has, _: has(*_SCORES))
COUNTS = Kind("counts", _COUNTS, _COUNTS, lambda has, taken: has(*_COUNTS) & ~taken)
UPLIFT = Kind(
    "uplift",
    values=(*_RANKING, "outcome"),
    required=("treatment",),
    recognise=lambda has, _: _is_assigned(has) & has("outcome"),
)
EXPOSURES = Kind(
    "exposures",
    values=_RANKING,
    required=("treatment", "id"),
    recognise=lambda has, _: _is_assigned(has) & ~has("outcome"),
    id_recurs=True,
    wait=lambda settings, rules: (rules.attribution, min(rules.attribution, settings.shortest_silence)),
    batch_rows=100_000,
)
LABELLED = Kind(
    "labelled",
    values=(*_PREDICTIONS, "label"),
    required=_PREDICTIONS,
    recognise=lambda has, taken: ~taken & has(*_PREDICTIONS) & has("label") & ~is_scored(has),
)
PREDICTIONS = Kind(
    "predictions",
    values=_PREDICTIONS,
    required=(*_PREDICTIONS, "id"),
    recognise=lambda has, taken: ~taken & has(*_PREDICTIONS) & ~is_scored(has),
    joins_on_arrival=True,
    batch_rows=500_000,
)
# Once it is validated, such a row is a half whose score is the prediction, and is paired as any other.
ONE_PREDICTION = Kind(
    "halves",
    values=("arm", "prediction", "context_hash"),
    required=("prediction", "arm", "id"),
    recognise=lambda has, taken: ~taken & _has_one_prediction(has),
)
HALVES = Kind(
    "halves",
    values=("arm", "score", "context_hash"),
    required=("score", "arm", "id"),
    recognise=lambda has, taken: ~taken & (has("score") | (has("arm") & ~has("outcome"))),
    sides=("arm",),
    wait=lambda settings, _: (settings.pair_wait, min(settings.pair_wait, settings.window)),
    batch_rows=200_000,
)
OUTCOMES = Kind(
    "outcomes",
    values=("outcome",),
    required=("id",),
    recognise=lambda has, taken: ~taken & has("outcome"),
    owner="scope",
    id_recurs=True,
    wait=_outcome_wait,
)
LABELS = Kind(
    "labels",
    values=("label",),
    required=("id",),
    recognise=lambda has, taken: has("label") & (~taken | _has_one_prediction(has)),
    owner="scope",
    joins_on_arrival=True,
    batch_rows=500_000,
)

RECOGNISED = (
    PAIRS,
    COUNTS,
    UPLIFT,
    EXPOSURES,
    LABELLED,
    PREDICTIONS,
    ONE_PREDICTION,
    HALVES,
    OUTCOMES,
    LABELS,
)
KINDS = tuple(kind for kind in RECOGNISED if kind is not ONE_PREDICTION)  # Each has a frame in `Events`.
PREDICTED = (LABELLED, PREDICTIONS, ONE_PREDICTION)
WAITING = tuple(kind for kind in KINDS if kind.wait or kind.joins_on_arrival)
SCOPED = tuple(kind for kind in WAITING if kind.owner == "scope")
WAITING_IN_SERIES = tuple(kind for kind in WAITING if kind not in SCOPED)

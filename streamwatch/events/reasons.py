"""Why a record can be set aside, and what to do about it."""

from collections.abc import Mapping

DUPLICATE = "duplicate"
CONFLICT = "conflicting_duplicate"
REPEATED_EXPOSURE = "repeated_exposure"
AMBIGUOUS_OUTCOME = "ambiguous_outcome"
TOO_LATE = "too_late"
UNUSED_OUTCOME = "unused_outcome"
LATE_EXPOSURE = "late_exposure"
OUTCOME_PENDING = "outcome_pending"
OUTCOME_UNKNOWN = "outcome_unknown"
UNLABELLED = "unlabelled"
INVALID_LABEL = "invalid_label"
_NEEDS_LOSS = "Predictions and labels are read only with `loss` (for files, `--loss`)"
SAY_IF_DELAYED = (
    "If such records are the exposures' outcomes, set `delayed_outcomes: true` in the mapping "
    "(for files, `--delayed-outcomes`)."
)

HINTS = {
    "tombstone": "The record has no value.",
    "too_large": "The record is larger than `limits.record_bytes`.",
    "too_deep": "The record is nested about 1,000 levels deep or more.",
    "invalid_json": "The record is not JSON in UTF-8.",
    "not_an_object": "The record is JSON, but no object.",
    "wrong_type": "A field holds a list or an object. Give the path of a value in it, such as `scores.0`, "
    "or map it to null.",
    "needs_schema_registry": "The record looks like Avro, Protobuf or JSON Schema from a schema registry. "
    "Install the `registry` extra and set `source.kafka.registry`.",
    "unknown_schema": "The schema registry does not know the record's schema. Check `source.kafka.registry`.",
    "undecodable": "The record does not fit the schema that it names.",
    "ragged_row": "The row has more or fewer fields than the header.",
    "unclosed_quote": "The row opens a quote that is not closed.",
    "total_row": "The row is a total under the table, and no event.",
    "missing_experiment": "No `experiment`. Map a field to it, or give it as a constant "
    "(for files, `--set experiment=NAME`).",
    "invalid_name": "An experiment, metric, version or challenger is over 256 bytes long or holds a NUL.",
    "no_scores": "None of an event's value fields is there or all are null. Map them "
    "(for files, `--field score_a=COLUMN`), or skip such records with `where`. "
    f"{_NEEDS_LOSS}.",
    "missing_score": f"A score is missing or null. {_NEEDS_LOSS}.",
    "missing_prediction": "One of `prediction_a` and `prediction_b` is missing or null.",
    "missing_loss": f"{_NEEDS_LOSS}, which is never guessed: `log_loss`, "
    "`brier`, `accuracy`, `absolute_error` or `squared_error`.",
    "invalid_prediction": "The prediction does not fit a `loss`. `log_loss` and `brier` take probabilities, "
    "`accuracy` those or classes, and the errors numbers. Map a logit with `scale`.",
    INVALID_LABEL: "The label does not fit the `loss`. Beside probabilities it is 0 or 1, or else `positive` "
    "(for files, `--positive`) names the class that means 1. The errors take numbers.",
    UNLABELLED: "No label came for the prediction, in the input or within `label_wait`. If most are left so, compare "
    "their ids with the labels'. If no label means 0, as for clicks, set `missing_label`.",
    "missing_count": "A count event needs clicks and impressions for both arms.",
    "missing_treatment": "An uplift event needs `treatment`.",
    "missing_arm": "A single `score` or `prediction` needs `arm`.",
    "missing_id": "A half, an exposure, a delayed outcome or a label needs `id`. An uplift event without one needs "
    "`outcome`, and predictions need `label`.",
    "missing_timestamp": "No `timestamp`, though other rows have one.",
    "not_a_number": "A number field holds text that is no number.",
    "not_finite": "A number is NaN or infinite.",
    "number_too_large": "A number is 1e50 or more in size, or a propensity is 1e-50 or less, so that sums of "
    "squares could overflow. If it stands for a missing value, send null instead.",
    "out_of_bounds": "A score is outside the declared `bounds`. Correct them, or map the score with `scale`.",
    "invalid_count": "Counts are whole numbers from 0, with no more clicks than impressions.",
    "invalid_propensity": "A propensity lies strictly between 0 and 1.",
    "unknown_arm": "The value of `arm` is in neither `arm_a`, `arm_b` nor `challengers` of the mapping. "
    "Set both (for files, `--arms A,B`), and other arms are skipped.",
    "unknown_treatment": "The value of `treatment` is in neither `treated` nor `control` of the mapping. "
    "Set both (for files, `--treatments`), and other treatments are skipped.",
    "invalid_timestamp": "Neither RFC 3339 nor an epoch number. Set `time_format` or `time_unit`.",
    "ambiguous_timestamp": "The number looks like a count of days, and as seconds it is in January 1970. "
    "Send a date or an epoch time, or set `time_unit: s` if these are seconds.",
    "future_timestamp": "Ahead of the clock. Check the producer's clock and zone, and `time_unit`.",
    "limit_series": "A new series would pass `limits.series`.",
    "limit_series_per_experiment": "A new series would pass `limits.series_per_experiment`.",
    "limit_pending": "Rows waiting for a join have reached `limits.pending` or `limits.pending_per_series`.",
    "limit_outcomes": "The outcomes and labels that are kept for a join have reached `limits.pending`.",
    LATE_EXPOSURE: "The exposure came after the outcomes of its attribution window were dropped.",
    OUTCOME_PENDING: "The attribution window of an exposure, or of a prediction under `missing_label`, "
    "reaches past the end of the input. "
    "If the outcomes are complete, say up to when with `--as-of`.",
    OUTCOME_UNKNOWN: "The outcomes had stopped while this event could have got one, so it is left out and not taken "
    "as 0. Check their producer, or that the input has all their files, and that they carry the exposures' `id`.",
    UNUSED_OUTCOME: "No outcome meets an exposure, so the outcomes are used for nothing. An exposure has the same "
    "`id` and a `treatment`, and comes up to `attribution` earlier. Halves and pairs take no outcome.",
    AMBIGUOUS_OUTCOME: "A record with `treatment` and `outcome` is a complete event, but an exposure has its `id`. "
    f"{SAY_IF_DELAYED} If they measure something else, give them a `metric` of their own.",
    TOO_LATE: "The event is dated before its series' last baseline reset, or further back than `retention.windows`. "
    "It is not judged.",
    REPEATED_EXPOSURE: "The id was exposed in the same arm within `attribution` before. It counts once.",
    CONFLICT: "The same id came before with other values, and only the first counts. If the id is a user, map it "
    "to `unit` and not to `id` (for files, `--field unit=COLUMN`, even if the column is called id). Halves need an "
    "id for each request, and an exposed id has to stay in one arm. If `arm_b` lists several systems, list them "
    "under `challengers` instead.",
    DUPLICATE: "The same id came before with the same values, for the same series, kind and arm.",
}

# Normal traffic in many topics and files, or else the business of an alert of its own.
HARMLESS = frozenset(
    {
        DUPLICATE,
        TOO_LATE,
        REPEATED_EXPOSURE,
        OUTCOME_PENDING,
        OUTCOME_UNKNOWN,
        UNLABELLED,
        "tombstone",
        "total_row",
    }
)


def faulty(rejected: Mapping[str, int]) -> dict[str, int]:
    return {reason: count for reason, count in rejected.items() if reason not in HARMLESS}


def explain(rejected: Mapping[str, int]) -> list[str]:
    """Return a line per reason, the most frequent first."""
    ranked = sorted(rejected.items(), key=lambda item: -item[1])
    return [f"{count:,} {reason}. {HINTS.get(reason, '')}".strip() for reason, count in ranked]

"""What kind of event a row of fields is, and what can be wrong with it."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_

import polars as pl

from streamwatch.events.mapping import NAN, NUMBERS, UNREADABLE
from streamwatch.sources.table import ERROR

COUNTS = ("clicks_a", "impressions_a", "clicks_b", "impressions_b")
_COVARIATES = ("propensity", "predicted_control", "predicted_treated")
# The fields that hold each kind's values.
VALUES = {
    "pairs": ("score_a", "score_b"),
    "counts": COUNTS,
    "uplift": ("uplift_score", "treatment", "outcome", *_COVARIATES),
    "halves": ("arm", "score", "context_hash"),
    "exposures": ("uplift_score", "treatment", *_COVARIATES),
    "outcomes": ("outcome",),
}
_UNREADABLE_AS = {"arm": "unknown_arm", "treatment": "unknown_treatment", "timestamp": "invalid_timestamp"}
# Squares of a weighted value, which is a product of two such numbers, can still be summed without overflow.
LARGEST = 1e50

Fault = tuple[str, pl.Series]


class FieldMasks:
    """Masks over a frame of fields, any of which may be absent."""

    def __init__(self, fields: pl.DataFrame) -> None:
        self._fields = fields
        self._columns = set(fields.columns)
        self._none = pl.repeat(False, fields.height, eager=True)
        self._given = {
            name: fields[name].is_not_null() | self._unreadable(name)
            for name in (*NUMBERS, "arm", "treatment", "id")
            if name in self._columns
        }
        self.kinds = self._kinds()

    def _has(self, *names: str) -> pl.Series:
        return reduce(or_, [self._given[name] for name in names if name in self._given] or [self._none])

    def _unreadable(self, name: str) -> pl.Series:
        return self._fields[UNREADABLE + name] if UNREADABLE + name in self._columns else self._none

    def _kinds(self) -> dict[str, pl.Series]:
        has = self._has
        pairs, counts, outcome = has("score_a", "score_b"), has(*COUNTS), has("outcome")
        compared = pairs | counts
        # A treatment alone marks an uplift event whose score went missing, unless the record is a pair.
        ranked = has("uplift_score") | (has("treatment") & (~compared | (has("propensity") & outcome)))
        other = ~(compared | ranked)
        halves = other & (has("score") | (has("arm") & ~outcome))
        return {
            "pairs": pairs,
            "counts": counts & ~pairs,
            "uplift": ranked & outcome,
            "halves": halves,
            "exposures": ranked & ~outcome,
            "outcomes": other & ~halves & outcome,
        }

    def reasons(self, more: Iterable[Fault]) -> pl.Series:
        """The first fault of each row; null for a good one."""
        reasons = self._fields[ERROR]
        for reason, mask in (*self._faults(), *more):
            if mask.any():
                reasons = reasons.scatter((mask & reasons.is_null()).arg_true(), reason)
        return reasons

    def _faults(self) -> Iterator[Fault]:
        has, kinds, fields = self._has, self.kinds, self._fields
        no_kind = ~reduce(or_, kinds.values())
        yield from self._lacking("no_scores", no_kind, *NUMBERS)
        for name in fields.columns:
            if name.startswith(UNREADABLE):
                field = name.removeprefix(UNREADABLE)
                reason = _UNREADABLE_AS.get(field, "not_a_number" if field in NUMBERS else "wrong_type")
                yield reason, fields[name] & self._uses(field)
            elif name in NUMBERS and (extreme := ~(fields[name].abs() < LARGEST)).any():
                yield "not_finite", ~fields[name].is_finite() & self._uses(name)
                yield "number_too_large", extreme & self._uses(name)
        ranked = kinds["uplift"] | kinds["exposures"]
        for rows, names in (
            (kinds["pairs"], ["score_a"]),
            (kinds["pairs"], ["score_b"]),
            (kinds["halves"], ["score"]),
            (ranked, ["uplift_score", "propensity"]),
        ):
            yield from self._lacking("missing_score", rows & ~has(*names), *names)
        yield "missing_arm", kinds["halves"] & ~has("arm")
        yield "missing_treatment", ranked & ~has("treatment")
        waits = kinds["halves"] | kinds["exposures"] | kinds["outcomes"]
        yield from self._lacking("missing_id", waits & ~has("id"), "outcome")
        for name in COUNTS:
            yield from self._lacking("missing_count", kinds["counts"] & ~has(name), name)
        if self._columns.issuperset(COUNTS):
            for arm in "ab":
                clicks, impressions = fields[f"clicks_{arm}"], fields[f"impressions_{arm}"]
                broken = (clicks < 0) | (clicks > impressions) | (clicks % 1 != 0) | (impressions % 1 != 0)
                yield "invalid_count", kinds["counts"] & broken
        if "propensity" in self._columns:
            yield "invalid_propensity", ranked & ~fields["propensity"].is_between(0, 1, closed="none")
            yield "number_too_large", ranked & (fields["propensity"] <= 1 / LARGEST)

    def _lacking(self, reason: str, rows: pl.Series, *names: str) -> Iterator[Fault]:
        """Yield a fault of rows that lack a value. NaN in one of the named fields is told as the cause."""
        for name in names:
            if NAN + name in self._columns:
                yield "not_finite", rows & self._fields[NAN + name]
        yield reason, rows

    def of_others(self, field: str) -> pl.Series:
        """Tell which rows are of an unknown arm or treatment, and hold no other event."""
        compared = self.kinds["pairs"] | self.kinds["counts"]
        return self._unreadable(field) & self._uses(field) & ~compared

    def _uses(self, field: str) -> pl.Series:
        """A value that a row's kind ignores does it no harm."""
        users = [self.kinds[kind] for kind, values in VALUES.items() if field in values]
        return reduce(or_, users) if users else ~self._none

    def outside(self, low: pl.Series, high: pl.Series) -> pl.Series:
        """Rows with a score beyond their bounds, which are null where none are declared."""
        scores = [name for name in ("score_a", "score_b", "score") if name in self._columns]
        beyond = (
            ((self._fields[name] < low) | (self._fields[name] > high)) & self._uses(name) for name in scores
        )
        return reduce(or_, beyond, self._none)

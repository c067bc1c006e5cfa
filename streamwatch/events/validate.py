"""Recognises the kind of each row and finds its faults. Arrays from Python are held to the same checks."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple, cast

import polars as pl

from streamwatch.events.batch import constant
from streamwatch.events.kinds import COUNTS, PAIRS, RECOGNISED, Kind
from streamwatch.events.mapping import NAN, NUMBERS, UNREADABLE
from streamwatch.sources.table import ERROR

# The reason for the lack of each required field, in order of precedence
_MISSING_AS = {
    **dict.fromkeys(("score_a", "score_b", "score"), "missing_score"),
    **dict.fromkeys(("prediction_a", "prediction_b"), "missing_prediction"),
    **{name: f"missing_{name}" for name in ("arm", "treatment", "id")},
    **dict.fromkeys(COUNTS.values, "missing_count"),
}
_UNREADABLE_AS = {"arm": "unknown_arm", "treatment": "unknown_treatment", "timestamp": "invalid_timestamp"}
# Squares of a weighted value, which is a product of two such numbers, can still be summed without overflow.
LARGEST = 1e50

Fault = tuple[str, pl.Series]


class Check(NamedTuple):
    reason: str
    expected: str
    passes: Callable[[pl.Series], pl.Series]


NUMBER_CHECKS = (
    Check("not_finite", "a finite number", pl.Series.is_finite),
    Check("number_too_large", f"a number below {LARGEST:g} in size", lambda x: x.abs() < LARGEST),
)
FIELD_CHECKS = {
    **dict.fromkeys(COUNTS.values, (Check("invalid_count", "a count", lambda x: (x >= 0) & (x % 1 == 0)),)),
    "propensity": (
        Check("invalid_propensity", "a number above 0 and below 1", lambda x: (x > 0) & (x < 1)),
        Check("number_too_large", f"a number above {1 / LARGEST:g}", lambda x: x > 1 / LARGEST),
    ),
}


def is_moderate(numbers: pl.Series) -> bool:
    """Tell from its extremes whether a column without NaN passes `NUMBER_CHECKS`."""
    return all(abs(cast("float | None", end) or 0) < LARGEST for end in (numbers.min(), numbers.max()))


class FieldMasks:
    """Selects rows from a frame of fields, any of which may be absent."""

    def __init__(self, fields: pl.DataFrame) -> None:
        self._fields = fields
        self._columns = set(fields.columns)
        self._none = constant(False, pl.Boolean, fields.height)
        self._given = {
            name: fields[name].is_not_null() | self._unreadable(name)
            if fields[name].has_nulls()
            else ~self._none
            for name in (*NUMBERS, "arm", "treatment", "id")
            if name in self._columns
        }

    @cached_property
    def kinds(self) -> dict[Kind, pl.Series]:
        found, taken = {}, self._none
        for kind in RECOGNISED:
            # Most tables have the fields of one or two kinds, and the others cost nothing then.
            found[kind] = kind.recognise(self.has, taken) if self._given.keys() & kind.values else self._none
            taken = taken if found[kind] is self._none else taken | found[kind]
        return found

    def of(self, kinds: Iterable[Kind]) -> pl.Series:
        """Tell which rows are of any of these kinds."""
        masks = [self.kinds[kind] for kind in kinds if self.kinds[kind] is not self._none]
        return reduce(or_, masks or [self._none])

    def has(self, *names: str) -> pl.Series:
        """Tell which rows have any of the fields."""
        return reduce(or_, [self._given[name] for name in names if name in self._given] or [self._none])

    def _unreadable(self, name: str) -> pl.Series:
        return self._fields[UNREADABLE + name] if UNREADABLE + name in self._columns else self._none

    def reasons(self, more: Iterable[Fault]) -> pl.Series:
        """Return the first fault of each row, or null for a good one."""
        reasons = self._fields[ERROR]
        for reason, mask in (*self._faults(), *more):
            if mask.any():
                reasons = reasons.scatter((mask & reasons.is_null()).arg_true(), reason)
        return reasons

    def _faults(self) -> Iterator[Fault]:
        fields = self._fields
        yield from self._lacking("no_scores", ~self.of(RECOGNISED), *NUMBERS)
        for name in fields.columns:
            if name.startswith(UNREADABLE):
                field = name.removeprefix(UNREADABLE)
                reason = _UNREADABLE_AS.get(field, "not_a_number" if field in NUMBERS else "wrong_type")
                yield reason, fields[name] & self._uses(field)
            elif name in NUMBERS and not is_moderate(fields[name]):
                yield from self._failing(name, NUMBER_CHECKS)
        for name, reason in _MISSING_AS.items():
            lacking = self.of(kind for kind in RECOGNISED if name in kind.required) & ~self.has(name)
            # An uplift event whose outcome is NaN looks like an exposure without an id.
            yield from self._lacking(reason, lacking, "outcome" if name == "id" else name)
        for arm in "ab" if self._columns.issuperset(COUNTS.values) else ():
            yield (
                "invalid_count",
                self.kinds[COUNTS] & (fields[f"clicks_{arm}"] > fields[f"impressions_{arm}"]),
            )
        for name in filter(self._columns.__contains__, FIELD_CHECKS):
            yield from self._failing(name, FIELD_CHECKS[name])

    def _failing(self, name: str, checks: Iterable[Check]) -> Iterator[Fault]:
        return ((check.reason, ~check.passes(self._fields[name]) & self._uses(name)) for check in checks)

    def _lacking(self, reason: str, rows: pl.Series, *names: str) -> Iterator[Fault]:
        """Yield a fault of rows that lack a value. NaN in one of the named fields is told as the cause."""
        for name in names:
            if NAN + name in self._columns:
                yield "not_finite", rows & self._fields[NAN + name]
        yield reason, rows

    def of_others(self, field: str) -> pl.Series:
        """Tell which rows are of an unknown arm or treatment, and hold no other event."""
        return self._unreadable(field) & self._uses(field) & ~self.of((PAIRS, COUNTS))

    def _uses(self, field: str) -> pl.Series:
        """Tell which rows use a field. A value that a row's kind ignores does it no harm."""
        users = [kind for kind in RECOGNISED if field in kind.values]
        return self.of(users) if users else ~self._none

    def outside(self, low: pl.Series, high: pl.Series) -> pl.Series:
        """Tell which rows have a score beyond their bounds, which are null where none are declared."""
        scores = [name for name in ("score_a", "score_b", "score") if name in self._columns]
        beyond = (
            ((self._fields[name] < low) | (self._fields[name] > high)) & self._uses(name) for name in scores
        )
        return reduce(or_, beyond, self._none)

"""Finds which segments a range of rows is made of."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import betainc

from streamwatch.events.batch import SEGMENT
from streamwatch.stats.records.pairs import SegmentShare
from streamwatch.summary.histogram import Floats, Integers

SEGMENT_VALUES = 20  # of one field; a rarer one is shown only if it loses
_SHOWN = 3
_NOTABLE = 1.25  # times the overall share


class Field(NamedTuple):
    name: str
    values: list[str]  # commonest first
    codes: Integers  # each row's place in `values`, or one past the end

    def shares(self, rows: slice) -> Floats:
        codes = self.codes[rows]
        return np.bincount(codes, minlength=len(self.values) + 1)[:-1] / len(codes)


def commonest(column: pl.Series) -> list[str | None]:
    counts = column.rename("value").value_counts().sort("count", "value", descending=[True, False])
    return counts["value"].head(SEGMENT_VALUES).to_list()


class Makeup:
    def __init__(self, rows: pl.DataFrame) -> None:
        self.fields = []
        for name in sorted(name for name in rows.columns if name.startswith(SEGMENT)):
            if values := [value for value in commonest(rows[name]) if value is not None]:
                codes = rows[name].replace_strict(values, range(len(values)), default=len(values))
                self.fields.append(Field(name.removeprefix(SEGMENT), values, codes.to_numpy()))
        self._overall = [field.shares(slice(None)) for field in self.fields]
        self._units = rows.get_column("unit", default=None)

    def main(self, rows: slice) -> list[SegmentShare]:
        """List the largest few segments of each field among these rows."""
        return [share for field in self._shares(rows) for share in field[:_SHOWN]]

    def over_represented(self, rows: slice, confidence: float) -> list[SegmentShare]:
        """Find over-represented segments by a binomial test that allows for their number and for repeated units."""
        n = float(rows.stop - rows.start)
        if self._units is not None:
            sizes = self._units[rows].drop_nulls().unique_counts().to_numpy().astype(np.float64)
            n = n * n / (sizes @ sizes + n - sizes.sum())
        allowed = (1 - confidence) / max(sum(len(field.values) for field in self.fields), 1)
        found = [
            each
            for field in self._shares(rows)
            for each in field
            if each.share >= _NOTABLE * each.overall
            and betainc(each.share * n, n - each.share * n + 1, each.overall) < allowed
        ]
        return sorted(found, key=lambda each: each.overall - each.share)[:_SHOWN]

    def _shares(self, rows: slice) -> list[list[SegmentShare]]:
        """List the shares of each field's segments, largest first."""
        found = []
        for field, overall in zip(self.fields, self._overall, strict=True):
            shares = field.shares(rows)
            found.append(
                [
                    SegmentShare(
                        field=field.name, value=field.values[at], share=shares[at], overall=overall[at]
                    )
                    for at in np.argsort(-shares, kind="stable")
                    if shares[at]
                ]
            )
        return found

"""Finds the wanted fields of JSON records where they lie in a batch, without making a Python object of any.

The scan takes only the usual record: strict JSON, with a plain value of the expected type at each wanted path. It
rejects nothing. All other records go to `JsonRecords`, which alone decides what an odd one means.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from streamwatch.sources.json_records import JsonRecords, frame_from
from streamwatch.sources.kafka.automaton import NO_MARK, Automaton
from streamwatch.sources.kafka.columns import texts, with_nulls
from streamwatch.sources.kafka.scanning import (
    ACCEPTED,
    BOOLEAN,
    CELLS,
    COLUMN,
    FRACTION,
    NULL,
    OUTER_MARK,
    STRING,
    WHOLE,
    Floats,
    scan,
)
from streamwatch.sources.spans import Data, Integers, Spans
from streamwatch.sources.table import interleaved
from streamwatch.threads import on_two_cores

_USUAL = {"text": STRING | WHOLE | BOOLEAN, "number": WHOLE | FRACTION | BOOLEAN}
_USUAL_TIME = STRING | WHOLE | FRACTION
_BLOCK = 128  # Records
_PART_BYTES = 2 << 20


class JsonScanner(JsonRecords):
    """This gives the frames of `JsonRecords`, and is quicker where the records are `Spans`."""

    _automaton: Automaton | None = None

    def frame(self, values: Sequence[bytes | None]) -> pl.DataFrame:
        if isinstance(values, Spans) and not self._layout.holders:
            with suppress(pl.exceptions.ComputeError, _MixedError):
                return self._scanned(values)
        return super().frame(list(values))

    def _scanned(self, records: Spans) -> pl.DataFrame:
        # A record with a path that none had before is odd. Decoding it adds the path for the next scan.
        if not self._layout.getters:
            super().frame(list(records[:_BLOCK]))
        present = list(self._layout.getters)
        if not self._automaton or self._automaton.present != present:
            self._automaton = Automaton(list(self._names), present)
        if self._layout.holders or not self._automaton.start:
            return super().frame(list(records))
        kinds = {path: self._wanted[self._names[path]] for path in present}
        sizes = np.where(records.sizes <= self._max_bytes, np.maximum(records.sizes, 0), 0)
        stops, cells, floats = _scan(self._automaton, Spans(records.data, records.starts, sizes))
        is_usual = stops == ACCEPTED
        for (types, *_), kind in zip(cells, kinds.values(), strict=True):
            is_usual &= types & (_USUAL.get(kind, _USUAL_TIME) | NULL) > 0
        if not (count := int(is_usual.sum())):
            return super().frame(list(records))
        if count < len(records):
            cells, floats = cells.compress(is_usual, axis=2), floats.compress(is_usual, axis=1)
        columns = [
            (self._names[path], _column(records.data, kind, cells[number], floats[number]))
            for number, (path, kind) in enumerate(kinds.items())
        ]
        usual = frame_from(columns, count, {})
        if count == len(records):
            return usual
        return interleaved(is_usual, usual, super().frame(list(records[~is_usual])))


class _MixedError(Exception):
    """Some times are text and some are numbers."""


def _scan(automaton: Automaton, records: Spans) -> tuple[Integers, Integers, Floats]:
    """Scan the records. Any that get to an object or a list that is new to the automaton are scanned again."""
    known = np.full((automaton.mark_count, 2), -1)
    for path, mark in automaton.marks.items():
        known[mark, OUTER_MARK] = automaton.marks.get(path[:-1], NO_MARK)
    for column, path in enumerate(automaton.present):
        known[automaton.marks[path], COLUMN] = column
    data, count, columns = np.frombuffer(records.data, np.uint8), len(records), len(automaton.present)
    stops = np.empty(count, np.int64)
    cells, floats = np.empty((columns * CELLS, count), np.int64), np.empty((columns, count))

    def run(rows: Integers) -> None:
        table, start, marks = automaton.table, automaton.start, np.empty((len(known), _BLOCK), np.int64)
        scan(data, records.starts, records.sizes, rows, table, start, known, marks, stops, cells, floats)

    # Records that are read together take as long as the longest, so they are ordered by the logarithm of their size.
    rows = (2 * np.log2(records.sizes + 1, dtype=np.float32)).astype(np.uint8).argsort(kind="stable")
    while len(rows):
        on_two_cores(run, np.array_split(rows, 1 + min(len(data) // _PART_BYTES, len(rows) // _BLOCK)))
        rows = np.flatnonzero(stops > 0)
        rows = rows[np.isin(stops[rows], automaton.explore(np.unique(stops[rows]).tolist()))]
    return stops, cells.reshape(columns, CELLS, count), floats


def _column(data: Data, kind: str, cells: Integers, floats: Floats) -> pl.Series:
    """Build the column that `column_of` would."""
    types, starts, sizes, wholes = cells
    found, is_null = int(np.bitwise_or.reduce(types)) & ~NULL, types == NULL
    if kind != "text" and found & STRING and found != STRING:
        raise _MixedError
    if kind == "text" or found == STRING:
        return texts(Spans(data, starts, sizes))
    if kind != "number" and not found & FRACTION:
        return with_nulls(pl.Series(wholes.copy()), is_null)  # A view would keep all cells.
    if (is_long := np.isnan(floats)).any():
        floats[is_long] = texts(Spans(data, starts, sizes)[is_long]).cast(pl.Float64).to_numpy()
    return with_nulls(pl.Series(floats), is_null)

"""Decodes JSON records into columns.

Each record is decoded on its own, so that a bad one costs only itself, and into a struct that holds only the
wanted paths, so that the rest of a large record is skipped and never built.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streamwatch.sources.paths import Path, at, opened
from streamwatch.sources.table import ERROR, Wanted, stacked

_CHUNK = 4096  # Records decoded at a time: their objects then stay in the processor's cache.
_DECODE_ERRORS = (ValueError, TypeError, RecursionError, msgspec.MsgspecError)
_MISFITS = (TypeError, ValueError, OverflowError)


class _Layout:
    """A layout is a msgspec struct type that decodes a set of paths.

    Reading a column costs time even when it is empty, and most streams use few of the possible fields. So the
    first value at a path that is not `present` fails to decode, which widens the layout. A `closed` layout, the
    quickest, fails on any other key. An open one skips unwanted keys, and types the absent paths as null.

    A struct describes only objects. Where a path has led through a list or text, that part is a `holder`: it is
    decoded whole, and the path is followed from there in Python.
    """

    def __init__(
        self, paths: Sequence[Path], present: Iterable[Path], holders: Iterable[Path], *, closed: bool
    ) -> None:
        self.holders, self.closed = set(holders), closed
        self.present = self.holders.union(present)
        paths = [*paths, *self.holders]
        self.getters: dict[Path, Callable[[list[Any]], list[Any]]] = {}
        self.type = self._struct([path for path in paths if path in self.present or not closed], (), "")
        self.empty = self.type()
        self.decode = msgspec.json.Decoder(self.type).decode

    def _struct(self, paths: Sequence[Path], prefix: Path, attribute: str) -> type[msgspec.Struct]:
        fields: list[tuple[str, Any, Any]] = []
        names = dict.fromkeys(path[len(prefix)] for path in paths)
        for index, name in enumerate(names):
            here, slot = (*prefix, name), f"f{index}"
            below = [path for path in paths if path[: len(here)] == here and path != here]
            if below and here not in self.holders:
                nested = self._struct(below, here, f"{attribute}{slot}.")
                fields.append((slot, nested, msgspec.field(default=nested(), name=name)))
            else:
                fields.append(
                    (slot, Any if here in self.present else None, msgspec.field(default=None, name=name))
                )
                if here in self.present:
                    # Twice as quick as `attrgetter`. The slots are our own names, never a user's.
                    self.getters[here] = eval(f"lambda rows: [row.{attribute}{slot} for row in rows]")
        return msgspec.defstruct("Record", fields, frozen=True, gc=False, forbid_unknown_fields=self.closed)


class JsonRecords:
    def __init__(self, wanted: Wanted, max_bytes: int) -> None:
        self._wanted = wanted
        self._max_bytes = max_bytes
        # "a.b" is a nested field, or a key with a dot in it.
        self._names = {path: name for name in wanted for path in (tuple(name.split(".")), (name,))}
        self._prefixes = {path[:count] for path in self._names for count in range(1, len(path))}
        self._layout = _Layout(list(self._names), (), (), closed=True)

    def frame(self, values: Sequence[bytes | None]) -> pl.DataFrame:
        """Decode one row per record. The `ERROR` column names those that could not be read."""
        return stacked([self._decode(values[rows]) for rows in chunks(len(values))])

    def frame_of(self, objects: Sequence[Mapping[str, Any] | str]) -> pl.DataFrame:
        """Build the same frame from records that are decoded already. A string is the reason why one was not."""
        rows, errors = self._rows(objects, self._convert, lambda record: record)
        return self._columns(rows, errors)

    def _decode(self, values: Sequence[bytes | None]) -> pl.DataFrame:
        oversized = []
        if max(map(len, filter(None, values)), default=0) > self._max_bytes:
            oversized = [index for index, value in enumerate(values) if len(value or b"") > self._max_bytes]
            values = [None if len(value or b"") > self._max_bytes else value for value in values]
        rows, errors = self._rows(values, lambda: self._layout.decode, _parse_leniently)
        return self._columns(rows, errors | dict.fromkeys(oversized, "too_large"))

    def _convert(self) -> Callable[[Any], Any]:
        return partial(msgspec.convert, type=self._layout.type)

    def _rows(
        self, records: Sequence[Any], reader: Callable[[], Callable[[Any], Any]], parse: Callable[[Any], Any]
    ) -> tuple[list[Any], dict[int, str]]:
        rows: list[Any] = []
        errors: dict[int, str] = {}
        remaining = iter(records)
        while len(rows) < len(records):
            try:
                rows.extend(map(reader(), remaining))  # What came before a failure stays in `rows`.
            except _DECODE_ERRORS:
                record = parse(records[len(rows)])
                if isinstance(record, str):
                    errors[len(rows)] = record
                    rows.append(self._layout.empty)
                    continue
                layout = self._layout
                new = {path for path in self._names if at(record, path) is not None} - layout.present
                holders = {one for one in self._prefixes if not isinstance(at(record, one), dict | None)}
                if (is_wider := bool(new or holders - layout.holders)) or layout.closed:
                    self._layout = _Layout(
                        list(self._names),
                        layout.present | new,
                        layout.holders | holders,
                        closed=layout.closed and is_wider,
                    )
                    return self._rows(records, reader, parse)
                rows.append(self._convert()(_nested({path: at(record, path) for path in layout.getters})))
        return rows, errors

    def _values(self, rows: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        """Yield the values of each wanted path that has been seen."""
        for path, getter in self._layout.getters.items():
            values = getter(rows)
            if path in self._names:
                yield self._names[path], values
            if path in self._layout.holders:
                held = list(map(opened, values))
                for inner, name in self._names.items():
                    if inner[: len(path)] == path and (rest := inner[len(path) :]):
                        found = [at(value, rest) for value in held]
                        if found.count(None) < len(found):
                            yield name, found

    def _columns(self, rows: list[Any], errors: dict[int, str]) -> pl.DataFrame:
        columns = (
            (name, column_of(values, self._wanted[name], errors)) for name, values in self._values(rows)
        )
        return frame_from(columns, len(rows), errors)


def chunks(count: int) -> Iterator[slice]:
    """Split rows into those to decode at a time. There is always a first chunk, which gives a frame its columns."""
    return (slice(start, start + _CHUNK) for start in range(0, count or 1, _CHUNK))


def frame_from(found: Iterable[tuple[str, pl.Series]], height: int, errors: dict[int, str]) -> pl.DataFrame:
    """Build a frame with the `ERROR` column. Of two columns of one name, the first has precedence."""
    columns: dict[str, pl.Series] = {}
    for name, column in found:
        columns[name] = (
            pl.select(pl.coalesce(columns[name], column)).to_series() if name in columns else column
        )
    reasons = _nulls(height)
    if errors:
        reasons = reasons.scatter(sorted(errors), [errors[row] for row in sorted(errors)])
    return pl.DataFrame([column.alias(name) for name, column in {**columns, ERROR: reasons}.items()])


def _parse_leniently(value: bytes | None) -> Any:
    """Return the record as a dict, or why it is none. Python's parser also takes the NaN that Python writes."""
    if value is None:
        return "tombstone"
    if value[:1] in (b"\x00", b"\x01"):
        return "needs_schema_registry"
    try:
        record = json.loads(value.decode("utf-8-sig"))
    except RecursionError:
        return "too_deep"
    except ValueError:
        return "invalid_json"
    return record if isinstance(record, dict) else "not_an_object"


def _nested(values: dict[Path, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for path, value in values.items():
        parent = record
        for name in path[:-1]:
            parent = parent.setdefault(name, {})
        parent[path[-1]] = value
    return record


def column_of(values: list[Any], kind: str, errors: dict[int, str]) -> pl.Series:
    """Build a column in a type that is usual for the values' kind, else as text."""
    with suppress(*_MISFITS):
        if kind == "text":
            return _texts(values)
        return pl.Series(values, dtype=pl.Float64) if kind == "number" else _times(values)
    column = _nulls(len(values))
    if kind == "number":  # Most will be numbers all the same, and Polars writes those quickly.
        with suppress(*_MISFITS):
            column = pl.Series(values, dtype=pl.Float64, strict=False).cast(pl.String)
    rows = np.flatnonzero(column.is_null().to_numpy()).tolist()
    texts = [_text(values[row]) for row in rows]
    for row, text in zip(rows, texts, strict=True):
        if text is None and values[row] is not None:
            errors.setdefault(row, "wrong_type")
    return column.scatter(rows, pl.Series(texts, dtype=pl.String)) if rows else column


def _nulls(count: int) -> pl.Series:
    return pl.Series([None], dtype=pl.String).new_from_index(0, count)


def _texts(values: list[Any]) -> pl.Series:
    with suppress(TypeError):
        return pl.Series(values, dtype=pl.String)
    # Polars would take true for 1, and a value has to be spelt alike whatever stands beside it.
    dtype = pl.Boolean if bool in set(map(type, values)) else pl.Int64
    return pl.Series(values, dtype=dtype).cast(pl.String)


def _times(values: list[Any]) -> pl.Series:
    for dtype in (pl.Int64, pl.Float64):
        with suppress(TypeError):
            return pl.Series(values, dtype=dtype)
    return pl.Series(values, dtype=pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None or isinstance(value, dict | list | tuple | np.ndarray) else str(value)

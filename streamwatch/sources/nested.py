"""Follows paths that lead into a column of a table: into its lists, structs, maps or JSON text."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import polars as pl

from streamwatch.sources.json_records import column_of
from streamwatch.sources.paths import at, opened
from streamwatch.sources.table import ERROR, Wanted
from streamwatch.sources.values import plain


def holders(path: str) -> list[str]:
    """List the columns that could hold a path, the longest first: `a.b` and `a` for `a.b.c`."""
    steps = path.split(".")
    return [".".join(steps[:count]) for count in range(len(steps) - 1, 0, -1)]


def with_holders(wanted: Wanted) -> Wanted:
    """Add the columns that a reader has to hand on, so that `unpacked` can look into them."""
    added: Wanted = {holder: "holder" for path in wanted for holder in holders(path)}
    return {**added, **wanted}


def routes(wanted: Wanted, present: Collection[str]) -> dict[str, list[str]]:
    """Group the wanted paths that are no column of their own under the column that holds them."""
    grouped: dict[str, list[str]] = {}
    for path in wanted:
        if path not in present and (holder := next((one for one in holders(path) if one in present), None)):
            grouped.setdefault(holder, []).append(path)
    return grouped


def unpacked(frame: pl.DataFrame, wanted: Wanted) -> pl.DataFrame:
    """Replace the holders in a frame with the wanted paths that lead to a value in them."""
    if grouped := routes(wanted, frame.columns):
        frame = with_paths(frame, {holder: frame[holder] for holder in grouped}, grouped, wanted)
    spare = [name for name, kind in with_holders(wanted).items() if kind == "holder"]
    return frame.drop(spare, strict=False) if spare else frame


def with_paths(
    frame: pl.DataFrame, held: Mapping[str, Iterable[Any]], grouped: Mapping[str, list[str]], wanted: Wanted
) -> pl.DataFrame:
    """Add the paths of `routes` to a frame. A row whose path ends at a list or an object gets an error."""
    errors: dict[int, str] = {}
    columns = {column.name: column for column in frame}
    for holder, paths in grouped.items():
        values = held[holder]
        if isinstance(values, pl.Series):
            values = plain(values)
        if not (isinstance(values, pl.Series) and values.dtype.is_nested()):
            values = list(map(opened, values))  # Once, however many paths lead into it
        for path in paths:
            column = _reached(values, path[len(holder) + 1 :].split("."), wanted[path], errors)
            if column.count():
                columns[path] = column
    if errors:
        reasons = pl.repeat(None, len(column), dtype=pl.String, eager=True).scatter(
            sorted(errors), "wrong_type"
        )
        columns[ERROR] = columns[ERROR].fill_null(reasons) if ERROR in columns else reasons
    return pl.DataFrame(columns)


def _reached(values: pl.Series | list[Any], steps: list[str], kind: str, errors: dict[int, str]) -> pl.Series:
    """Take the steps in columns for as long as their types allow, and the rest value by value."""
    while isinstance(values, pl.Series):
        step, dtype = steps[0] if steps else "", values.dtype
        if not steps and not dtype.is_nested():
            return values
        if isinstance(dtype, pl.Struct) and step in dtype.to_schema():
            values, steps = plain(values.struct.field(step)), steps[1:]
        elif isinstance(dtype, pl.List | pl.Array) and step.isdecimal() and int(step) < 2**31:
            items = values.list if isinstance(dtype, pl.List) else values.arr
            values, steps = plain(items.get(int(step), null_on_oob=True)), steps[1:]
        else:
            values = values.to_list()
    return column_of([at(value, steps) for value in values], kind, errors)

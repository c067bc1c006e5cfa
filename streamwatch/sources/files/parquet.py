"""Reads Parquet files a slice at a time."""

import json
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from streamwatch.errors import InputError
from streamwatch.sources.files import names
from streamwatch.sources.files.inputs import Input
from streamwatch.sources.table import OFFSET, RecordTable, Wanted
from streamwatch.sources.values import plain

MAGIC = b"PAR1"
ROWS = 400_000
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def tables(source: Input, wanted: Wanted) -> Iterator[RecordTable]:
    try:
        scan = pl.scan_parquet(source.decompressed().resolve(), glob=False, hive_partitioning=False)
        selected = scan.select(**_columns(source.name, scan.collect_schema(), wanted))
        total, done = scan.select(pl.len()).collect().item(), 0
        for stored in selected.collect_batches(chunk_size=ROWS):
            frame = pl.DataFrame([plain(column) for column in stored])
            rows = pl.int_range(done + 1, done + frame.height + 1, dtype=pl.Int64)
            done += frame.height
            source.share_read = done / max(total, 1)
            yield RecordTable(source.name, frame.with_columns(rows.alias(OFFSET)), partial(_raw, frame))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source.name} cannot be read as Parquet: {cause}") from None


def _columns(origin: str, schema: pl.Schema, wanted: Wanted) -> dict[str, pl.Expr]:
    types = dict(_fields(schema, ()))
    found = names.match(origin, wanted, types)
    if not found:
        raise names.none_wanted(origin, [".".join(steps) for steps in types])
    columns = {}
    for path, steps in found.items():
        if types[steps].is_nested() and wanted[path] != "holder":
            raise InputError(
                f"{origin}: {path} holds {types[steps]}; expected one value per row, at a path such as {path}.0"
            )
        columns[path] = reduce(lambda outer, name: outer.struct.field(name), steps[1:], pl.col(steps[0]))

    # A partitioned data set keeps some columns in its folder names only: experiment=ranker/part-0.parquet
    folders = dict(folder.split("=", 1) for folder in PurePath(origin).parent.parts if "=" in folder)
    for path, (name,) in names.match(origin, wanted, [(name,) for name in folders]).items():
        value = None if folders[name] == _HIVE_NULL else unquote(folders[name])
        columns.setdefault(path, pl.lit(value, pl.String))
    return columns


def _fields(schema: Mapping[str, Any], prefix: names.Steps) -> Iterator[tuple[names.Steps, pl.DataType]]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            yield from _fields(dtype.to_schema(), (*prefix, name))
        else:
            yield (*prefix, name), dtype


def _raw(frame: pl.DataFrame, row: int) -> bytes:
    # As text, because Python's datetime cannot hold every instant that Parquet can.
    record = frame.slice(row, 1).with_columns(pl.selectors.temporal().cast(pl.String)).row(0, named=True)
    return json.dumps(record, default=str).encode()

"""Every source hands on a table of raw fields in columns, each row with its position."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

# Path in a record to what the mapping reads it as. A source returns these paths and no others.
# A holder is wanted only for the paths that lead into it.
Wanted: TypeAlias = Mapping[str, Literal["text", "number", "time", "holder"]]

OFFSET = "$offset"  # Int64: the Kafka offset, or the line or row number in a file, from 1
PARTITION = "$partition"  # Int32; Kafka only
RECORD_TIME = "$timestamp"  # Int64 milliseconds; Kafka only
ERROR = "$error"  # String, optional: why the record could not be read at all


@dataclass(frozen=True)
class RecordTable:
    """A table holds records of one topic or file.

    `frame` has a column for each wanted path that occurs, of whatever type the source found: text,
    numbers, booleans or datetimes. `raw` gives the record in a row as it came, for the dead-letter table.
    Rows without an id are told apart by position and `identity`, which is `origin` if unset.
    """

    origin: str
    frame: pl.DataFrame
    raw: Callable[[int], bytes]
    identity: str | None = None


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames, with nulls where one lacks a column."""
    # A relaxed stack plans a query, which costs as much as decoding a thousand records.
    is_uniform = len({(*frame.columns, *frame.dtypes) for frame in frames}) == 1
    return pl.concat(frames, how="vertical" if is_uniform else "diagonal_relaxed")


def by_column(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Change each column on this thread.

    Polars hands the work on a whole frame to a thread of its own, which has to wait for a core if all are busy.
    """
    return pl.DataFrame([change(column) for column in frame])


def interleaved(is_first: npt.NDArray[np.bool_], first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Merge two frames into one, whose rows come from `first` wherever `is_first` says so."""
    firsts = is_first.cumsum()
    rows = np.where(is_first, firsts - 1, first.height + np.arange(len(firsts)) - firsts)
    return stacked([first, second])[pl.Series(rows)]

"""Holds many byte strings as places in one buffer, so that no Python object is made for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

Integers: TypeAlias = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Spans(Sequence[bytes | None]):
    """These are spans of `data`. A negative size stands for null."""

    data: bytes
    starts: Integers
    sizes: Integers

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: int | slice | npt.NDArray[Any]) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Spans(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts[rows], self.sizes[rows]
        return self.data[start : start + size] if size >= 0 else None

    def __iter__(self) -> Iterator[bytes | None]:
        data, places = self.data, zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
        return iter([data[start:end] if end >= start else None for start, end in places])

    def texts(self) -> pl.Series:
        """Return the spans as a column of text. Raises Polars' `ComputeError` if one is not UTF-8."""
        starts = with_nulls(pl.Series(self.starts), self.sizes < 0)
        whole, sizes = pl.Series([self.data], dtype=pl.Binary), pl.Series(self.sizes.clip(0))
        sliced = pl.lit(whole).first().bin.slice(pl.lit(starts), pl.lit(sizes))
        return pl.select(sliced).to_series().cast(pl.String)


def with_nulls(column: pl.Series, is_null: npt.NDArray[np.bool_]) -> pl.Series:
    return column.scatter(np.flatnonzero(is_null), None) if is_null.any() else column

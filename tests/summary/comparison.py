"""Whether two summaries are of the same events."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct, structs

from streamwatch.summary.reservoir import in_order


def mismatches(one: object, other: object, path: str = "summary") -> Iterator[str]:
    """The fields that differ. Sums may differ by rounding, as they depend on the order of addition."""
    if isinstance(one, Struct) and type(one) is type(other) and isinstance(other, Struct):
        one, other = structs.asdict(one), structs.asdict(other)
    if isinstance(one, dict) and isinstance(other, dict):
        for name in sorted(one.keys() | other.keys()):
            yield from mismatches(one.get(name), other.get(name), f"{path}.{name}")
    elif type(one) is not type(other) or not _same(one, other, path.endswith(_SUMS)):
        yield path


_SUMS = (".mean", ".squares", ".sums", ".totals")


def _same(one: object, other: object, summed: bool) -> bool:
    if isinstance(one, pl.DataFrame) and isinstance(other, pl.DataFrame):
        return _filled(one).equals(_filled(other))
    left, right = np.asarray(one), np.asarray(other)
    if summed and left.shape == right.shape:
        return bool(np.allclose(left, right, rtol=1e-9, atol=1e-9))
    return bool(np.array_equal(left, right))


def _filled(rows: pl.DataFrame) -> pl.DataFrame:
    return in_order(rows.select(sorted(column.name for column in rows if column.count())))

"""Encodes blocks of JSON records that differ in little but their figures, as the evaluations of a series do.

Nothing here knows their fields, so those can change freely.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import zstandard
from msgspec import DecodeError, Struct, json, msgpack

from streamwatch.store.errors import DamagedStoreError
from streamwatch.summary.histogram import Floats, relative
from streamwatch.summary.packing import of_ordinals, unzigzag, zigzag

_Relation: TypeAlias = tuple[int, int, int]  # A row of `_WEIGHTS`, and the two rows of floats that it weighs

# A figure is often x + y, x - y or 2x - y of two others: an interval's upper end is the mirror image of its lower.
_WEIGHTS = np.array([[1.0, 1.0], [1.0, -1.0], [2.0, -1.0]])
_PROBES = 4  # So many records show whether it is.
_BYTE_STEPS = np.uint64(1) << np.arange(0, 64, 8, dtype=np.uint64)


class _Field(Struct, array_like=True):
    """This is one field of all records. Without `values` or `parts`, it is the next row of the floats."""

    values: Sequence[Any] | None = None  # A single one stands for all.
    parts: "list[_Field] | None" = None
    names: list[str] | None = None  # Of the parts, unless they are a list's


class _Columns(Struct, array_like=True):
    """Each float is kept as the error of a prediction, in as few bytes as that needs.

    The prediction is from two earlier rows of floats where there is a relation, and else from the record before.
    """

    count: int
    record: _Field
    relations: dict[int, _Relation]
    sizes: bytes
    errors: bytes


_COLUMNS, _LINES = msgpack.Decoder(_Columns), json.Decoder()


def as_lines(records: Iterable[str]) -> bytes:
    """Compress JSON objects as they are, which is quick."""
    return zstandard.ZstdCompressor(1, write_checksum=True).compress("\n".join(records).encode())


def as_columns(records: Sequence[dict[str, Any]]) -> bytes:
    """Compress decoded records field by field. Some hundreds then take two thirds of the bytes of their lines."""
    rows: list[Sequence[float]] = []
    record = _field(records, rows)
    floats = np.array(rows).reshape(-1, len(records))
    ordinals, relations = relative(floats), dict(_relations(floats))
    errors = np.diff(ordinals, prepend=0)
    for row, relation in relations.items():
        errors[row] = ordinals[row] - relative(_predicted(floats, relation))
    unsigned = zigzag(errors).astype("<u8").reshape(-1, 1)
    is_needed = unsigned >= _BYTE_STEPS
    sizes, content = is_needed.sum(axis=1, dtype=np.uint8), unsigned.view(np.uint8)[is_needed]
    whole = msgpack.encode(_Columns(len(records), record, relations, sizes.tobytes(), content.tobytes()))
    # The errors are noise, and would spoil the code of the rest if they shared its block.
    stream, cut = zstandard.ZstdCompressor(6, write_checksum=True).compressobj(len(whole)), -len(content)
    head = stream.compress(whole[:cut]) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return head + stream.compress(whole[cut:]) + stream.flush()


def records_in(block: bytes) -> list[dict[str, Any]]:
    """Decode the records of either kind of block."""
    try:
        if (content := zstandard.decompress(block)).startswith(b"{"):
            return _LINES.decode_lines(content)
        columns = _COLUMNS.decode(content)
    except (zstandard.ZstdError, DecodeError) as error:
        raise DamagedStoreError(f"a block of evaluations cannot be read ({error})") from error
    table = np.zeros((len(columns.sizes), 8), np.uint8)
    is_needed = np.arange(8) < np.frombuffer(columns.sizes, np.uint8)[:, None]
    table[is_needed] = np.frombuffer(columns.errors, np.uint8)
    errors = unzigzag(table.view("<i8").reshape(-1, columns.count))
    floats = of_ordinals(errors.cumsum(axis=1))
    for row, relation in columns.relations.items():
        floats[row] = of_ordinals(relative(_predicted(floats, relation)) + errors[row])
    return list(_values(columns.record, iter(floats.tolist()), columns.count))


def _field(values: Sequence[Any], floats: list[Sequence[float]]) -> _Field:
    """Split the values of a field into parts, as far as they all have the same, and add its floats to the others."""
    first, types = values[0], set(map(type, values))
    if types == {float}:
        floats.append(values)
        return _Field()
    if types == {dict} and first and len(set(map(tuple, values))) == 1:
        parts = zip(*map(dict.values, values), strict=True)
        return _Field(parts=[_field(part, floats) for part in parts], names=list(first))
    if types == {list} and first and len(set(map(len, values))) == 1:
        return _Field(parts=[_field(part, floats) for part in zip(*values, strict=True)])
    return _Field([first] if len(types) == 1 and values.count(first) == len(values) else values)


def _values(field: _Field, floats: Iterator[list[float]], count: int) -> Iterable[Any]:
    if field.values is not None:
        return repeat(field.values[0], count) if len(field.values) == 1 else field.values
    if field.parts is None:
        return next(floats)
    rows = zip(*[_values(part, floats, count) for part in field.parts], strict=True)
    return map(list, rows) if field.names is None else map(dict, map(zip, repeat(field.names), rows))


def _relations(floats: Floats) -> Iterator[tuple[int, _Relation]]:
    """Find, for each row that varies, two earlier ones that give it but for rounding."""
    probes = floats[:, :: floats.shape[1] // _PROBES + 1]
    with np.errstate(all="ignore"):
        first, second = _WEIGHTS.T.reshape(2, -1, 1, 1, 1)
        sums = first * probes[:, None] + second * probes  # [weights, row, other row, probe]
        for row in np.flatnonzero(np.ptp(probes, axis=1)[1:]) + 1:
            misses = np.abs(sums[:, :row, :row] - probes[row]).sum(axis=3)
            if misses.min() < 1e-9 * np.abs(probes[row]).max():
                weights, one, other = map(int, np.unravel_index(misses.argmin(), misses.shape))
                yield int(row), (weights, one, other)


def _predicted(floats: Floats, relation: _Relation) -> Floats:
    """The products are exact and the sum is rounded once, so every machine predicts the same."""
    weights, one, other = relation
    with np.errstate(over="ignore"):
        return np.asarray(_WEIGHTS[weights, 0] * floats[one] + _WEIGHTS[weights, 1] * floats[other])

"""Finds the wanted fields of JSON records where they lie in a batch, without making a Python object of any.

The scan takes only the usual record: strict JSON, with a plain value of the expected type at each wanted path. It
rejects nothing. All other records go to `JsonRecords`, which alone decides what an odd one means.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import numpy.typing as npt
import polars as pl

from streamwatch.sources.json_records import JsonRecords, frame_from
from streamwatch.sources.kafka.columns import texts, with_nulls
from streamwatch.sources.kafka.compiled import BYTES, FLOATS, INTEGERS, TABLE, Bytes, compiled, inlined
from streamwatch.sources.paths import Path
from streamwatch.sources.spans import Integers, Spans
from streamwatch.sources.table import interleaved

# The types of values, as bits. A string with an escape and an integer beyond 64 bits are `_OTHER`.
_NULL, _STRING, _INTEGER, _FLOAT, _BOOLEAN, _OBJECT, _OTHER, _INVALID = (1 << bit for bit in range(8))
_USUAL = {"text": _STRING | _INTEGER | _BOOLEAN, "number": _INTEGER | _FLOAT | _BOOLEAN}
_USUAL_TIME = _STRING | _INTEGER | _FLOAT
# The wanted paths form a tree, with a row for each key. The first row is the record itself.
_NAME_AT, _NAME_SIZE, _FIRST_CHILD, _CHILDREN_END, _TAKES, _COLUMN = range(6)
_UNWANTED, _LIST = -1, -2  # In place of a row of the tree
_MAX_DEPTH = 64
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b'"\\,:-+.09eu'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _SPACE = b"{}[] "
_TRUE, _FALSE, _NONE = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_IS_SPACE, _IS_ESCAPE, _IS_HEX, _ENDS_RUN = (
    np.isin(np.arange(256), list(some))
    for some in (b" \t\n\r", b'"\\/bfnrt', b"0123456789abcdefABCDEF", b'"\\' + bytes(range(32)))
)
_POWERS = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly
_UNKNOWN_POWER = len(_POWERS)


class JsonScanner(JsonRecords):
    """This gives the frames of `JsonRecords`, and is quicker where the records are `Spans`."""

    _tree: "_Tree | None" = None

    def frame(self, values: Sequence[bytes | None]) -> pl.DataFrame:
        if isinstance(values, Spans) and not self._layout.holders:
            with suppress(pl.exceptions.ComputeError, _MixedError):
                return self._scanned(values)
        return super().frame(list(values))

    def _scanned(self, values: Spans) -> pl.DataFrame:
        # A record with a path that none had before is odd. Decoding it adds the path for the next scan.
        present = list(self._layout.getters)
        kinds = {path: self._wanted[self._names[path]] for path in present}
        if not self._tree or self._tree.present != present:
            self._tree = _Tree(list(self._names), kinds)
        # For each column: the types of its values, where they start, their sizes, and their values as integers
        cells = np.empty((4 * len(present), len(values)), np.int64)
        cells[::4], cells[2::4] = _NULL, -1
        floats, is_usual = np.empty(cells[::4].shape), (values.sizes <= self._max_bytes).astype(np.int64)
        data, tree = np.frombuffer(values.data, np.uint8), self._tree
        scratch = np.empty(_MAX_DEPTH, np.int64), np.full(len(tree.rows), -1)
        _scan(data, values.starts, values.sizes, tree.names, tree.rows, *scratch, is_usual, cells, floats)
        if not (count := int(is_usual.sum())):
            return super().frame(list(values))
        if count < len(values):
            cells, floats = cells.compress(is_usual, axis=1), floats.compress(is_usual, axis=1)
        columns = [
            (
                self._names[path],
                _column(values.data, kind, cells[4 * number : 4 * number + 4], floats[number]),
            )
            for number, (path, kind) in enumerate(kinds.items())
        ]
        usual = frame_from(columns, count, {})
        if count == len(values):
            return usual
        return interleaved(is_usual > 0, usual, super().frame(list(values[is_usual == 0])))


class _MixedError(Exception):
    """Some times are text and some are numbers."""


class _Tree:
    """These are the wanted paths as arrays. Each that is in `kinds` gets a column, in that order."""

    def __init__(self, paths: list[Path], kinds: Mapping[Path, str]) -> None:
        self.present = list(kinds)
        nodes: list[Path] = [()]
        rows, names = [], b""
        for node in nodes:
            # Keys are searched in this order, so those that occur come first.
            below = (path for path in (*kinds, *paths) if path[: len(node)] == node and path != node)
            children = dict.fromkeys(path[: len(node) + 1] for path in below)
            name = node[-1].encode(errors="surrogatepass") if node else b""
            if node in kinds:
                takes, column = _USUAL.get(kinds[node], _USUAL_TIME), self.present.index(node)
            else:
                takes, column = _OBJECT if children else 0, -1
            takes |= _NULL if node else 0
            rows.append((len(names), len(name), len(nodes), len(nodes) + len(children), takes, column))
            names += name
            nodes += children
        self.rows, self.names = np.array(rows, np.int64), np.frombuffer(names, np.uint8)


def _column(data: bytes, kind: str, cells: Integers, floats: npt.NDArray[np.float64]) -> pl.Series:
    """Build the column that `column_of` would."""
    types, starts, sizes, integers = cells
    found, is_null = int(np.bitwise_or.reduce(types)) & ~_NULL, types == _NULL
    if kind != "text" and found & _STRING and found != _STRING:
        raise _MixedError
    if kind == "text" or found == _STRING:
        return texts(Spans(data, starts, sizes))
    if kind != "number" and not found & _FLOAT:
        return with_nulls(pl.Series(integers), is_null)
    if (is_long := np.isnan(floats) & ~is_null).any():
        floats[is_long] = texts(Spans(data, starts, sizes)[is_long]).cast(pl.Float64).to_numpy()
    return with_nulls(pl.Series(floats), is_null)


@inlined
def _byte(record: Bytes, at: int) -> int:
    """Past the end this gives 0, which is valid nowhere in JSON."""
    place = np.uint64(at)  # Unsigned, or Numba would test whether it counts from the end.
    return int(record[place]) if place < np.uint64(len(record)) else 0


@inlined
def _after_space(record: Bytes, at: int) -> int:
    while _byte(record, at) <= _SPACE and _IS_SPACE[_byte(record, at)]:
        at += 1
    return at


@inlined
def _string(record: Bytes, at: int) -> tuple[int, int]:
    """Return the type of the string whose first character is at `at`, and the place of its closing quote."""
    found = _STRING
    while True:
        while not _ENDS_RUN[_byte(record, at)]:
            at += 1
        byte = _byte(record, at)
        if byte != _BACKSLASH:
            return found if byte == _QUOTE else _INVALID, at
        found, byte = _OTHER, _byte(record, at + 1)
        if byte != _U and not _IS_ESCAPE[byte]:
            return _INVALID, at
        at += 2
        for _ in range(4 if byte == _U else 0):
            if not _IS_HEX[_byte(record, at)]:
                return _INVALID, at
            at += 1


@inlined
def _digits(record: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at` to a value, and return that and the place after them. It may wrap around."""
    while _ZERO <= _byte(record, at) <= _NINE:
        value, at = value * 10 + (_byte(record, at) - _ZERO), at + 1
    return value, at


@inlined
def _number(record: Bytes, at: int) -> tuple[int, int, int, int]:
    """Return a number's type, the place after it, and its value as an integer and a power of ten.

    The power is `_UNKNOWN_POWER` where those two cannot hold the value.
    """
    sign = -1 if _byte(record, at) == _MINUS else 1
    start = at + (sign < 0)
    whole, at = _digits(record, start, 0)
    found, digits, power = _INTEGER, at - start, 0
    if not digits or (digits > 1 and _byte(record, start) == _ZERO):
        found = _INVALID
    if _byte(record, at) == _POINT:
        whole, end = _digits(record, at + 1, whole)
        power = at + 1 - end
        found, digits, at = max(found, _FLOAT if power else _INVALID), digits - power, end
    if _byte(record, at) | 32 == _E:
        mark = _byte(record, at + 1)
        first = at + 1 + (mark == _MINUS) + (mark == _PLUS)
        exponent, at = _digits(record, first, 0)
        found = max(found, _INVALID if at == first else _FLOAT if at - first < 5 else _OTHER)
        power += -exponent if mark == _MINUS else exponent
    fits = digits < 19 or (digits == 19 and _byte(record, start) < _NINE)
    if not fits or (sign < 0 and not whole):
        return _OTHER if found == _INTEGER else found, at, 0, _UNKNOWN_POWER
    return found, at, sign * whole, power


@inlined
def _float(whole: int, power: int) -> float:
    """Return NaN unless the value follows from two exact floats by one operation, which rounds it correctly."""
    if power == 0:
        return float(whole)
    if abs(whole) > 1 << 53 or abs(power) >= len(_POWERS):
        return np.nan
    return float(whole * _POWERS[power] if power > 0 else whole / _POWERS[-power])


@inlined
def _word(record: Bytes, at: int) -> tuple[int, int, int]:
    """Return the type of `true`, `false` or `null`, the place after it, and its value."""
    word = 0
    for size in range(1, 6):
        word |= _byte(record, at + size - 1) << 8 * (size - 1)
        if (word == _TRUE) | (word == _FALSE) | (word == _NONE):
            return _NULL if word == _NONE else _BOOLEAN, at + size, int(word == _TRUE)
    return _INVALID, at, 0


@inlined
def _child(record: Bytes, at: int, size: int, names: Bytes, tree: Integers, parent: int) -> int:
    """Find the row of the tree for the key at `at`."""
    for node in range(tree[parent, _FIRST_CHILD], tree[parent, _CHILDREN_END]):
        if tree[node, _NAME_SIZE] == size:
            same, name = 0, tree[node, _NAME_AT]
            while same < size and _byte(names, name + same) == _byte(record, at + same):
                same += 1
            if same == size:
                return node
    return _UNWANTED


@compiled(BYTES, INTEGERS, INTEGERS, BYTES, TABLE, INTEGERS, INTEGERS, INTEGERS, TABLE, FLOATS)
def _scan(
    data: Bytes,
    starts: Integers,
    sizes: Integers,
    names: Bytes,
    tree: Integers,
    outer: Integers,
    seen_in: Integers,
    is_usual: Integers,
    cells: Integers,
    floats: npt.NDArray[np.float64],
) -> None:
    """Fill in the `cells` and `floats` of each value that is wanted, and clear `is_usual` for the odd records.

    `outer` holds what lies around each open bracket, and `seen_in` the last record that had each node.
    """
    for row in range(len(starts)):
        origin = starts[row]
        record = data[origin : origin + max(0, sizes[row]) * is_usual[row]]
        at, depth, node, parent, is_usual[row] = 0, 0, 0, _UNWANTED, 0
        while True:  # Each turn takes a value, any brackets that close after it, and the next key.
            first = _after_space(record, at)
            byte, whole, power = _byte(record, first), 0, 0
            opens = (byte == _OPEN_OBJECT) | (byte == _OPEN_LIST)
            if byte == _QUOTE:
                found, end = _string(record, first + 1)
                first, at = first + 1, end + 1
            elif byte <= _NINE:
                found, end, whole, power = _number(record, first)
                at = end
            elif opens:
                found, end, at = _OBJECT if byte == _OPEN_OBJECT else _OTHER, first, first + 1
            else:
                found, end, whole = _word(record, first)
                at = end
            if found == _INVALID or (opens and depth == len(outer)):
                break
            if node >= 0:
                if not found & tree[node, _TAKES] or seen_in[node] == row:
                    break
                seen_in[node], column = row, tree[node, _COLUMN]
                if column >= 0 and found != _NULL:
                    cells[4 * column, row], cells[4 * column + 1, row] = found, origin + first
                    cells[4 * column + 2, row], cells[4 * column + 3, row] = end - first, whole
                    floats[column, row] = _float(whole, power)
            if opens:
                outer[depth], parent = parent, node if found == _OBJECT else _LIST
                depth += 1

            at = _after_space(record, at)
            while depth and _byte(record, at) == (_CLOSE_LIST if parent == _LIST else _CLOSE_OBJECT):
                at, depth, parent, opens = _after_space(record, at + 1), depth - 1, outer[depth - 1], False
            if not depth:
                is_usual[row] = at == len(record)
                break
            if not opens and _byte(record, at) != _COMMA:
                break
            at, node = at + (not opens), _UNWANTED

            if parent != _LIST:
                first = _after_space(record, at) + 1
                found, end = _string(record, first)
                at = _after_space(record, end + 1) + 1
                if _byte(record, first - 1) != _QUOTE or _byte(record, at - 1) != _COLON:
                    break
                if found == _INVALID or (found == _OTHER and parent >= 0):
                    break
                if parent >= 0:
                    node = _child(record, first, end - first, names, tree, parent)

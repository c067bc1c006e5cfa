"""The scanner's compiled loop, which runs the automaton over records and converts the values that it marks."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from streamwatch.sources.kafka.automaton import CLOSED, NO_MARK, ROW_BITS, TABLE_SIZE, TRAILING
from streamwatch.sources.kafka.compiled import (
    BYTES,
    FLOATS,
    INTEGER,
    INTEGERS,
    TABLE,
    WORDS,
    Bytes,
    Words,
    compiled,
    inlined,
)
from streamwatch.sources.spans import Integers

Floats: TypeAlias = npt.NDArray[np.float64]

# The types of values, as bits. An integer beyond 64 bits and a number with an absurd exponent are `_OTHER`.
NULL, STRING, WHOLE, FRACTION, BOOLEAN, _OTHER = (1 << bit for bit in range(6))
CELLS = 4  # Rows for each column: its values' types, the starts and sizes of their text, and their digits as integers
OUTER_MARK, COLUMN = range(2)  # What is known of each mark. Its column is -1 if it is an object's.
ACCEPTED = -1  # In place of the row of the table at which a record has stopped

_LANES, _ROW_MASK = 8, (1 << ROW_BITS) - 1
_QUOTE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _N, _T = b'"-+.09ent'
_POWERS = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly
_UNKNOWN_POWER = len(_POWERS)


@inlined
def _byte(data: Bytes, at: int) -> int:
    return int(data[np.uint64(at)])  # Unsigned, or Numba would test whether it counts from the end.


@inlined
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at` to a value, and return that and the place after them. It may wrap around."""
    while _ZERO <= _byte(data, at) <= _NINE:
        value, at = value * 10 + (_byte(data, at) - _ZERO), at + 1
    return value, at


@inlined
def _number(data: Bytes, first: int) -> tuple[int, int, int, int]:
    """Return a valid number's type, the place after it, and its value as an integer and a power of ten.

    The power is `_UNKNOWN_POWER` where those two cannot hold the value.
    """
    sign = -1 if _byte(data, first) == _MINUS else 1
    start = first + (sign < 0)
    whole, at = _digits(data, start, 0)
    found, digits, power = WHOLE, at - start, 0
    if _byte(data, at) == _POINT:
        whole, end = _digits(data, at + 1, whole)
        power = at + 1 - end
        found, digits, at = FRACTION, digits - power, end
    if _byte(data, at) | 32 == _E:
        mark = _byte(data, at + 1)
        first = at + 1 + (mark == _MINUS) + (mark == _PLUS)
        exponent, at = _digits(data, first, 0)
        found = FRACTION if at - first < 5 else _OTHER
        power += -exponent if mark == _MINUS else exponent
    fits = digits < 19 or (digits == 19 and _byte(data, start) < _NINE)
    if not fits or (sign < 0 and not whole):
        return _OTHER if found == WHOLE else found, at, 0, _UNKNOWN_POWER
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
def _value(data: Bytes, at: int) -> tuple[int, int, int, int, int]:
    """Return a valid value's type, where its text starts and ends, and an integer and a power as `_number` does."""
    byte = _byte(data, at)
    if byte == _QUOTE:
        end = at + 1
        while _byte(data, end) != _QUOTE:
            end += 1
        return STRING, at + 1, end, 0, 0
    if byte <= _NINE:
        found, end, whole, power = _number(data, at)
        return found, at, end, whole, power
    if byte == _N:
        return NULL, at, at - 1, 0, 0
    return BOOLEAN, at, at + (4 if byte == _T else 5), int(byte == _T), 0


@inlined
def _convert(
    data: Bytes, starts: Integers, rows: Integers, marks: Integers, cells: Integers, floats: Floats
) -> None:
    """Fill in one column for these rows, each of which has its value at its mark, or none if that is 0."""
    types, text_starts, text_sizes, wholes = cells[0], cells[1], cells[2], cells[3]
    for number, signed in enumerate(rows):
        row, mark = np.uint64(signed), marks[number]
        found, first, end, whole, power = (
            _value(data, starts[row] + mark - 1) if mark else (NULL, 0, -1, 0, 0)
        )
        types[row], value = found, _float(whole, power)
        # What no one will read is not written, which spares the memory behind it.
        if found != STRING:
            floats[row] = value
        if found != STRING and found != FRACTION:
            wholes[row] = whole
        if found != FRACTION or np.isnan(value):
            text_starts[row], text_sizes[row] = first, end - first


@inlined
def _step(table: Words, entry: int, record: Bytes, at: int) -> int:
    return int(np.int64(table[np.uint64((entry & _ROW_MASK) + _byte(record, at))]))


@compiled(INTEGERS, INTEGER)
def _row(rows: Integers, lane: int) -> int:
    """Spare lanes repeat the last record."""
    return int(rows[min(lane, len(rows) - 1)])


@inlined
def _side_by_side(
    data: Bytes,
    starts: Integers,
    rows: Integers,
    size: int,
    table: Words,
    start: int,
    marks: Integers,
    first: int,
) -> tuple[int, ...]:
    """Run the automaton over `size` bytes from the start of up to eight rows, and return its last entries.

    Each step has to wait for the one before, so the rows go in lanes, which the processor overlaps. They are
    spelt out so that they stay in its registers.
    """
    r0, r1 = data[starts[_row(rows, 0)] :][:size], data[starts[_row(rows, 1)] :][:size]
    r2, r3 = data[starts[_row(rows, 2)] :][:size], data[starts[_row(rows, 3)] :][:size]
    r4, r5 = data[starts[_row(rows, 4)] :][:size], data[starts[_row(rows, 5)] :][:size]
    r6, r7 = data[starts[_row(rows, 6)] :][:size], data[starts[_row(rows, 7)] :][:size]
    # With these tests the compiler can prove the indexes of a step right, and drops their checks.
    if not size == len(r0) == len(r1) == len(r2) == len(r3) == len(r4) == len(r5) == len(r6) == len(r7):
        raise IndexError
    if len(table) < TABLE_SIZE:
        raise IndexError
    e0 = e1 = e2 = e3 = e4 = e5 = e6 = e7 = start
    for at in range(size):
        e0, e1 = _step(table, e0, r0, at), _step(table, e1, r1, at)
        e2, e3 = _step(table, e2, r2, at), _step(table, e3, r3, at)
        e4, e5 = _step(table, e4, r4, at), _step(table, e5, r5, at)
        e6, e7 = _step(table, e6, r6, at), _step(table, e7, r7, at)
        if (e0 | e1 | e2 | e3 | e4 | e5 | e6 | e7) >> ROW_BITS:
            for lane, entry in enumerate((e0, e1, e2, e3, e4, e5, e6, e7)):
                if entry >> ROW_BITS and lane < len(rows):
                    marks[entry >> ROW_BITS, first + lane] = at + 1
    return e0, e1, e2, e3, e4, e5, e6, e7


@inlined
def _mark(
    data: Bytes,
    starts: Integers,
    sizes: Integers,
    rows: Integers,
    table: Words,
    start: int,
    marks: Integers,
    stops: Integers,
) -> None:
    """Fill in the `stops` of these rows, and set each of their marks to the number of bytes read when it was met."""
    marks.fill(0)
    first = int(np.int64(0))  # For a literal, Numba would compile the lanes a second time.
    while first < len(rows):
        # Shorter records run on into the bytes that follow them, and any marks from there lie beyond their size.
        some, size, last = rows[first : first + _LANES], 0, 0
        for row in some:
            size, last = max(size, sizes[row]), max(last, starts[row])
        if last + size > len(data):
            some, size = some[:1], sizes[some[0]]
        entries = _side_by_side(data, starts, some, size, table, start, marks, first)
        for lane, row in enumerate(some):
            closed, trailing = marks[CLOSED, first + lane], marks[TRAILING, first + lane]
            is_whole = 0 < closed <= sizes[row] <= max(closed, trailing)
            stops[row] = ACCEPTED if is_whole else entries[lane] & _ROW_MASK
            marks[NO_MARK, first + lane] = 0 if is_whole else size
        first += len(some)


@compiled(BYTES, INTEGERS, INTEGERS, INTEGERS, WORDS, INTEGER, TABLE, TABLE, INTEGERS, TABLE, FLOATS)
def scan(
    data: Bytes,
    starts: Integers,
    sizes: Integers,
    rows: Integers,
    table: Words,
    start: int,
    known: Integers,
    marks: Integers,
    stops: Integers,
    cells: Integers,
    floats: Floats,
) -> None:
    """Fill in the `stops`, `cells` and `floats` of these rows. A float is NaN where only its text gives the right one.

    `marks` is room for those of a block of records, which stay in the processor's cache until they are converted.
    """
    for first in range(0, len(rows), marks.shape[1]):
        block = rows[first : first + marks.shape[1]]
        _mark(data, starts, sizes, block, table, start, marks, stops)
        for mark in range(TRAILING + 1, len(marks)):
            own, outer, column = marks[mark], marks[known[mark, OUTER_MARK]], known[mark, COLUMN]
            # A key that is repeated undoes all that its first object held, and so does a record that is not whole.
            for number in range(len(block)):
                is_undone = own[number] <= outer[number]
                own[number] = own[number] if not is_undone else outer[number] if column < 0 else 0
            if column >= 0:
                _convert(data, starts, block, own, cells[CELLS * column :], floats[column])

"""JSON's grammar as a finite automaton, which marks where the wanted values of a record begin.

A state includes the objects and lists that are open, so there is no end of states. The table therefore holds only
those of the nestings that records have had so far. `scanning.py` runs it.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from streamwatch.sources.paths import Path

# An entry of the table has the start of the next state's row in its low bits, and a mark above them.
ROW_BITS = 21
TABLE_SIZE = (1 << ROW_BITS) + 256
# The last two marks are for the record's final bracket, and any space after it.
NO_MARK, CLOSED, TRAILING = range(3)
_ROW = 256 + 16  # Rows a power of two apart would evict each other from the processor's cache.
_MAX_DEPTH, _MAX_MARKS = 32, 1 << 32 - ROW_BITS

_SPACE, _DIGITS, _HEX = b" \t\n\r", b"0123456789", b"0123456789abcdefABCDEF"
_UNESCAPED = bytes(byte for byte in range(32, 256) if byte not in b'"\\')
# For each step of a value that is neither an object nor a list, this has the steps that the next byte leads to.
_FIRST_STEPS = {b'"': "string", b"-": "minus", b"0": "zero", _DIGITS[1:]: "integer", b"t": "t", b"f": "f"}
_NEXT_STEPS = {
    "string": {_UNESCAPED: "string", b"\\": "escape", b'"': "end"},
    "escape": {b'"\\/bfnrt': "string", b"u": "hex 1"},
    **{f"hex {count}": {_HEX: f"hex {count + 1}" if count < 4 else "string"} for count in range(1, 5)},
    "minus": {b"0": "zero", _DIGITS[1:]: "integer"},
    "zero": {b".": "point", b"eE": "e"},
    "integer": {_DIGITS: "integer", b".": "point", b"eE": "e"},
    "point": {_DIGITS: "fraction"},
    "fraction": {_DIGITS: "fraction", b"eE": "e"},
    "e": {b"+-": "sign", _DIGITS: "exponent"},
    "sign": {_DIGITS: "exponent"},
    "exponent": {_DIGITS: "exponent"},
    **{
        word[:count]: {word[count].encode(): "end" if count + 1 == len(word) else word[: count + 1]}
        for word in ("true", "false", "null")
        for count in range(1, len(word))
    },
}
_MAY_END = {"end", "zero", "integer", "fraction", "exponent"}

# A wanted object is known by its path.
_Open: TypeAlias = Path | Literal["object", "list"]


class _State(NamedTuple):
    step: str
    around: tuple[_Open, ...]
    path: Path | None = None  # Of the value that is being read or comes next, if it is wanted
    is_key: bool = False
    spelt: bytes | None = None  # The key so far, while it can still become a wanted one


_Move: TypeAlias = tuple[bytes, _State, int]  # Any of these bytes leads to this state, and sets this mark.


class Automaton:
    """This accepts strict JSON objects with a plain value at each `present` path, and null at the other `paths`.

    An escape in a wanted value, or in a key beside one, is not accepted either. Row 0 of `table` stands for refusal.
    """

    def __init__(self, paths: Sequence[Path], present: Sequence[Path]) -> None:
        self.present = list(present)
        self._keys: dict[Path, dict[bytes, Path]] = {}
        for inner in _with_prefixes(paths):
            self._keys.setdefault(inner[:-1], {})[inner[-1].encode(errors="surrogatepass")] = inner
        # Each of these is set at the first byte of its value.
        self.marks = {path: mark for mark, path in enumerate(_with_prefixes(present), TRAILING + 1)}
        self.mark_count = TRAILING + 1 + len(self.marks)
        self.table = np.zeros(TABLE_SIZE, np.uint32)
        self._rows: dict[_State, int] = {}
        self._unexplored: dict[int, _State] = {}
        self.start = self._row(_State("value", (), ())) if self.mark_count <= _MAX_MARKS else 0

    def explore(self, rows: Sequence[int]) -> list[int]:
        """Add the moves of the objects and lists at which records have stopped, and return the rows that gained any."""
        opened = [row for row in rows if row in self._unexplored]
        waiting = list(opened)
        while waiting:
            if not (state := self._unexplored.pop(row := waiting.pop(), None)):
                continue
            self.table[row : row + 256] = 0
            for some, after, mark in self._moves(state):
                self.table[row:][np.frombuffer(some, np.uint8)] = mark << ROW_BITS | self._row(after)
                if len(after.around) <= len(state.around):
                    waiting.append(self._row(after))
        return opened

    def _row(self, state: _State) -> int:
        """Return where the state's row starts. Until it is explored, a record that gets there stays there."""
        if state not in self._rows:
            row = (len(self._rows) + 1) * _ROW
            if row >> ROW_BITS or len(state.around) > _MAX_DEPTH:
                return 0
            self._rows[state], self._unexplored[row] = row, state
            self.table[row : row + 256] = row
        return self._rows[state]

    def _moves(self, state: _State) -> Iterator[_Move]:
        """Yield the moves from a state. A later one replaces an earlier one for the same byte."""
        step, around = state.step, state.around
        if step == "end" and not around:
            yield _SPACE, state, TRAILING
            return
        if step in ("value", "first value", "key", "first key", "colon"):
            yield _SPACE, state, NO_MARK
        if step in ("value", "first value"):
            yield from self._value_moves(state)
        elif step in ("key", "first key"):
            spelt = None if around[-1] == "object" else b""
            yield b'"', _State("string", around, is_key=True, spelt=spelt), NO_MARK
        elif step == "colon":
            yield b":", _State("value", around, state.path), NO_MARK
        elif state.is_key:
            yield from self._key_moves(state)
        else:
            for some, after in _NEXT_STEPS.get(step, {}).items():
                if after != "escape" or state.path is None:
                    yield some, state._replace(step=after), NO_MARK
        if step in _MAY_END:
            yield _SPACE, _State("end", around), NO_MARK
            yield b",", _State("value" if around[-1] == "list" else "key", around), NO_MARK
        if step in _MAY_END or step in ("first value", "first key"):
            bracket = b"]" if around[-1] == "list" else b"}"
            yield bracket, _State("end", around[:-1]), NO_MARK if around[:-1] else CLOSED

    def _value_moves(self, state: _State) -> Iterator[_Move]:
        around, path = state.around, state.path
        mark = self.marks.get(path or (), NO_MARK)
        if around:
            yield b"n", _State("n", around, path), mark
        if path is None or path in self.present:
            for some, after in _FIRST_STEPS.items():
                yield some, _State(after, around, path), mark
        elif path in self._keys or not around:
            yield b"{", _State("first key", (*around, path)), mark
        if path is None:
            yield b"{", _State("first key", (*around, "object")), mark
            yield b"[", _State("first value", (*around, "list")), mark

    def _key_moves(self, state: _State) -> Iterator[_Move]:
        around, spelt = state.around, state.spelt
        keys = {} if isinstance(inside := around[-1], str) else self._keys.get(inside, {})
        for some, after in _NEXT_STEPS[state.step].items():
            if after == "end":
                yield some, _State("colon", around, None if spelt is None else keys.get(spelt)), NO_MARK
            elif after != "escape" or inside == "object":
                yield some, _State(after, around, is_key=True), NO_MARK
        if spelt is None:
            return
        for key in keys:
            if key.startswith(spelt) and (byte := key[len(spelt) :][:1]) and byte in _UNESCAPED:
                yield byte, state._replace(spelt=spelt + byte), NO_MARK


def _with_prefixes(paths: Sequence[Path]) -> list[Path]:
    return list(dict.fromkeys(path[:count] for path in paths for count in range(1, len(path) + 1)))

"""Reads JSON Lines, and JSON files that hold an array of objects or one pretty-printed object after another."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import polars as pl

from streamwatch.errors import InputError
from streamwatch.sources.files import names
from streamwatch.sources.files.inputs import Input
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.table import ERROR, OFFSET, RecordTable, Wanted

BLOCK_BYTES = 24 << 20
_SAMPLE = 200
_DOCUMENT_ROWS = 200_000
_WHOLE_LINE = re.compile(rb'(?m)^\{[ \t]*".*\}[ \t\r]*$')
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_UNUSUAL_KEY = r'[A-Z \-][A-Za-z0-9_.]*" *:'

Records = tuple[list[bytes], pl.Series]  # With the line on which each starts


def is_json(head: bytes) -> bool:
    start = re.match(rb'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$', head.removeprefix(BOM_UTF8))
    return bool(start or _WHOLE_LINE.search(head[:4096]))


def tables(source: Input, wanted: Wanted, max_bytes: int) -> Iterator[RecordTable]:
    keys = _Keys(source.name, wanted)
    head = source.head().removeprefix(BOM_UTF8)
    read = _document if _is_document(head) else _lines
    for block, (values, lines) in read(source, max_bytes):
        keys.learn(values[:_SAMPLE])
        keys.learn(keys.unusual(block))
        spelt = {
            spelling: wanted[path] for path, spellings in keys.spellings.items() for spelling in spellings
        }
        frame = JsonRecords(spelt, max_bytes).frame(values)
        columns = {
            path: pl.coalesce(present)
            for path, spellings in keys.spellings.items()
            if (present := [spelling for spelling in spellings if spelling in frame.columns])
        }
        keys.any_wanted |= bool(columns)
        frame = frame.select(ERROR, **columns).with_columns(lines.alias(OFFSET))
        yield RecordTable(source.name, frame, values.__getitem__)
    if keys.seen and not keys.any_wanted:
        raise names.none_wanted(source.name, keys.seen)


class _Keys:
    """This learns how the file spells the wanted paths. Records need not agree on it."""

    def __init__(self, origin: str, wanted: Wanted) -> None:
        self._origin = origin
        self._wanted = wanted
        self._depth = max((path.count(".") for path in wanted), default=0) + 2
        self.spellings = {path: [path] for path in wanted}
        self.seen: dict[str, None] = {}
        self.any_wanted = False

    def learn(self, values: Sequence[bytes]) -> None:
        shapes: dict[tuple[names.Steps, ...], None] = {}
        for value in values:
            with suppress(ValueError, RecursionError):
                if isinstance(record := json.loads(value), dict):
                    shapes[tuple(names.leaves(record, self._depth))] = None
        for shape in shapes:
            self.seen |= dict.fromkeys(".".join(steps) for steps in shape if len(self.seen) < 1000)
            for path, steps in names.match(self._origin, self._wanted, shape).items():
                self.any_wanted = True
                if ".".join(steps) not in self.spellings[path]:
                    self.spellings[path].append(".".join(steps))

    def unusual(self, block: bytes) -> list[bytes]:
        """Find a line for each spelling of a wanted key, which may turn up first anywhere in a file."""
        text = pl.Series([block.decode(errors="replace")])
        if not text.str.contains(_UNUSUAL_KEY).item():
            return []
        steps = {step for path in self._wanted for step in names.canonical(path).split(".")}
        loose = "|".join(pl.escape_regex(step).replace("_", "[ _-]+") for step in steps)
        keys = text.str.extract_all(f'(?i)" *(?:{loose}) *" *:').item().unique()
        places = sorted(block.find(key.encode()) for key in keys.head(_SAMPLE))
        return [block[block.rfind(b"\n", 0, place) + 1 : block.find(b"\n", place)] for place in places]


def _is_document(head: bytes) -> bool:
    if re.match(rb"\s*\[\s*(\{|\]\s*$)", head):
        return True
    first = head.lstrip().partition(b"\n")[0].rstrip()
    with suppress(ValueError, RecursionError):
        text = head.lstrip().decode(errors="replace")
        record, end = json.JSONDecoder().raw_decode(text)
        return isinstance(record, dict) and ("\n" in text[:end] or bool(re.match(r" *[,{]", text[end:])))
    return first == b"{"


def _lines(source: Input, max_bytes: int) -> Iterator[tuple[bytes, Records]]:
    done = 0
    for block in source.blocks(BLOCK_BYTES, max_bytes):
        if block.isspace():
            done += block.count(b"\n")
            continue
        values = block.removeprefix(BOM_UTF8).split(b"\n")[:-1]
        lines = np.arange(done + 1, done + len(values) + 1)
        done += len(values)
        if not all(map(bytes.strip, values)):
            filled = [bool(value.strip()) for value in values]
            values, lines = list(compress(values, filled)), lines[filled]
        if values:
            yield block, (values, pl.Series(lines))


def _document(source: Input, max_bytes: int) -> Iterator[tuple[bytes, Records]]:
    values: list[bytes] = []
    lines: list[int] = []
    size = 0
    for value, line in _values(source, max_bytes):
        values.append(value.replace("\n", " ").encode())
        lines.append(line)
        size += len(value)
        if len(values) == _DOCUMENT_ROWS or size > BLOCK_BYTES:
            yield b"\n".join([*values, b""]), (values, pl.Series(lines))
            values, lines, size = [], [], 0
    if values:
        yield b"\n".join([*values, b""]), (values, pl.Series(lines))


def _values(source: Input, max_bytes: int) -> Iterator[tuple[str, int]]:
    """Yield JSON values that span lines. A syntax error ends the file, since there is no safe place to resume."""
    decode = json.JSONDecoder().raw_decode
    text, position, line, more = "", 0, 1, True
    with source.open() as stream:
        reader = io.TextIOWrapper(stream, encoding="utf-8")  # type: ignore[type-var]
        try:
            while True:
                if more and len(text) - position <= max_bytes:
                    fresh = reader.read(4 * max_bytes)
                    source.note_progress()
                    text, position, more = text[position:] + fresh, 0, bool(fresh)
                gap = _BETWEEN_RECORDS.match(text, position)
                if gap and gap.end() > position:
                    line += gap[0].count("\n")
                    position = gap.end()
                    continue
                if position == len(text):
                    return
                value = text[position : decode(text, position)[1]]
                yield value, line
                line += value.count("\n")
                position += len(value)
        except UnicodeDecodeError:
            raise InputError(f"{source.name} is not UTF-8 text; save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source.name}, line {line}: the record that starts here is not valid JSON "
                f"({getattr(error, 'msg', 'too deep or too long')}), or is over {max_bytes:,} bytes"
            ) from None

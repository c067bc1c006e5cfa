"""Finds the header of a CSV file, and what separates its fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamwatch.errors import InputError
from streamwatch.settings.mapping import BLANKS, Mapping
from streamwatch.sources.files import names
from streamwatch.sources.table import Wanted
from streamwatch.sources.values import MISSING

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 200
_SAMPLE = 200
_VALUE = re.compile(r"(?i)\W*\d.*|true|false|[+-]?inf")
_QUOTED_OR_BLANKS = re.compile(rb'("[^"\n]*")|[ \t]+')
_BY_NAMES = "name all columns in order with --columns (`columns` in a mapping)"


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    lines: int  # Up to and including the header
    columns: dict[str, int]  # Wanted path to its position
    width: int  # Fields in a usual row, which differs if only the header or only the rows end in separators
    aligned: bool = False  # Whether the lines have to be `single_spaced` first


class _Candidate(NamedTuple):
    separator: str
    cells: list[str]
    end: int


def single_spaced(block: bytes) -> bytes:
    """Reduce the blanks between fields to one space, and drop those at the ends of lines."""
    if b"  " in block or b"\t" in block:
        block = _QUOTED_OR_BLANKS.sub(lambda found: found[1] or b" ", block)
    return block.replace(b"\n ", b"\n").replace(b" \r", b"\r").replace(b" \n", b"\n").removeprefix(b" ")


def find_header(origin: str, text: str, wanted: Wanted, mapping: Mapping) -> Header:
    """Find the layout of a file from its first lines, as far as the mapping does not give it."""
    lines = [line.rstrip("\r") + "\n" for line in text.removeprefix("\ufeff").split("\n", 1000)[:-1]]
    declared = re.match(r'"?sep=([\t -~])', lines[0], re.IGNORECASE)
    given = mapping.separator or (declared[1] if declared else None)
    if mapping.columns:
        separator, cells, end = _as_named(origin, lines, bool(declared), given, mapping.columns, wanted)
    else:
        separator, cells, end = _best_line(origin, lines, bool(declared), given, wanted)
    sample = lines[end : end + _SAMPLE]
    rows = _rows(sample, separator)
    if not mapping.columns and _has_row_names(origin, cells, rows, sample, separator):
        cells = ["", *cells]
    found = names.match(origin, wanted, [(cell,) for cell in cells])
    if not found:
        raise names.none_wanted(origin, cells)
    columns = {path: cells.index(cell) for path, (cell,) in found.items()}
    aligned = separator == BLANKS
    return Header(" " if aligned else separator, cells, end, columns, _width(cells, rows), aligned)


def _reader(lines: list[str], separator: str) -> Any:
    if separator == BLANKS:
        lines, separator = [single_spaced(line.encode()).decode() for line in lines], " "
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """Split the lines that are not empty."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(filter(without_padding, _reader(lines, separator)))
    return rows


def _fitting(lines: list[str], separator: str, *widths: int) -> float:
    """Return the share of rows that have one of these numbers of fields."""
    rows = _rows(lines, separator)
    return sum(len(row) in widths for row in rows) / max(len(rows), 1)


def _best_line(origin: str, lines: list[str], first: int, given: str | None, wanted: Wanted) -> _Candidate:
    """Choose the line that, with one of the separators, names the most wanted columns."""
    keys = set(map(names.canonical, wanted))

    def named(candidate: _Candidate) -> int:
        return len(keys.intersection(map(names.canonical, candidate.cells)))

    def split(start: int, separator: str) -> Iterator[_Candidate]:
        reader = _reader(lines[start : start + 20], separator)
        with suppress(csv.Error):
            cells = [cell.lstrip("#") for cell in next(reader)]
            yield _Candidate(
                separator, cells[cells[:1] == [""] and separator == BLANKS :], start + reader.line_num
            )

    def fit(candidate: _Candidate) -> float:
        width = len(candidate.cells)
        return _fitting(lines[candidate.end : candidate.end + 20], candidate.separator, width, width + 1)

    starts = range(first, min(len(lines), _MAX_TITLE_LINES))
    candidates = [
        candidate
        for start in starts
        for separator in ([given] if given else _SEPARATORS)
        if given or separator == "," or separator in lines[start]
        for candidate in split(start, separator)
    ]
    if not given and not any(map(named, candidates)):
        # Titles and names have spaces too, so these are the last resort, and the rows have to bear them out.
        # pandas writes one space and leaves missing values empty; others pad their columns.
        candidates += (
            candidate
            for start in starts
            if " " in lines[start] and not set(_SEPARATORS) & set(lines[start])
            for candidate in sorted((*split(start, BLANKS), *split(start, " ")), key=fit, reverse=True)[:1]
            if fit(candidate) > 0.5 or named(candidate) > 1
        )
    best = max(candidates, key=named, default=None)
    if best is not None and named(best):
        return best
    widest = max(([cell for cell in one.cells if cell] for one in candidates), key=len, default=[])
    if len(widest) > 1 and any(map(_VALUE.fullmatch, widest)):
        raise InputError(f"{names.none_wanted(origin, widest)}. If it has no header line, {_BY_NAMES}")
    if len(widest) == 1:
        raise InputError(
            f"{names.none_wanted(origin, widest)}. If that is several columns, give their --separator"
        )
    raise names.none_wanted(origin, widest)


def _as_named(
    origin: str, lines: list[str], first: int, given: str | None, cells: list[str], wanted: Wanted
) -> _Candidate:
    """Lay out a file by the user's names of its columns. They replace its header, if it has one."""
    sample = lines[first : first + _SAMPLE]
    choices = [given] if given else [*_SEPARATORS, BLANKS, " "]
    separator = max(choices, key=lambda one: _fitting(sample, one, len(cells)))
    if not _fitting(sample, separator, len(cells)):
        raise InputError(
            f"{origin}: {len(cells)} columns are named, but no row has that many fields; "
            f"check the names, or give the --separator. It starts with {''.join(sample).lstrip()[:80]!r}"
        )
    numbers = {names.canonical(path) for path, kind in wanted.items() if kind == "number"}
    start = next(at for at in range(first, len(lines)) if lines[at].strip())
    top = [cell.strip() for row in _rows([lines[start]], separator) for cell in row]
    top = [""] * (len(top) == len(cells) - 1) + top  # R gives its row names no heading.
    words = [word for word, cell in zip(top, cells, strict=False) if names.canonical(cell) in numbers]
    is_header = words and not any(word in MISSING or _VALUE.fullmatch(word) for word in words)
    return _Candidate(separator, cells, start + 1 if is_header else first)


def _has_row_names(
    origin: str, cells: list[str], rows: list[list[str]], lines: list[str], separator: str
) -> bool:
    """Tell whether each row starts with a name that has no heading, as R's `write.table` has it.

    An unquoted decimal comma, or the space in a time, also adds a field, and must not shift the columns.
    """
    wider = [row for row in rows if len(row) == len(cells) + 1]
    if len(wider) <= max(1, 0.9 * len(rows)) or 2 * sum(bool(row[-1].strip()) for row in wider) <= len(wider):
        return False
    labels = [row[0] for row in wider]
    are_quoted = all(line.lstrip().startswith('"') for line in lines if line.strip())
    are_numbers = separator != "," and all(map(str.isdecimal, labels))
    splits_time = separator in (" ", BLANKS) and any(
        re.fullmatch(r"\d\d?:\d\d[\d:.]*", cell) for cell in wider[0]
    )
    if len(set(labels)) == len(labels) and (are_quoted or are_numbers) and not splits_time:
        return True
    raise InputError(
        f"{origin}: the header names {len(cells)} columns, but the rows have {len(cells) + 1} fields. "
        f"Quote values that hold the separator; or, if a column such as R's row names has no heading, {_BY_NAMES}"
    )


def _width(cells: list[str], rows: list[list[str]]) -> int:
    least = len(without_padding(cells))
    widths = Counter(
        len(row) if len(row) >= least and len(without_padding(row)) <= len(cells) else len(cells)
        for row in rows
    )
    return max(widths, key=widths.__getitem__, default=len(cells))


def without_padding(cells: list[str]) -> list[str]:
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return cells[: filled[-1] + 1] if filled else []

"""Splits a block of CSV lines into records and fields.

Polars parses, but it pads short rows, gives no line numbers and fails as a whole on one stray quote. So the
records are measured first, and only a block whose quotes are irregular is split in Python.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamwatch.sources.files.csv_header import Header

_FEED, _RETURN, _QUOTE = b'\n\r"'


@dataclass(frozen=True)
class Rows:
    """Rows are the records of a block. `fields` has a text column per field asked for, named by its position."""

    fields: pl.DataFrame
    bounds: NDArray[np.int64]  # Where each record starts, and the last one ends
    lines: NDArray[np.int64]  # Lines before each of the bounds
    widths: NDArray[np.int64]  # Fields in each record; 0 if a quote is not closed


def split(block: bytes, header: Header, positions: list[int], max_bytes: int, final: bool) -> Rows:
    """Split a block into records. Unless it is `final`, a last one with an open quote is left for the next block."""
    measures = _measure(block, header, max_bytes, final)
    if measures is None:
        return _split_irregular(block, header, positions, max_bytes, final)
    bounds, lines, widths = measures
    columns = [str(position) for position in range(max(header.width, len(header.cells)))]
    fields = pl.read_csv(
        # The header line also keeps Polars from taking the first bytes for a compression format.
        b"".join((header.separator.join(columns).encode(), b"\n", memoryview(block)[: bounds[-1]])),
        separator=header.separator,
        infer_schema=False,
        columns=positions,
        truncate_ragged_lines=True,
    )
    if fields.height != len(widths):
        return _split_irregular(block, header, positions, max_bytes, final)
    return Rows(fields, bounds, lines, widths)


def _measure(
    block: bytes, header: Header, max_bytes: int, final: bool
) -> tuple[NDArray[np.int64], ...] | None:
    """Find the records' bounds, lines and widths, or None unless every quote stands where RFC 4180 has it."""
    data, separator = np.frombuffer(block, np.uint8), ord(header.separator)
    quoted = b'"' in block
    marked = data == separator
    marked |= data == _FEED
    if quoted:
        marked |= data == _QUOTE
    places = np.flatnonzero(marked)
    marks = data[places]
    if quoted:
        feeds, is_quote = places[marks == _FEED], marks == _QUOTE
        quotes = places[is_quote]
        closing = quotes[1::2]
        before, after = data[quotes[0::2] - 1], data[closing + 1]
        after = np.where(after == _RETURN, data[np.minimum(closing + 2, len(data) - 1)], after)
        neighbours = np.zeros(256, bool)
        neighbours[[separator, _FEED, _QUOTE]] = True
        if not (neighbours[before].all() and neighbours[after].all()) or (final and len(quotes) % 2):
            return None
        outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        places, marks = places[outside], marks[outside]
    ends = np.flatnonzero(marks == _FEED)
    bounds = np.concatenate(([0], places[ends] + 1))
    widths = np.diff(ends, prepend=-1)
    if not quoted or len(feeds) == len(ends):
        return bounds, np.arange(len(bounds)), widths
    lines = np.searchsorted(feeds, bounds)
    misfit = (widths != header.width) | (np.diff(bounds) > max_bytes)
    # Two stray quotes can pair up around good lines.
    if (misfit & (np.diff(lines) > 1)).any() or len(block) - bounds[-1] > max_bytes:
        return None
    return bounds, lines, widths


def _split_irregular(block: bytes, header: Header, positions: list[int], max_bytes: int, final: bool) -> Rows:
    separator = re.escape(header.separator).encode()
    field = rb' *"(?:[^"]++|"")*+"[ \r]*|(?! *")[^%b\n]*+' % separator
    records = {
        width: re.compile(separator.join([b"(%b)" % field] * width) + b"\n").match
        for width in (header.width, len(header.cells))
    }
    rows: list[list[str | None]] = []
    bounds, lines, widths = [0], [0], []
    while (start := bounds[-1]) < len(block):
        record = next(
            filter(None, (match(block, start, start + max_bytes) for match in records.values())), None
        )
        if record:
            end, cells = record.end(), record.groups()
            rows.append([_text(cells[position]) if position < len(cells) else None for position in positions])
            widths.append(len(cells))
        else:
            end = block.index(b"\n", start) + 1
            open_quote = block.count(b'"', start, end) % 2
            if open_quote and not final and len(block) - start <= max_bytes:
                break
            rows.append([None] * len(positions))
            widths.append(0 if open_quote else -1)
        bounds.append(end)
        lines.append(lines[-1] + block.count(b"\n", start, end))
    fields = pl.DataFrame(rows, schema=dict.fromkeys(map(str, positions), pl.String), orient="row")
    return Rows(fields, np.array(bounds), np.array(lines), np.array(widths, np.int64))


def _text(cell: bytes) -> str | None:
    cell = cell.strip()
    return (cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell).decode() or None

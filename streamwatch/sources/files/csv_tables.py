"""Reads CSV files as tables of text, without empty rows, repeated headers and totals."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from streamwatch.errors import InputError
from streamwatch.settings.mapping import Mapping
from streamwatch.sources.files import csv_rows, names
from streamwatch.sources.files.csv_header import Header, find_header, single_spaced, without_padding
from streamwatch.sources.files.inputs import HEAD_BYTES, Input
from streamwatch.sources.table import ERROR, OFFSET, RecordTable, Wanted

BLOCK_BYTES = 16 << 20
_TOTAL = re.compile(rb'(?i)[",;|\s]*((?:grand |sub)?totals?|sum|average|mean):?[" ]*[,;|\t]')


def read_header(source: Input, wanted: Wanted, mapping: Mapping, max_bytes: int) -> Header:
    blocks = _utf8(source, HEAD_BYTES, max_bytes)
    head, blank_lines = b"", 0
    while len(head) < HEAD_BYTES // 2 and (block := next(blocks, b"")):
        if not head:
            start = block.rfind(b"\n", 0, len(block) - len(block.lstrip())) + 1
            blank_lines, block = blank_lines + block.count(b"\n", 0, start), block[start:]
        head += block
    if head.count(b"\0", 0, 100) > 20:
        raise InputError(f"{source.name} is not UTF-8 text, nor Parquet; save it as UTF-8")
    header = find_header(source.name, head.decode(), wanted, mapping)
    return replace(header, lines=blank_lines + header.lines)


def tables(source: Input, header: Header, max_bytes: int) -> Iterator[RecordTable]:
    blocks = _utf8(source, BLOCK_BYTES, max_bytes)
    line, rest = header.lines + 1, b""
    block, skip = next(blocks).removeprefix(BOM_UTF8), header.lines
    while skip and (count := block.count(b"\n")) < skip:
        block, skip = next(blocks), skip - count
    block = block.split(b"\n", skip)[-1]
    positions = sorted({*header.columns.values(), *_padding(header)})
    for following in chain(blocks, [b""]):
        if not rest and not block.lstrip(_filler(header)):
            line += block.count(b"\n")
        else:
            block = rest + (single_spaced(block) if header.aligned else block)
            rows = csv_rows.split(block, header, positions, max_bytes, final=not following)
            table = _table(source.name, block, rows, header, line, max_bytes, final=not following)
            if table.frame.height:
                yield table
            line, rest = line + int(rows.lines[-1]), block[rows.bounds[-1] :]
        block = following


def _utf8(source: Input, size: int, max_bytes: int) -> Iterator[bytes]:
    for number, block in enumerate(source.blocks(size, max_bytes)):
        try:
            block.isascii() or block.decode()
        except UnicodeDecodeError as error:
            earlier = zip(range(number), source.blocks(size, max_bytes), strict=False)
            line = sum(lines.count(b"\n") for _, lines in earlier) + block.count(b"\n", 0, error.start) + 1
            raise InputError(
                f'{source.name}, line {line}: not UTF-8 text; save the file as UTF-8 ("CSV UTF-8" in Excel)'
            ) from None
        yield block


def _padding(header: Header) -> range:
    """Return the positions that only the header or only the rows have, and that have to be empty."""
    return range(*sorted((header.width, len(header.cells))))


def _table(
    origin: str, block: bytes, rows: csv_rows.Rows, header: Header, line: int, max_bytes: int, final: bool
) -> RecordTable:
    def record(row: int) -> bytes:
        return block[rows.bounds[row] : rows.bounds[row + 1]].rstrip(b"\r\n")

    fields = rows.fields
    # Searching for one byte is far quicker than any pass over the fields.
    if (
        b" " in block
        or (b"\r" in block and b"\r\r" in block)
        or not block.isascii()
        or (header.separator != "\t" and b"\t" in block)
    ):
        fields = fields.select(pl.all().str.strip_chars())
    if b"=" in block and b'="' in block:  # ="007" tells a spreadsheet to keep text.
        fields = fields.select(pl.all().str.replace(r'^="(.*)"$', "$1"))

    ragged = (rows.widths != header.width) & (rows.widths != len(header.cells))
    for position in _padding(header):
        ragged |= (fields[str(position)].fill_null("") != "").to_numpy()
    oversized = np.diff(rows.bounds) > max_bytes
    errors = pl.repeat(None, fields.height, dtype=pl.String, eager=True)
    for reason, flagged in (
        ("ragged_row", ragged),
        ("unclosed_quote", rows.widths == 0),
        ("too_large", oversized),
    ):
        if flagged.any():
            errors.scatter(np.flatnonzero(flagged), reason)
    if final and (totals := _totals(block, rows)):
        errors.scatter(totals, "total_row")

    doubtful = ragged | _may_be_layout(fields, header)
    kept = _filled(block, rows, header) if doubtful.any() else np.ones(fields.height, bool)
    # Few ragged rows have a word of the header, and need the slow look.
    words = sorted({word for cell in header.cells for word in re.findall(r"[^\W_]{2,}", cell)})
    suspect = re.compile("|".join(["sep=", *words]), re.IGNORECASE).search
    for row in np.flatnonzero(doubtful & kept).tolist():
        if not ragged[row] or suspect(record(row).decode()):
            kept[row] = not _is_header(record(row), header, f"{origin}, line {line + rows.lines[row]}")
    frame = fields.select(**{path: str(position) for path, position in header.columns.items()})
    if errors.null_count() < len(errors):  # The fields of such a row are no evidence of anything.
        frame = frame.select(pl.when(errors.is_null()).then(pl.all()).name.keep())
    frame = frame.with_columns(pl.Series(OFFSET, rows.lines[:-1] + line), errors.alias(ERROR))
    original = np.flatnonzero(kept)
    return RecordTable(origin, frame if kept.all() else frame.filter(kept), lambda row: record(original[row]))


def _may_be_layout(fields: pl.DataFrame, header: Header) -> np.ndarray:
    spellings = {
        form for cell in header.cells for form in (cell.strip(), cell.lower(), names.canonical(cell))
    }
    columns = [pl.col(str(position)) for position in sorted(set(header.columns.values()))]
    empty = pl.all_horizontal(column.is_null() | (column == "") for column in columns)
    heading = columns[-1].is_in(sorted(spellings - {""})).fill_null(False)
    return fields.select(empty | heading).to_series().to_numpy()


def _filler(header: Header) -> bytes:
    """Return the bytes that an empty row may be made of."""
    return b" \t\r\n" + header.separator.encode()


def _filled(block: bytes, rows: csv_rows.Rows, header: Header) -> np.ndarray:
    """Tell which rows are not empty."""
    is_content = np.ones(256, bool)
    is_content[list(_filler(header) + b'"')] = False
    content = is_content[np.frombuffer(block, np.uint8, rows.bounds[-1])]
    return np.logical_or.reduceat(content, rows.bounds[:-1])


def _is_header(record: bytes, header: Header, place: str) -> bool:
    """Tell whether a row is the header again."""
    cells = without_padding(
        [names.canonical(cell.replace('"', "")) for cell in record.decode().split(header.separator)]
    )
    expected = without_padding(
        [names.canonical(cell) for cell in header.separator.join(header.cells).split(header.separator)]
    )
    is_same = cells == expected or ["", *cells] == expected
    if not is_same and len(set(cells) & set(expected) - {""}) > max(1, len(expected) // 2):
        raise InputError(f"{place}: a second header, with other columns; give each table a file of its own")
    return is_same or cells[:1] == ["sep="]


def _totals(block: bytes, rows: csv_rows.Rows) -> list[int]:
    """Find the last rows labelled "Total" or the like, unless rows above have that label too."""
    last = range(max(len(rows.widths) - 5, 0), len(rows.widths))
    labels = {row: _TOTAL.match(block, rows.bounds[row], rows.bounds[row + 1]) for row in last}
    return [row for row, label in labels.items() if label and (b"\n" + block).count(b"\n" + label[0]) == 1]

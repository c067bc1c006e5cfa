"""Where the header of a CSV file is, and what separates its fields."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from streamwatch.sources.files import names
from streamwatch.sources.table import Wanted

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 200
_SAMPLE = 200


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    lines: int  # Up to and including the header
    columns: dict[str, int]  # Wanted path to its position
    width: int  # Fields in a usual row, which differs if only the header or only the rows end in separators


def find_header(origin: str, text: str, wanted: Wanted) -> Header:
    """The header is the line that, with one of the separators, names the most wanted columns."""
    lines = [line.rstrip("\r") + "\n" for line in text.removeprefix("\ufeff").split("\n", 1000)[:-1]]
    declared = re.match(r'"?sep=([\t -~])', lines[0], re.IGNORECASE)
    keys = set(map(names.canonical, wanted))
    candidates = []
    for start in range(bool(declared), min(len(lines), _MAX_TITLE_LINES)):
        for separator in declared[1] if declared else _SEPARATORS:
            if separator not in lines[start] and separator != "," and not declared:
                continue
            reader = csv.reader(
                lines[start : start + 20], delimiter=separator, skipinitialspace=separator != " "
            )
            with suppress(csv.Error):
                cells = next(reader)
                candidates.append((separator, [cell.lstrip("#") for cell in cells], start + reader.line_num))

    def named(cells: list[str]) -> int:
        return len(keys.intersection(map(names.canonical, cells)))

    best = max(candidates, key=lambda candidate: named(candidate[1]), default=None)
    if best is None or not named(best[1]):
        filled = ([cell for cell in cells if cell] for _, cells, _ in candidates)
        raise names.none_wanted(origin, max(filled, key=len, default=[]))
    separator, cells, end = best
    found = names.match(origin, wanted, [(cell,) for cell in cells])
    columns = {path: cells.index(cell) for path, (cell,) in found.items()}
    return Header(separator, cells, end, columns, _width(cells, lines[end : end + _SAMPLE], separator))


def _width(cells: list[str], lines: list[str], separator: str) -> int:
    least = len(without_padding(cells))
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator):
            if filled := len(without_padding(row)):
                widths[len(row) if len(row) >= least and filled <= len(cells) else len(cells)] += 1
    return max(widths, key=widths.__getitem__, default=len(cells))


def without_padding(cells: list[str]) -> list[str]:
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return cells[: filled[-1] + 1] if filled else []

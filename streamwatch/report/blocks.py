"""A page as plain blocks. What a page says is decided once; each format only lays it out and escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from streamwatch.results import Verdict

Tone: TypeAlias = Literal["good", "bad", "warn", "quiet"]
Figure: TypeAlias = dict[str, Any]

_SHORT_CELL = 14  # characters


@dataclass(frozen=True)
class Text:
    kind: ClassVar = "text"
    text: str
    style: Literal["plain", "note", "warning", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold text, the others numbers. With `of_chapters`, each row leads to one."""

    kind: ClassVar = "table"
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    of_chapters: bool = False

    @property
    def long_columns(self) -> set[int]:
        """The columns whose cells may wrap, and take a line of their own on a phone."""
        return {at for row in self.rows for at, cell in enumerate(row) if len(cell) > _SHORT_CELL}

    @property
    def is_wide(self) -> bool:
        """Whether a phone has no room for the columns side by side."""
        return len(self.columns) > 3 or (len(self.columns) == 3 and len(self.long_columns) > 1)


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    interval: str
    reading: str


@dataclass(frozen=True)
class Tiles:
    kind: ClassVar = "tiles"
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Plot:
    """Formats without pictures leave it out, caption and all."""

    kind: ClassVar = "plot"
    name: str
    figure: Figure
    caption: str


Block: TypeAlias = Text | Table | Tiles | Plot


@dataclass(frozen=True)
class Section:
    """A `folded` one is for specialists, and starts closed in a browser."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True)
class Chapter:
    """All that is said of one series."""

    title: str
    verdict: Verdict
    headline: str
    reason: str
    sections: Sequence[Section]


@dataclass(frozen=True)
class Source:
    """What was read, and what a reader has to know about it before any verdict."""

    text: str
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    opening: Sequence[Section]
    chapters: Sequence[Chapter]
    closing: Sequence[Section]


VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    "pass": ("✓ Pass", "good"),
    "fail": ("✕ Fail", "bad"),
    "inconclusive": ("? Inconclusive", "quiet"),
}

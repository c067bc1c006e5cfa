"""A report for a terminal."""

import io
from collections.abc import Iterable, Iterator

from rich import box, table
from rich.console import Console, RenderableType
from rich.text import Text as Line

from streamwatch.analysis.model import Report
from streamwatch.escapes import visible
from streamwatch.report import page
from streamwatch.report.blocks import VERDICTS, Block, Section, Source, Table, Text, Tiles

MOST_IN_FULL = 8  # With more series than this, each gets one line unless parts were asked for.

_FILE_WIDTH = 120
_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "quiet": "yellow"}


def render(report: Report, source: Source) -> str:
    text = io.StringIO()
    show(report, source, Console(file=text, width=_FILE_WIDTH, color_system=None))
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def show(report: Report, source: Source, console: Console) -> None:
    show_sections(page.cautions(source), console)
    if len(report.results) <= MOST_IN_FULL or report.options.get("parts"):
        for chapter in (page.chapter(analysis, report) for analysis in report.results):
            label, tone = VERDICTS[chapter.verdict]
            console.print(
                Line.assemble((label, f"bold {_STYLES[tone]}"), "  ", (visible(chapter.title), "bold"))
            )
            console.print(Line(visible(chapter.headline)))
            console.print(Line(visible(chapter.reason), "dim"))
            console.print()
            show_sections(chapter.sections, console)
    if len(report.results) != 1:
        show_sections(
            [
                *page.spanning(report),
                *page.rankings(report),
                *page.overview(report),
                *page.rejections(report),
            ],
            console,
        )
    console.print(Line(f"{visible(source.text)}; run {report.run_id}", "dim"))


def show_sections(sections: Iterable[Section], console: Console) -> None:
    for section in sections:
        if parts := [part for block in section.blocks for part in _parts(block)]:
            console.print(Line(visible(section.title), "bold underline"), *parts, sep="\n")
            console.print()


def _parts(block: Block) -> Iterator[RenderableType]:
    """Everything is a `Line`, since Rich would read markup in a plain string."""
    match block:
        case Text(text, "warning"):
            yield Line(f"Warning: {visible(text)}", "yellow")
        case Text(text, style):
            yield Line(visible(text), "dim" if style == "note" else "")
        case Table(columns, rows, labels):
            grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for index, column in enumerate(columns):
                grid.add_column(
                    Line(visible(column)), justify="left" if index < labels else "right", overflow="fold"
                )
            for row in rows:
                grid.add_row(*(Line(visible(cell)) for cell in row))
            yield grid
        case Tiles(tiles):
            grid = table.Table.grid(padding=(0, 2))
            grid.add_column(no_wrap=True)
            grid.add_column(justify="right", no_wrap=True, style="bold")
            grid.add_column(overflow="fold")
            for tile in tiles:
                lines = [Line(tile.interval), Line(visible(tile.reading), "dim")]
                grid.add_row(Line(tile.label), Line(tile.value), Line("\n").join(filter(None, lines)))
            yield grid

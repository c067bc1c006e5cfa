"""A page as GitHub-flavoured Markdown, without the plots."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streamwatch.escapes import visible
from streamwatch.report.blocks import VERDICTS, Block, Page, Section, Table, Text, Tiles

# What starts markup inside a line, or a block at its start.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?=[ -]|$)|(?<=^\d)[.)](?= )")


def render(page: Page) -> str:
    parts = [f"# {_text(page.title)}", _text(page.subtitle), *_sections(page.opening, "##")]
    for chapter in page.chapters:
        parts += [
            f"## {_text(chapter.title)}",
            f"**{VERDICTS[chapter.verdict][0]}: {_text(chapter.headline)}**",
            _text(chapter.reason),
            *_sections(chapter.sections, "###"),
        ]
    return "\n\n".join([*parts, *_sections(page.closing, "##")]) + "\n"


def _sections(sections: Iterable[Section], marker: str) -> Iterator[str]:
    for section in sections:
        if blocks := [text for block in section.blocks if (text := _block(block))]:
            yield from (f"{marker} {_text(section.title)}", *blocks)


def _block(block: Block) -> str:
    match block:
        case Text(text, "code"):
            return "\n".join(f"    {visible(line)}" for line in text.split("\n"))
        case Text(text, "warning"):
            return f"> **Warning:** {_text(text)}"
        case Text(text):
            return _text(text)
        case Table(columns, rows, labels):
            rule = "|" + "".join("---|" if index < labels else "--:|" for index in range(len(columns)))
            return "\n".join([_row(columns), rule, *map(_row, rows)])
        case Tiles(tiles):
            return "\n".join(
                f"- **{_text(tile.label)}: {_text(tile.value)}**"
                + (f" ({_text(tile.interval)})" if tile.interval else "")
                + f". {_text(tile.reading)}"
                for tile in tiles
            )
    return ""


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", visible(text).strip())

"""Results as text for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamwatch.escapes import visible
from streamwatch.results import Alert, Evaluation, Figures, Message
from streamwatch.times import rfc3339, to_millis
from streamwatch.watched import COLUMNS
from streamwatch.wording import brief

HEADLINES = list(COLUMNS.values())


def headlines(figures: Figures) -> list[str]:
    estimates = (getattr(figures, figures.listed(name)) for name in COLUMNS)
    return [brief(one.value, "+", 4) if one else "-" for one in estimates]


def message_line(message: Message) -> str:
    what = f"{message.alert} {message.change}" if isinstance(message, Alert) else "Retraining trigger"
    series = f" for {message.key}" if message.experiment else ""
    joins = ", in the same incident" if isinstance(message, Alert) and message.joins else ""
    return visible(f"{rfc3339(to_millis(message.time))}  {what}{series}{joins}: {message.summary}")


def replay_line(layout: str, one: Evaluation | Message) -> str:
    """Give an evaluation as a row in this layout, and a message as a line across it."""
    if not isinstance(one, Evaluation):
        return message_line(one) + "\n"
    time = rfc3339(to_millis(one.time))
    return layout.format(time, visible(one.key), f"{one.n:,}", *headlines(one), one.gate.verdict)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else Text(visible(cell)) for cell in row))
    return result


def console() -> Console:
    """Output that goes to a file or a pipe is not folded to fit a terminal."""
    probe = Console()
    return probe if probe.is_terminal else Console(width=200)

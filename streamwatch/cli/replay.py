from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamwatch.cli import options as o
from streamwatch.cli.output import check_output, source_name, write
from streamwatch.escapes import visible

if TYPE_CHECKING:
    from collections.abc import Iterator

    from streamwatch.engine.finite.replay import Replay
    from streamwatch.engine.finite.rounds import Decision

_Format = Literal["table", "json", "html"]
_BY_SUFFIX: dict[str, _Format] = {".json": "json", ".jsonl": "json", ".html": "html", ".htm": "html"}

Format = Annotated[_Format | None, typer.Option(help="By the name of --output, else table.")]


@o.with_reading_flags
def replay(
    paths: o.Paths = None,
    config: o.Config = None,
    format: Format = None,
    output: o.Output = None,
    evaluate_every: o.EvaluateEvery = None,
    window: o.Window = None,
    reading: o.ReadingFlags = o.NO_FLAGS,
) -> None:
    """Show what the daemon would have made of these events. Notifies nobody, and leaves the store alone."""
    from streamwatch.cli.reading import file_run, warn_of_rejections, with_progress
    from streamwatch.engine.finite.replay import Replay

    settings = o.settings_from(config, reading, evaluate_every=evaluate_every, window=window)
    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    if output:
        check_output(output, paths or ())
    with Replay(settings) as engine:
        files = file_run(paths or (), settings, reading.columns_named()).open()
        engine.read(with_progress(files), o.instant("--as-of", reading.as_of))
        if format == "html":
            from streamwatch.engine.finite.backtest import Backtest

            source = source_name(paths or ())
            found = Backtest(engine.decisions(), settings, engine.rejected, source, keeps_evaluations=False)
            write([found.to_html()], output)
        else:
            write(_table(engine) if format == "table" else engine.shown(_json_line), output)
        warn_of_rejections(engine.rejected, engine.skipped)


def _json_line(one: Decision) -> str:
    return one.model_dump_json() + "\n"


def _table(engine: Replay) -> Iterator[str]:
    from streamwatch.cli import text

    width = max((len(visible(key)) for key in engine.series()), default=0)
    layout = f"{{:20}}  {{:{max(width, 6)}}}{' {:>10}' * (1 + len(text.HEADLINES))}  {{}}\n"
    yield layout.format("Window ends", "Series", "n", *text.HEADLINES, "Gate")
    yield from engine.shown(partial(text.replay_line, layout))

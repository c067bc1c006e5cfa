from typing import Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.escapes import visible


@o.with_reading_flags
def replay(
    paths: o.Paths = None,
    config: o.Config = None,
    output: o.Format = "table",
    evaluate_every: Annotated[str | None, typer.Option(metavar="DURATION", help="5m by default.")] = None,
    window: Annotated[str | None, typer.Option(metavar="DURATION", help="12 intervals by default.")] = None,
    reading: o.ReadingFlags = o.NO_FLAGS,
) -> None:
    """Show what the daemon would have made of these events. Notifies nobody, and leaves the store alone."""
    from streamwatch.cli import text
    from streamwatch.cli.reading import file_run, warn_of_rejections, with_progress
    from streamwatch.engine.finite.replay import Replay
    from streamwatch.results import Evaluation, Trigger
    from streamwatch.times import rfc3339, to_millis

    settings = o.settings_from(config, reading, evaluate_every=evaluate_every, window=window)
    with Replay(settings) as engine:
        files = file_run(paths or (), settings, reading.columns_named()).open()
        engine.read(with_progress(files), o.instant("--as-of", reading.as_of))
        width = max((len(visible(key)) for key in engine.series()), default=0)
        line = f"{{:20}}  {{:{max(width, 6)}}}{' {:>10}' * (1 + len(text.HEADLINES))}  {{}}".format
        if output == "table":
            print(line("Window ends", "Series", "n", *text.HEADLINES, "Gate"))
        for one in engine.decisions():
            if output == "json":
                if not isinstance(one, Trigger):
                    print(one.model_dump_json())
            elif isinstance(one, Evaluation):
                time, name = rfc3339(to_millis(one.time)), visible(one.key)
                print(line(time, name, f"{one.n:,}", *text.headlines(one), one.gate.verdict))
            else:
                print(text.message_line(one))
        warn_of_rejections(engine.rejected, engine.skipped)

from typing import Annotated

import typer

from streamwatch.cli import options as o
from streamwatch.escapes import visible


def replay(
    paths: o.Paths = None,
    config: o.Config = None,
    output: o.Format = "table",
    evaluate_every: Annotated[str | None, typer.Option(metavar="DURATION", help="5m by default.")] = None,
    window: Annotated[str | None, typer.Option(metavar="DURATION", help="12 intervals by default.")] = None,
    fields: o.Fields = None,
    constants: o.Constants = None,
    where: o.Where = None,
    scales: o.Scales = None,
    arms: o.Arms = None,
    treatments: o.Treatments = None,
    bounds: o.Bounds = None,
    alpha: o.Alpha = None,
    lower_is_better: o.LowerIsBetter = False,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    decimal: o.Decimal = None,
    separator: o.Separator = None,
    columns: o.Columns = None,
    attribution: o.Attribution = None,
    as_of: o.AsOf = None,
) -> None:
    """Show what the daemon would have made of these events. Notifies nobody, and leaves the store alone."""
    from streamwatch.cli import text
    from streamwatch.cli.reading import open_files, warn_of_rejections, with_progress
    from streamwatch.engine.finite.replay import Replay
    from streamwatch.results import Evaluation, Trigger
    from streamwatch.times import rfc3339, to_millis

    settings = o.settings_from(
        config,
        evaluate_every=evaluate_every,
        window=window,
        fields=fields,
        constants=constants,
        where=where,
        scales=scales,
        arms=arms,
        treatments=treatments,
        bounds=bounds,
        alpha=alpha,
        lower_is_better=lower_is_better,
        time_unit=time_unit,
        time_format=time_format,
        decimal=decimal,
        separator=separator,
        columns=columns,
        attribution=attribution,
    )
    with Replay(settings) as engine:
        files = open_files(paths, settings, o.columns_named(fields, where, scales))
        engine.read(with_progress(files), o.instant("--as-of", as_of))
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

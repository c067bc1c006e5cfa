from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streamwatch.cli import options as o
from streamwatch.cli.output import check_output, source_name, write
from streamwatch.cli.stored import from_store
from streamwatch.errors import InputError

if TYPE_CHECKING:
    from streamwatch.analysis import Options, Report
    from streamwatch.report.blocks import Source
    from streamwatch.settings.root import Settings

_Format = Literal["table", "json", "markdown", "html"]
_BY_SUFFIX: dict[str, _Format] = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


Format = Annotated[_Format | None, typer.Option(help="By the name of --output, else table.")]
Experiment = Annotated[
    str | None, o.option(metavar="NAME", help="Read it from the store, in place of files.")
]
Only = Annotated[str | None, o.option(metavar="NAME", help="With --experiment: only this one.")]
Since = Annotated[str | None, o.option("--from", metavar="TIME", help="One window before --to by default.")]
Until = Annotated[str | None, o.option("--to", metavar="TIME", help="The last evaluation by default.")]
Parts = Annotated[
    str | None,
    o.option(metavar="all|NAME,...", help="Further statistics; all in HTML and Markdown by default."),
]
Volume = Annotated[float | None, o.option(metavar="N", help="Events or people that a rollout would reach.")]
PerPoint = Annotated[
    float | None, o.option(metavar="MONEY", help="Worth of a point of score, or an outcome.")
]
Costs = Annotated[list[float] | None, o.option("--cost", metavar="MONEY", help="Of treating one person.")]
Budget = Annotated[float | None, o.option(metavar="MONEY", help="The most to spend on treatment.")]
Seed = Annotated[int | None, o.option(metavar="N", help="Of every random draw; 0 by default.")]
BootstrapValues = Annotated[int | None, o.option(metavar="N", help="List this many resampled values.")]
TopShare = Annotated[float | None, o.option(metavar="SHARE", help="For the truncated AUUC; 0.3 by default.")]
SliceEvery = Annotated[str | None, o.option(metavar="DURATION", help="Length of a time slice.")]
Threshold = Annotated[float | None, o.option(metavar="UE", help="Project a decline to this value.")]
Quantile = Annotated[float | None, o.option(metavar="SHARE", help="Of the envelope curve; 0.9 by default.")]
Bandwidth = Annotated[float | None, o.option(metavar="SCORE", help="Half the width of the curve's window.")]
Bins = Annotated[float | None, o.option(metavar="SHARE", help="Fixed bins instead, each this share wide.")]
ScoreError = Annotated[
    float | None, o.option(metavar="SCORE", help="A's score is known only to within this.")
]
Spark = Annotated[bool, typer.Option("--spark", help="Read the files, as Parquet, on Spark.")]
SegmentCurves = Annotated[bool, typer.Option("--segment-curves", help="Add an envelope curve per segment.")]

# A flag that tunes a part asks for it too, rather than do nothing.
_IMPLIED = {
    "bootstrap": ("bootstrap_values",),
    "truncated": ("top_share",),
    "temporal": ("slice_every", "threshold"),
    "time_slices": ("slice_every",),
    "envelope": ("envelope_quantile", "bandwidth", "bins", "score_a_error", "segment_curves"),
    "segments": ("segments",),
    "ranking": ("challengers",),
    "value": ("volume", "per_point"),
    "cutoff": ("cost", "budget"),
}


@o.with_reading_flags
def report(
    paths: o.Paths = None,
    config: o.Config = None,
    format: Format = None,
    output: o.Output = None,
    parts: Parts = None,
    experiment: Experiment = None,
    metric: Only = None,
    version: Only = None,
    challenger: Only = None,
    since: Since = None,
    until: Until = None,
    reading: o.ReadingFlags = o.NO_FLAGS,
    spark: Spark = False,
    volume: Volume = None,
    per_point: PerPoint = None,
    cost: Costs = None,
    budget: Budget = None,
    seed: Seed = None,
    bootstrap_values: BootstrapValues = None,
    top_share: TopShare = None,
    slice_every: SliceEvery = None,
    threshold: Threshold = None,
    envelope_quantile: Quantile = None,
    bandwidth: Bandwidth = None,
    bins: Bins = None,
    score_a_error: ScoreError = None,
    segment_curves: SegmentCurves = False,
) -> None:
    """Judge B against A, from files or from a window in the daemon's store."""
    from streamwatch.settings.faults import validated
    from streamwatch.settings.value import ValueSettings

    if experiment is None and o.given(
        metric=metric, version=version, challenger=challenger, since=since, until=until
    ):
        raise InputError(
            "--metric, --version, --challenger, --from and --to go with --experiment; for files, use --where"
        )
    if experiment is not None and (paths or spark or reading != o.ReadingFlags(alpha=reading.alpha)):
        raise InputError("--experiment reads the store, so it takes no files, nor flags on how to read them")
    money = o.given(volume=volume, per_point=per_point, cost=cost, budget=budget)
    validated(ValueSettings, money, _flag)
    settings = o.settings_from(config, reading, money)
    tuning = o.given(
        seed=seed,
        bootstrap_values=bootstrap_values,
        top_share=top_share,
        slice_every=slice_every,
        threshold=threshold,
        envelope_quantile=envelope_quantile,
        bandwidth=bandwidth,
        bins=bins,
        score_a_error=score_a_error,
        segment_curves=segment_curves or None,
    )
    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    parts = parts or ("all" if format in ("html", "markdown") else "")
    # Segments in the configuration are checked as those of the flag are, so that none loses unnamed.
    configured = {
        "segments": settings.segments,
        "challengers": any(one.challengers for one in settings.mappings),
    }
    options = _options(parts, tuning, flags={*money, *tuning, *filter(configured.get, configured)})
    if output:
        check_output(output, paths or [])
    if experiment is None:
        found = _from_files(paths or [], settings, options, reading, spark)
    else:
        found = from_store(settings, options, experiment, metric, version, challenger, since, until)
    _write(*found, format, output)


def _options(parts: str, tuning: dict[str, Any], flags: set[str]) -> Options:
    from streamwatch.analysis import ALL_PARTS, Options
    from streamwatch.settings.faults import validated

    names = {name.strip().replace("-", "_") for name in parts.split(",") if name.strip()}
    if unknown := names - {"all", *ALL_PARTS}:
        raise InputError(f"--parts {min(unknown)}: expected all, or some of {', '.join(ALL_PARTS)}")
    names |= {part for part, tuned_by in _IMPLIED.items() if flags.intersection(tuned_by)}
    return validated(Options, {**tuning, "parts": "all" if "all" in names else names}, _flag)


def _flag(steps: list[str]) -> str:
    return f"--{steps[0]}".replace("_", "-") if steps else ""


def _from_files(
    paths: list[str], settings: Settings, options: Options, reading: o.ReadingFlags, spark: bool
) -> tuple[Report, Source]:
    from streamwatch.cli.reading import file_run
    from streamwatch.report.blocks import Source

    as_of = o.instant("--as-of", reading.as_of)
    found = file_run(paths, settings, reading.columns_named(), as_of, spark).report(options)
    return found, Source(source_name(paths) + ", summarised on Spark" * spark)


def _write(found: Report, source: Source, format: _Format, output: Path | None) -> None:
    from streamwatch.cli.reading import warn_of_rejections
    from streamwatch.cli.text import console
    from streamwatch.report import formats, terminal

    if format == "table" and output is None and sys.stdout.isatty():
        terminal.show(found, source, console())
        return
    text = terminal.render(found, source) if format == "table" else formats.render(found, format, source)
    if format != "table" or output:
        warn_of_rejections(found.rejected)
    write([text], output)

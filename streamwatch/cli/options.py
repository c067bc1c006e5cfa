"""Options that several commands share, and the settings that they amount to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streamwatch.errors import InputError
from streamwatch.times import Millis, parse_instant

if TYPE_CHECKING:
    from collections.abc import Iterable

    from streamwatch.series import SeriesKey
    from streamwatch.settings.root import Settings
    from streamwatch.store import Store


def option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


_CONFIG = typer.Option("--config", "-c", metavar="FILE", help="The configuration.", show_default=False)
Config = Annotated[Path | None, _CONFIG]
RequiredConfig = Annotated[Path, _CONFIG]
Format = Annotated[Literal["table", "json"], typer.Option("--format", help="Of the output.")]
Metric = Annotated[str | None, option(metavar="NAME", help="Needed where the experiment has several.")]
Version = Annotated[str | None, option(metavar="NAME", help="Needed where the experiment has several.")]

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="CSV, JSON Lines or Parquet; gzip, globs and - for stdin work."),
]
Fields = Annotated[
    list[str] | None,
    option("--field", metavar="FIELD=COLUMN", help="Where a field is: a column, or a path such as a.0.b."),
]
Constants = Annotated[
    list[str] | None, option("--set", metavar="FIELD=VALUE", help="A fixed value for a field.")
]
Where = Annotated[list[str] | None, option("--where", metavar="COLUMN=VALUE", help="Read only such rows.")]
Segments = Annotated[list[str] | None, option("--segment", metavar="FIELD", help="Break results down by it.")]
Scales = Annotated[
    list[str] | None,
    option("--scale", metavar="FIELD=HOW", help="Map a score to [0, 1]: sigmoid, or MIN,MAX."),
]
Arms = Annotated[str | None, option(metavar="A,B", help="The values of `arm`; others are skipped.")]
Treatments = Annotated[
    str | None, option(metavar="CONTROL,TREATED", help="The values of `treatment`; others are skipped.")
]
Bounds = Annotated[str | None, option(metavar="LOW,HIGH", help="Reject scores outside them.")]
Alpha = Annotated[float | None, option(metavar="SHARE", help="Share of pairs above the UE; 0.05 by default.")]
LowerIsBetter = Annotated[bool, typer.Option("--lower-is-better", help="For scores such as latency or loss.")]
TimeUnit = Annotated[
    str | None, option(metavar="s|ms|us|ns", help="Of numeric timestamps; else told by size.")
]
TimeFormat = Annotated[str | None, option(metavar="PATTERN", help="Of timestamps, such as '%d/%m/%Y %H:%M'.")]
Decimal = Annotated[str | None, option(metavar=".|,", help="The decimal mark of a CSV file.")]
Separator = Annotated[
    str | None, option(metavar="CHARACTER|tab|space", help="Between the fields of a CSV file; else detected.")
]
Columns = Annotated[
    str | None, option(metavar="NAME,...", help="All columns of a CSV file in order, in place of a header.")
]
Attribution = Annotated[
    str | None, option(metavar="DURATION", help="How late an outcome may come; 24h by default.")
]
AsOf = Annotated[
    str | None, option(metavar="TIME", help="Delayed outcomes are complete up to this time, or `now`.")
]


def settings_from(
    config: Path | None,
    *,
    fields: list[str] | None = None,
    constants: list[str] | None = None,
    where: list[str] | None = None,
    segments: list[str] | None = None,
    scales: list[str] | None = None,
    arms: str | None = None,
    treatments: str | None = None,
    bounds: str | None = None,
    alpha: float | None = None,
    lower_is_better: bool = False,
    time_unit: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    columns: str | None = None,
    attribution: str | None = None,
    value: dict[str, Any] | None = None,
    **top_level: object,
) -> Settings:
    """The file's settings, with the flags laid over them."""
    from streamwatch.settings.load import load
    from streamwatch.settings.overrides import overridden

    filters: dict[str, list[str]] = {}
    for path, wanted in _assignments("--where", where):
        filters.setdefault(path, []).append(wanted)
    mapping = given(
        fields=dict(_assignments("--field", fields)),
        constants=dict(_assignments("--set", constants)),
        where=filters,
        scale={
            name: how if how == "sigmoid" else _two("--scale", how, "min", "max")
            for name, how in _assignments("--scale", scales)
        },
        time_unit=time_unit,
        time_format=time_format,
        decimal=decimal,
        separator=separator,
        columns=[name.strip() for name in columns.split(",")] if columns else None,
        **_two("--arms", arms, "arm_a", "arm_b"),
        **_two("--treatments", treatments, "control", "treated"),
    )
    rules = given(
        bounds=list(_two("--bounds", bounds, "low", "high").values()),
        alpha=alpha,
        attribution=attribution,
        higher_is_better=False if lower_is_better else None,
        value=value,
    )
    settings = load(config, given(**top_level))
    if rules or mapping or segments:
        return load(None, overridden(settings, rules, mapping, segments or ()))
    return settings


def columns_named(
    fields: list[str] | None,
    where: list[str] | None,
    scales: list[str] | None,
    segments: list[str] | None = None,
) -> list[str]:
    """Flags are about the files at hand, so these have to be there. A configuration may serve other input too."""
    return [
        *(path for _, path in _assignments("--field", fields)),
        *(path for path, _ in _assignments("--where", where)),
        *(name for name, _ in _assignments("--scale", scales)),
        *(segments or ()),
    ]


def given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], {})}


def _assignments(flag: str, texts: Iterable[str] | None) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in texts or ()]
    if wrong := next((name for name, equals, _ in parts if not equals), None):
        raise InputError(f"{flag} {wrong}: expected NAME=VALUE")
    return [(name.strip(), value) for name, _, value in parts]


def _two(flag: str, text: str | None, first: str, second: str) -> dict[str, str]:
    if text is None:
        return {}
    values = [value.strip() for value in text.strip("[]").split(",")]
    if len(values) != 2:
        raise InputError(f"{flag} {text}: expected two values with a comma between them")
    return {first: values[0], second: values[1]}


def instant(flag: str, text: str | None) -> Millis | None:
    try:
        return None if text is None else parse_instant(text)
    except ValueError:
        raise InputError(f"{flag} {text}: expected `now` or a time such as 2026-03-01T12:00:00Z") from None


def open_store(settings: Settings) -> Store:
    from streamwatch.store import Store

    return Store(settings.store.get_secret_value())


def named_series(store: Store, experiment: str, metric: str | None, version: str | None) -> SeriesKey:
    from streamwatch.series import find_series

    try:
        return find_series(store.evaluated(), experiment, metric, version)
    except LookupError as error:
        raise InputError(error.args[0]) from None

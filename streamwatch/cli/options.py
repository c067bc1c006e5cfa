"""Options that several commands share, and the settings that they amount to."""

# ruff: noqa: RUF009
from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from streamwatch.errors import InputError
from streamwatch.series import Loss
from streamwatch.times import Millis, parse_instant

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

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
Challenger = Annotated[str | None, option(metavar="NAME", help="Needed where the experiment has several.")]
Output = Annotated[Path | None, option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]
EvaluateEvery = Annotated[str | None, option(metavar="DURATION", help="5m by default.")]
Window = Annotated[str | None, option(metavar="DURATION", help="12 intervals by default.")]

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="CSV, JSON Lines or Parquet; gzip, globs and - for stdin work."),
]


def _flag(usage: str, help: str) -> Any:
    name, _, metavar = usage.partition(" ")
    return field(default=None, metadata={"option": option(name, metavar=metavar, help=help)})


@dataclass(frozen=True)
class ReadingFlags:
    """The flags on how to read files, which `with_reading_flags` gives to a command."""

    fields: list[str] | None = _flag(
        "--field FIELD=COLUMN", "Where a field is: a column, or a path like a.0.b."
    )
    constants: list[str] | None = _flag("--set FIELD=VALUE", "A fixed value for a field.")
    where: list[str] | None = _flag("--where COLUMN=VALUE", "Read only such rows.")
    segments: list[str] | None = _flag("--segment FIELD", "Break results down by it.")
    scales: list[str] | None = _flag("--scale FIELD=HOW", "Map a score to [0, 1]: sigmoid, or MIN,MAX.")
    arms: str | None = _flag("--arms A,B", "The values of `arm`, or A's alone with --challengers.")
    challengers: str | None = _flag("--challengers NAME,...", "Values of `arm` that are each held against A.")
    loss: list[str] | None = _flag("--loss NAME,...", "For predictions: " + ", ".join(get_args(Loss)) + ".")
    positive: str | None = _flag("--positive LABEL,...", "The labels that mean 1; all others mean 0.")
    missing_label: float | None = _flag("--missing-label VALUE", "The label of a prediction that gets none.")
    treatments: str | None = _flag(
        "--treatments CONTROL,TREATED", "The values of `treatment`; others are skipped."
    )
    bounds: str | None = _flag("--bounds LOW,HIGH", "Reject scores outside them.")
    alpha: float | None = _flag("--alpha SHARE", "Share of pairs above the UE; 0.05 by default.")
    lower_is_better: bool | None = _flag("--lower-is-better", "For scores such as latency or loss.")
    time_unit: str | None = _flag("--time-unit s|ms|us|ns", "Of numeric timestamps; else told by size.")
    time_format: str | None = _flag("--time-format PATTERN", "Of timestamps, such as '%d/%m/%Y %H:%M'.")
    decimal: str | None = _flag("--decimal .|,", "The decimal mark of a CSV file.")
    separator: str | None = _flag(
        "--separator CHARACTER|tab|space", "Between the fields of a CSV file; else detected."
    )
    columns: str | None = _flag(
        "--columns NAME,...", "All columns of a CSV file in order, in place of a header."
    )
    delayed_outcomes: bool | None = _flag(
        "--delayed-outcomes", "Rows with an outcome belong to exposures, even if they repeat the treatment."
    )
    attribution: str | None = _flag("--attribution DURATION", "How late an outcome may come; 24h by default.")
    as_of: str | None = _flag("--as-of TIME", "Delayed outcomes are complete up to this time, or `now`.")

    def mapping(self) -> dict[str, Any]:
        filters: dict[str, list[str]] = {}
        for path, wanted in _assignments("--where", self.where):
            filters.setdefault(path, []).append(wanted)
        arms = _names(self.arms)
        return given(
            fields=dict(_assignments("--field", self.fields)),
            constants=dict(_assignments("--set", self.constants)),
            where=filters,
            scale={
                name: how if how == "sigmoid" else _two("--scale", how, "min", "max")
                for name, how in _assignments("--scale", self.scales)
            },
            delayed_outcomes=self.delayed_outcomes,
            time_unit=self.time_unit,
            time_format=self.time_format,
            decimal=self.decimal,
            separator=self.separator,
            columns=_names(self.columns),
            challengers=_names(self.challengers),
            positive=_names(self.positive),
            **(
                {"arm_a": arms}
                if self.challengers and len(arms) == 1
                else _two("--arms", self.arms, "arm_a", "arm_b")
            ),
            **_two("--treatments", self.treatments, "control", "treated"),
        )

    def rules(self) -> dict[str, Any]:
        return given(
            bounds=list(_two("--bounds", self.bounds, "low", "high").values()),
            alpha=self.alpha,
            loss=_names(",".join(self.loss or ())),
            missing_label=self.missing_label,
            attribution=self.attribution,
            higher_is_better=False if self.lower_is_better else None,
        )

    def columns_named(self) -> list[str]:
        """List the columns that the files must have. Unlike flags, a configuration may serve other input too."""
        return [
            *(path for _, path in _assignments("--field", self.fields)),
            *(path for path, _ in _assignments("--where", self.where)),
            *(name for name, _ in _assignments("--scale", self.scales)),
            *(self.segments or ()),
        ]


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `reading` by the flags, since Typer has no groups of options."""
    flags, own = (dict(signature(one, eval_str=True).parameters) for one in (ReadingFlags, command))
    for one in fields(ReadingFlags):
        flags[one.name] = flags[one.name].replace(
            annotation=Annotated[flags[one.name].annotation, one.metadata["option"]]
        )

    def spread(**values: Any) -> None:
        command(reading=ReadingFlags(**{name: values.pop(name) for name in flags}), **values)

    listed = [one for name in own for one in (flags.values() if name == "reading" else [own[name]])]
    vars(spread)["__signature__"], spread.__annotations__ = Signature(listed), {}
    return update_wrapper(spread, command, ("__name__", "__doc__"))


NO_FLAGS = ReadingFlags()


def settings_from(
    config: Path | None,
    flags: ReadingFlags = NO_FLAGS,
    value: dict[str, Any] | None = None,
    **top_level: object,
) -> Settings:
    """Load the file's settings, and lay the flags over them."""
    from streamwatch.cli.mistakes import about_flag
    from streamwatch.settings.load import load
    from streamwatch.settings.overrides import overridden

    mapping, rules = flags.mapping(), flags.rules() | given(value=value)
    settings = load(config, given(**top_level), about_flag)
    if rules or mapping or flags.segments:
        return load(None, overridden(settings, rules, mapping, flags.segments or ()), about_flag)
    return settings


def given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], {})}


def _assignments(flag: str, texts: Iterable[str] | None) -> list[tuple[str, str]]:
    split = [text.partition("=") for text in texts or ()]
    if wrong := next((name for name, equals, _ in split if not equals), None):
        raise InputError(f"{flag} {wrong}: expected NAME=VALUE")
    return [(name.strip(), value) for name, _, value in split]


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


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


def open_store(settings: Settings, *, upgrade: bool = True) -> Store:
    from streamwatch.store import Store

    return Store(settings.store.get_secret_value(), upgrade=upgrade)


def named_series(
    store: Store, experiment: str, metric: str | None, version: str | None, challenger: str | None = None
) -> SeriesKey:
    from streamwatch.series import find_series

    try:
        return find_series(store.evaluated(), experiment, metric, version, challenger)
    except LookupError as error:
        raise InputError(error.args[0]) from None

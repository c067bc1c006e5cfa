"""Curves and reports of a live or past window. They are computed on demand, one at a time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field, WithJsonSchema

from streamwatch.analysis import Analysis, Options
from streamwatch.analysis.model import Part
from streamwatch.analysis.stored import Stored, read_window
from streamwatch.report import formats
from streamwatch.report.stored import source_of
from streamwatch.series import SeriesKey, find_all_series
from streamwatch.settings.base import Duration
from streamwatch.times import Millis
from streamwatch.web.context import TIME_HELP, Named, Visit, Visiting, millis
from streamwatch.web.privacy import without_rows

_FILES: dict[formats.FileFormat, tuple[str, str]] = {
    "json": ("application/json", "json"),
    "markdown": ("text/markdown", "md"),
    "html": ("text/html", "html"),
}
_MOST_SERIES = 50  # Of one report
_NAME_BYTES = 48  # Of each of a series' names in that of a file, which may have 255
_TUNING = Options.model_fields.keys() - {"parts"}

router = APIRouter(prefix="/api/v1", tags=["reports"])


class Asked(Options, Named):
    since: datetime | None = Field(
        None, alias="from", description=f"{TIME_HELP}; a window before `to` if unset"
    )
    until: datetime | None = Field(None, alias="to", description=f"{TIME_HELP}; the last evaluation if unset")
    parts: tuple[Literal[Part, "all"], ...] = Field(  # type: ignore[assignment]
        ("all",), description="What to compute besides the result; may be repeated."
    )
    slice_every: Annotated[Duration, WithJsonSchema({"type": "string"})] | None = Field(
        None, gt=0, description="Length of a time slice, such as `30m`."
    )


class AskedReport(Asked):
    format: Literal["json", "markdown", "html"] = "json"


@router.get("/analysis")
async def analysis(visit: Visiting, response: Response, asked: Annotated[Asked, Query()]) -> Analysis:
    """The curves and further statistics of one series. Raw rows and tuning are for trusted callers."""
    stored = await visit.site.analyses.run(_answer, visit, [asked.series(visit)], asked)
    response.headers["Content-Disposition"] = _disposition(stored, "json")
    return stored.report.only


@router.get(
    "/report",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind, _ in _FILES.values()}}},
)
async def report(visit: Visiting, asked: Annotated[AskedReport, Query()]) -> Response:
    """What `streamwatch report --experiment` writes: of every series of an experiment, or those that match."""
    known = [view.key for view in visit.snapshot.series]
    try:
        keys = find_all_series(known, asked.experiment, asked.metric, asked.version, asked.challenger)
    except LookupError as error:
        raise HTTPException(404, error.args[0]) from None
    if len(keys) > _MOST_SERIES:
        raise HTTPException(
            400, f"{len(keys)} series match, over {_MOST_SERIES}. Name a metric, a version or a challenger."
        )

    def write() -> Response:
        stored = _answer(visit, keys, asked)
        kind, suffix = _FILES[asked.format]
        text = formats.render(stored.report, asked.format, source_of(stored))
        headers = {
            "Content-Disposition": _disposition(stored, suffix),
            "Content-Security-Policy": "frame-ancestors 'none'",  # The page has its own for the rest.
        }
        return Response(text, headers=headers, media_type=kind)

    return await visit.site.analyses.run(write)


def _disposition(stored: Stored, suffix: str) -> str:
    """Name the file by the names that its series share, and the end of its range. curl reads only the ASCII form."""
    keys = [one.result.key for one in stored.report.results]
    shared = [_shortened(names[0]) for names in zip(*keys, strict=True) if len(set(names)) == 1]
    name = re.sub(
        r"[^\w.]+", "-", "-".join(["streamwatch", *shared, f"{stored.until:%Y%m%dT%H%M%SZ}.{suffix}"])
    )
    plain = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)
    return f'inline; filename="{plain}"' + f"; filename*=UTF-8''{quote(name)}" * (name != plain)


def _shortened(name: str) -> str:
    """Cut the middle out of a long name, since names often differ only at their end."""
    encoded, half = name.encode(), _NAME_BYTES // 2
    return (
        name
        if len(encoded) <= _NAME_BYTES
        else (encoded[:half] + b"-" + encoded[-half:]).decode(errors="ignore")
    )


def _answer(visit: Visit, keys: Sequence[SeriesKey], asked: Asked) -> Stored:
    tuning = asked.model_dump(include=_TUNING, exclude_defaults=True)
    options = Options.model_validate({**tuning, "parts": "all" if "all" in asked.parts else asked.parts})
    if tuning:
        visit.caller.require_rows()  # A narrow enough curve would trace single rows.
    return window(visit, keys, options, millis(asked.since), millis(asked.until))


def window(
    visit: Visit,
    keys: Sequence[SeriesKey],
    options: Options,
    since: Millis | None = None,
    until: Millis | None = None,
) -> Stored:
    """As much as this caller may see. Every route that analyses the store comes through here."""
    snapshot = replace(visit.snapshot, settings=visit.settings)
    stored = read_window(visit.site.backend.store, snapshot, visit.now, keys, options, since, until)
    if visit.caller.trusted:
        return stored
    return stored._replace(report=without_rows(stored.report, "they are raw rows, which need the token"))

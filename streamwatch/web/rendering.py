"""Fills the dashboard's templates. Every link is relative, so the pages work under a proxy's prefix."""

from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from streamwatch.escapes import visible_name
from streamwatch.report import html
from streamwatch.series import SeriesKey
from streamwatch.times import to_datetime
from streamwatch.web import assets, states
from streamwatch.web.context import Visit


def link(path: str, key: SeriesKey | None = None, **query: object) -> str:
    """Names go in the query, where any character can. A parameter that is `None` is left out."""
    given = {name: value for name, value in query.items() if value is not None}
    encoded = urlencode((key.names if key else {}) | given, quote_via=quote)
    return f"{path}?{encoded}" if encoded else path


@cache
def _templates() -> Environment:
    shared = html.templates()
    loaders = [PackageLoader("streamwatch.web"), PackageLoader("streamwatch.report")]
    environment = shared.overlay(loader=ChoiceLoader(loaders))
    environment.globals = {**shared.globals, "link": link, "asset": assets.address, "states": states}
    environment.filters = {**shared.filters, "visible_name": visible_name}
    return environment


def page(visit: Visit, template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    text = (
        _templates()
        .get_template(template)
        .render(
            root="../" * (visit.path.count("/") - 1) or "./",
            path=visit.path,
            caller=visit.caller,
            clock=to_datetime(visit.now),
            settings=visit.settings,
            notices=list(states.stream_notices(visit.snapshot, visit.now)),
            **values,
        )
    )
    return HTMLResponse(text, status_code)

"""The application: its routes, and what holds for all of them."""

from http import HTTPStatus
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamwatch.analysis.stored import NothingStoredError
from streamwatch.errors import InputError, StreamwatchError
from streamwatch.results import Record
from streamwatch.settings.faults import explained
from streamwatch.settings.root import Settings
from streamwatch.web import api, assets, gate, lifecycle, pages, probes, reports, session
from streamwatch.web.backend import Backend
from streamwatch.web.context import Site, admit, visit_of
from streamwatch.web.rendering import page

MAX_BODY_BYTES = 64 * 1024

_HEADERS = {
    # Plotly styles its plots inline, and saves one as a picture through a blob.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Problem(Record):
    detail: str


def create_app(settings: Settings, backend: Backend) -> FastAPI:
    app = FastAPI(
        title="streamwatch",
        version=version("streamwatch"),
        docs_url=None,  # Both of FastAPI's viewers load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problem, "description": "The request is at fault; `detail` says how"}},
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site = Site(backend, bound_to=settings.address[0])
    for module in (probes, gate):
        app.include_router(module.router)
    for module in (api, lifecycle, reports, pages, session, assets):
        app.include_router(module.router, dependencies=[Depends(admit)])
    for kind in (StreamwatchError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(_with_headers)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    """A browser gets a page, and a program `{"detail": ...}`."""
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, detail = 400, explained(error.errors(), _parameter)
    else:
        status = (
            404 if isinstance(error, NothingStoredError) else 400 if isinstance(error, InputError) else 503
        )
        detail = str(error)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": detail}, status, headers)
    response = page(
        await visit_of(request), "error.html", status, title=HTTPStatus(status).phrase, detail=detail
    )
    response.headers.update(headers or {})
    return response


def _parameter(steps: list[str]) -> str:
    """They start with `query` or `body`."""
    return "".join(steps[1:2])


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped

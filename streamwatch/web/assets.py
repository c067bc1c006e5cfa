"""The dashboard's scripts and styles. Their addresses carry a hash, so a browser fetches each once."""

import gzip
import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response

from streamwatch.report.html import STATIC, plotly_script

_OWN = Path(__file__).parent / "static"
_PATHS = {
    path.name: path
    for path in (plotly_script(), STATIC / "plots.js", STATIC / "style.css", *sorted(_OWN.iterdir()))
}
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


class _Asset(NamedTuple):
    plain: bytes
    digest: str


@cache
def _asset(name: str) -> _Asset:
    content = _PATHS[name].read_bytes()
    return _Asset(content, hashlib.sha256(content).hexdigest()[:12])


@cache
def _zipped(name: str) -> bytes:
    return gzip.compress(_asset(name).plain, 4)


def address(name: str) -> str:
    return f"static/{name}?v={_asset(name).digest}"


@router.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in _PATHS:
        raise HTTPException(404, "There is no such file.")
    headers, kind = {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[_PATHS[name].suffix]
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers |= {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
        return Response(_zipped(name), headers=headers, media_type=kind)
    return Response(_asset(name).plain, headers=headers, media_type=kind)

"""Signing in: a browser trades the token for a cookie, which its scripts cannot read."""

import secrets

from fastapi import APIRouter, HTTPException, Request, Response

from streamwatch.store import sessions
from streamwatch.times import SECOND
from streamwatch.web.access import SESSION_COOKIE, SESSION_LENGTH, has_bearer, session_digest
from streamwatch.web.context import Visiting

router = APIRouter(include_in_schema=False)


@router.post("/session")
async def sign_in(request: Request, visit: Visiting) -> Response:
    http, site, cookie = visit.settings.http, visit.site, secrets.token_urlsafe()
    if not (has_bearer(request, http) and (digest := session_digest(cookie, http))):
        raise HTTPException(403, "That is not the token." if http.token else visit.caller.refusal)
    await site.sessions.run(sessions.begin, site.backend.store, digest, visit.now, visit.now + SESSION_LENGTH)
    return _setting(request, cookie, SESSION_LENGTH // SECOND)


@router.delete("/session")
async def sign_out(request: Request, visit: Visiting) -> Response:
    if digest := session_digest(request.cookies.get(SESSION_COOKIE), visit.settings.http):
        await visit.site.sessions.run(sessions.end, visit.site.backend.store, digest)
    return _setting(request, "", 0)


def _setting(request: Request, cookie: str, seconds: int) -> Response:
    # The browser's Origin tells of TLS even where a proxy ends it and says nothing.
    origin = request.headers.get("origin", "").partition(":")[0]
    response = Response(status_code=204)
    response.set_cookie(
        SESSION_COOKIE,
        cookie,
        max_age=seconds,
        path=None,  # The browser then takes this route's folder, so a proxy's other applications get no cookie.
        httponly=True,
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto"), origin),
        samesite="lax",  # So that a link in an alert opens signed in
    )
    return response

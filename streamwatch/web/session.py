"""Signing in: a browser trades the token for a cookie, which its scripts cannot read."""

from fastapi import APIRouter, HTTPException, Request, Response

from streamwatch.times import SECOND
from streamwatch.web.access import SESSION_COOKIE, SESSION_LENGTH, has_bearer, session
from streamwatch.web.context import Visiting

router = APIRouter(include_in_schema=False)


@router.post("/session")
async def sign_in(request: Request, visit: Visiting) -> Response:
    http = visit.settings.http
    if not (http.token and has_bearer(request, http)):
        raise HTTPException(403, "That is not the token." if http.token else visit.caller.refusal)
    response = Response(status_code=204)
    response.set_cookie(
        SESSION_COOKIE,
        session(http.token.get_secret_value(), visit.now + SESSION_LENGTH),
        max_age=SESSION_LENGTH // SECOND,
        httponly=True,
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
        samesite="lax",  # So that a link in an alert opens signed in
    )
    return response


@router.delete("/session")
async def sign_out() -> Response:
    response = Response(status_code=204)
    response.delete_cookie(SESSION_COOKIE)
    return response

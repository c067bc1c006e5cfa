"""Who may see raw rows and change state: a caller on this machine, or one that has the token."""

import hmac
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from streamwatch.settings.root import HttpSettings
from streamwatch.times import HOUR

SESSION_COOKIE = "streamwatch_session_id"
SESSION_LENGTH = 12 * HOUR

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")


@dataclass(frozen=True)
class Access:
    """What one request may do."""

    trusted: bool
    signed_in: bool
    token_set: bool
    cross_site: bool

    @property
    def refusal(self) -> str:
        if self.token_set:
            return "From outside the daemon's machine, raw rows and changes need the token."
        return (
            "From outside the daemon's machine, raw rows and changes need a token, "
            "and none is configured (http.token)."
        )

    def require_rows(self) -> None:
        if not self.trusted:
            challenge = {"WWW-Authenticate": "Bearer"} if self.token_set else None
            raise HTTPException(401 if self.token_set else 403, self.refusal, challenge)

    def require_change(self) -> None:
        if self.cross_site:
            raise HTTPException(403, "A page from another site may change nothing here.")
        self.require_rows()


def judge(request: Request, bound_to: str, http: HttpSettings, signed_in: bool) -> Access:
    headers = request.headers
    # A page that has pointed its own name at 127.0.0.1 still sends that name; a proxy relays strangers.
    local = (
        _is_loopback(bound_to)
        and _is_loopback(_host_name(headers.get("host", "")))
        and not any(name in headers for name in _PROXY_HEADERS)
    )
    cross_site = _is_cross_site(request)
    # A link in an alert is cross-site too, but a browser follows it without an Origin.
    foreign_script = cross_site and "origin" in headers
    trusted = has_bearer(request, http) or ((local or signed_in) and not foreign_script)
    return Access(trusted, signed_in, http.token is not None, cross_site)


def has_bearer(request: Request, http: HttpSettings) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if http.token is None or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given.strip().encode("latin-1"), http.token.get_secret_value().encode())


def session_digest(cookie: str | None, http: HttpSettings) -> str | None:
    """Derive the name of a cookie's session. The store then holds no cookie, and a new token ends all sessions."""
    if not (cookie and http.token):
        return None
    return hmac.new(http.token.get_secret_value().encode(), cookie.encode(), "sha256").hexdigest()


def _is_cross_site(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback; elsewhere the Origin has to do."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

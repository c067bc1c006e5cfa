"""Sends POST requests whose whole duration is limited, and whose address reaches no log.

They are coroutines because only those can be cut short: httpx's own timeouts apply to each read, so a
server that answers a byte at a time would never meet them.
"""

import asyncio
import logging
import os
import ssl
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import responses
from typing import Any, NamedTuple

import httpx
from pydantic import SecretStr

from streamwatch.notify.sender import DeliveryError, GoneError, RefusedError
from streamwatch.times import SECOND, Millis, format_duration, to_millis
from streamwatch.tls import https_context

MAX_ANSWER_BYTES = 1 << 16

# These say that the address, the credentials or the moment is wrong, not the message.
_RETRIED_4XX = {401, 403, 404, 405, 407, 408, 425, 429}

# Below WARNING they log each URL, and a webhook's URL is its password.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_trust = cache(https_context)  # Loading the authorities takes tens of milliseconds.


class Answer(NamedTuple):
    status: int
    retry_after: str
    body: bytes

    def check(self, now: Millis) -> None:
        """Raise the `DeliveryError` that fits, unless the status is 2xx."""
        if 200 <= self.status < 300:
            return
        reason = f"HTTP {self.status} {responses.get(self.status, '')}".rstrip()
        if self.status == 410:
            raise GoneError(reason)
        if 400 <= self.status < 500 and self.status not in _RETRIED_4XX:
            raise RefusedError(reason)
        raise DeliveryError(reason, _wait(self.retry_after, now))


async def post(url: SecretStr, timeout: Millis, path: str = "", **request: Any) -> Answer:
    """POST to `url`, or to `path` below it. `request` is passed on to httpx. Follows no redirect."""
    try:
        address = httpx.URL(url.get_secret_value())
        if path:
            address = address.copy_with(path=address.path.rstrip("/") + path)
        async with (
            asyncio.timeout(timeout / SECOND),
            httpx.AsyncClient(
                verify=_trust(), timeout=None, headers={"Accept-Encoding": "identity"}
            ) as client,
            client.stream("POST", address, **request) as response,
        ):
            body = b""
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    break
            return Answer(response.status_code, response.headers.get("Retry-After", ""), body)
    except TimeoutError:
        raise DeliveryError(f"no answer within {format_duration(timeout)}") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise DeliveryError(_cause(error)) from None


def revealed(headers: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name.lower(): value.get_secret_value() for name, value in headers.items()}


def _wait(retry_after: str, now: Millis) -> Millis:
    """Read the wait from a `Retry-After` header, which is a number of seconds or a date."""
    try:
        if retry_after.isdecimal():
            return int(retry_after) * SECOND
        return to_millis(parsedate_to_datetime(retry_after)) - now
    except (ValueError, OverflowError):
        return 0


def _cause(error: BaseException) -> str:
    """Name a failure from error codes alone, since the texts can quote the request."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed: {getattr(cause, 'reason', None) or type(cause).__name__}"
        if isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else "the host name does not resolve"
        cause = (
            cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause.__cause__ or cause.__context__
        )
    return type(error).__name__

"""Gets the tokens with which a client logs in by SASL/OAUTHBEARER: from an OAuth endpoint, or from AWS's signer."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import SaslSettings
from streamwatch.tls import https_context

_TIMEOUT_SECONDS = 4  # Less than a client has to connect, so that the cause is known by then


class Token(NamedTuple):
    text: str
    expiry: float  # In seconds since the epoch


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A token is renewed halfway through its life. While that fails, the old one serves until it expires."""

    def __init__(
        self, sasl: SaslSettings, ca_file: Path | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._fetch = _signer(sasl.region) if sasl.region else partial(_granted, sasl, ca_file, clock)
        self._extensions, self._clock = sasl.extensions, clock
        self._token, self._renew_at = Token("", 0.0), 0.0

    def token(self) -> str:
        if self._clock() >= self._renew_at:
            try:
                self._token = self._fetch()
            except UnavailableError:
                if self._clock() >= self._token.expiry:
                    raise
            self._renew_at = (self._clock() + self._token.expiry) / 2
        return self._token.text

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _granted(sasl: SaslSettings, ca_file: Path | None, clock: Callable[[], float]) -> Token:
    """Request an access token by the client-credentials grant."""
    assert sasl.token_url and sasl.username is not None and sasl.password is not None
    where = f"the OAuth token endpoint at {sasl.token_url.host}:{sasl.token_url.port}"
    trust = https_context()  # A public identity provider often serves a cluster that has a private authority.
    trust.load_verify_locations(ca_file) if ca_file else trust.load_default_certs()
    try:
        response = httpx.post(
            str(sasl.token_url),
            data={"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {}),
            auth=(sasl.username, sasl.password.get_secret_value()),
            verify=trust,
            timeout=_TIMEOUT_SECONDS,
        )
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise InputError(
                f"the certificate of {where} is not trusted; add its authority to tls.ca_file ({error})"
            ) from None
        raise UnavailableError(f"{where} does not answer; check sasl.token_url ({error!r})") from None
    if (status := response.status_code) in (400, 401, 403):
        raise InputError(f"{where} answered {status}: wrong sasl.username or sasl.password, or sasl.scope")
    try:
        granted = response.raise_for_status().json()
        return Token(granted["access_token"], clock() + float(granted.get("expires_in", 300)))
    except (httpx.HTTPError, LookupError, TypeError, ValueError):
        raise UnavailableError(f"{where} answered {status} without a token; check sasl.token_url") from None


def _signer(region: str) -> Callable[[], Token]:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise InputError("sasl.mechanism AWS_MSK_IAM needs the `msk` extra of streamwatch") from None

    def sign() -> Token:
        try:
            text, expiry_ms = generate_auth_token(region)
        except (
            Exception
        ) as error:  # Each source of credentials fails in its own way, and some only for a while.
            raise UnavailableError(f"no AWS credentials could be loaded for AWS_MSK_IAM ({error})") from None
        return Token(text, expiry_ms / 1000)

    return sign

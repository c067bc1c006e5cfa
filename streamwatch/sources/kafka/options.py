"""Translates a cluster's settings into kafka-python's options."""

import ssl
import time
from typing import Any

import httpx
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamwatch.errors import InputError
from streamwatch.settings.kafka import ClusterSettings, SaslSettings, TlsSettings


def _protocol(cluster: ClusterSettings) -> str:
    return ("SASL_" if cluster.sasl else "") + ("SSL" if cluster.tls else "PLAINTEXT")


def kafka_python_options(cluster: ClusterSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": cluster.bootstrap_servers,
        "client_id": "streamwatch",
        "security_protocol": _protocol(cluster),
        "reconnect_backoff_max_ms": 2000,
        "api_version": cluster.api_version and tuple(map(int, cluster.api_version.split("."))),
    }
    if cluster.tls:
        options["ssl_context"] = tls_context(cluster.tls)
    if sasl := cluster.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        if sasl.token_url:
            options["sasl_oauth_token_provider"] = _Tokens(sasl)
        else:
            options |= {
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password.get_secret_value(),
            }
    return options


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            # An empty password, because without any OpenSSL asks for one on the terminal.
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        raise InputError(
            f"tls: cannot load the certificates or the key (is key_password right?): {error}"
        ) from error
    return context


class TokenRefusedError(Exception):
    pass


def _request_token(sasl: SaslSettings) -> tuple[str, float]:
    """Request an access token by the client-credentials grant, and return it with its time of expiry."""
    form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
    response = httpx.post(
        str(sasl.token_url), data=form, auth=(sasl.username, sasl.password.get_secret_value())
    )
    if response.status_code in (400, 401, 403):
        raise TokenRefusedError(f"the OAuth token endpoint answered {response.status_code}")
    granted = response.raise_for_status().json()
    return granted["access_token"], time.time() + float(granted.get("expires_in", 300))


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: SaslSettings) -> None:
        self._sasl = sasl
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if time.time() >= self._renew_at:
            self._token, expiry = _request_token(self._sasl)
            self._renew_at = (time.time() + expiry) / 2
        return self._token

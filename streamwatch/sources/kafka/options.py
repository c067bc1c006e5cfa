"""Translates a cluster's settings into kafka-python's options."""

import ssl
from typing import Any

from streamwatch.errors import InputError
from streamwatch.settings.kafka import ClusterSettings, TlsSettings
from streamwatch.sources.kafka.tokens import Tokens
from streamwatch.tls import with_usual_checks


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
        if sasl.token_url or sasl.region:
            options["sasl_mechanism"] = "OAUTHBEARER"
            options["sasl_oauth_token_provider"] = Tokens(sasl, cluster.tls.ca_file if cluster.tls else None)
        else:
            assert sasl.password is not None
            options |= {
                "sasl_mechanism": sasl.mechanism,
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password.get_secret_value(),
            }
    return options


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    try:
        context = with_usual_checks(ssl.create_default_context(cafile=tls.ca_file))
        if tls.cert_file:
            # An empty password, because without any OpenSSL asks for one on the terminal.
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        raise InputError(
            f"tls: cannot load the certificates or the key (is key_password right?): {error}"
        ) from error
    return context

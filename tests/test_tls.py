"""A private authority is accepted on every version of Python, and the usual checks stay."""

import asyncio

import httpx
import pytest
from pydantic import SecretStr

from services import certificates
from services.receiver import Receiver
from streamwatch.notify import http
from streamwatch.notify.sender import DeliveryError
from streamwatch.settings.kafka import TlsSettings
from streamwatch.sources.kafka.options import tls_context
from tests.conftest import require


@pytest.fixture
def server(tmp_path):
    require(certificates.available(), "OpenSSL")
    issued = certificates.issue(tmp_path)
    with Receiver(certificates=issued) as receiver:
        receiver.ca_file = issued.ca_file
        yield receiver


def post(url, **tls):
    return httpx.post(url, verify=tls_context(TlsSettings(**tls)), trust_env=False)


def test_an_authority_without_key_usage_is_trusted(server):
    assert post(server.url, ca_file=server.ca_file).is_success


def test_another_authority_or_host_name_is_refused(server, tmp_path_factory):
    other = certificates.issue(tmp_path_factory.mktemp("other"))
    for tls in ({}, {"ca_file": other.ca_file}):
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            post(server.url, **tls)
    with pytest.raises(httpx.ConnectError, match="Hostname mismatch"):
        post(server.url.replace("127.0.0.1", "localhost"), ca_file=server.ca_file)


def test_receivers_trust_the_authority_in_the_environment(server, monkeypatch):
    monkeypatch.setattr(http, "_trust", http._trust.__wrapped__)  # Without its cache
    with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED"):
        asyncio.run(http.post(SecretStr(server.url), 10_000))
    monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
    assert asyncio.run(http.post(SecretStr(server.url), 10_000)).status == 200

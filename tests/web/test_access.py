"""Who may read raw rows and change state."""

from types import SimpleNamespace

import httpx
import pytest
from fastapi.testclient import TestClient

from services import certificates
from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import TlsSettings
from streamwatch.settings.root import HttpSettings
from streamwatch.sources.kafka.options import tls_context
from streamwatch.sources.simulated import Traffic
from streamwatch.store import Store, audit
from streamwatch.web import api, gate, pages, probes, reports, session
from streamwatch.web.access import SESSION_COOKIE, SESSION_LENGTH
from streamwatch.web.app import create_app
from tests.conftest import require
from tests.web.fleet import RARE_SEGMENT, ROW_ID, TOKEN, advance, serving

BEARER = {"Authorization": f"Bearer {TOKEN}"}
LETTERS = "/api/v1/dead-letters"
ROUTES = [route for module in (api, gate, pages, probes, reports, session) for route in module.router.routes]


@pytest.fixture
def outside(fleet):
    """The daemon as if it listened on every address, and a caller who claims to be local."""
    app = create_app(fleet.settings.model_copy(update={"listen": "0.0.0.0:9753"}), fleet)
    return TestClient(app, base_url="http://127.0.0.1:9753")


def all_that_can_be_read(client, headers):
    for route in (route for route in ROUTES if "GET" in route.methods):
        for extra in (
            [{"format": name} for name in ("json", "markdown", "html")] if "report" in route.path else [{}]
        ):
            named = {} if route.path in (LETTERS, "/rejected") else {"experiment": "segmented"}
            response = client.get(route.path, params=named | extra, headers=headers)
            assert response.status_code in (200, 401), route.path
            yield route.path, response.text


def test_off_loopback_no_route_shows_a_row_without_the_token(outside):
    curve = outside.get("/api/v1/analysis?experiment=segmented", headers=BEARER).json()["envelope"]
    secrets = [ROW_ID, RARE_SEGMENT, repr(curve["scatter"]["score_a"][100])]

    def revealing(headers):
        texts = list(all_that_can_be_read(outside, headers))
        assert not any(TOKEN in text for _, text in texts)
        return [{path for path, text in texts if secret in text} for secret in secrets]

    assert revealing({}) == [set(), set(), set()]
    curves = {"/api/v1/analysis", "/api/v1/report", "/series-analysis"}
    assert revealing(BEARER) == [curves | {LETTERS, "/rejected"}, curves, curves]


def test_off_loopback_the_figures_and_curves_stay_open(outside):
    found = outside.get("/api/v1/analysis?experiment=segmented").json()
    assert found["envelope"]["points"]
    assert [segment["value"] for segment in found["segments"]] == ["phone"]
    assert "token" in found["absent"]["worst_pairs"]
    assert outside.get("/api/v1/analysis?experiment=segmented&bandwidth=1e-9").status_code == 401


def test_off_loopback_no_route_changes_state_without_the_token(outside, fleet):
    def state():
        with fleet.store.transaction() as db:
            return audit.verify(db)

    before, codes = state(), {}
    for route in ROUTES:
        for method in route.methods - {"GET"}:
            path = route.path.format(hook="rollout")
            codes[method, path] = outside.request(
                method, path, params={"experiment": "worse"}, json={}
            ).status_code
    assert codes == {
        ("POST", "/api/v1/baseline/reset"): 401,
        ("POST", "/api/v1/gate/flagger/rollout"): 200,
        ("POST", "/session"): 403,
        ("DELETE", "/session"): 204,
    }
    assert state() == before


def test_without_a_configured_token_nothing_opens_the_door(tmp_path):
    with serving(tmp_path, Traffic(experiments=1)) as service:
        advance(service, 1)
        client = TestClient(create_app(service.settings.model_copy(update={"listen": "[::]:1"}), service))
        for headers in (
            {},
            {"Authorization": "Bearer "},
            {"Authorization": "Bearer None"},
            {"Host": "localhost"},
        ):
            assert "http.token" in client.get(LETTERS, headers=headers).json()["detail"]
            assert (
                client.post("/api/v1/baseline/reset?experiment=search-ranker", headers=headers).status_code
                == 403
            )
            assert client.post("/session", headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({}, 200),
        ({"Host": "localhost:9753"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 200),  # A link in an alert
        ({"Sec-Fetch-Site": "cross-site", "Origin": "https://other.example"}, 401),
        ({"Host": "rebound.example"}, 401),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
        ({"X-Forwarded-For": "192.0.2.1", **BEARER}, 200),
        ({"X-Forwarded-For": "192.0.2.1", "Authorization": f"Bearer {TOKEN}x"}, 401),
    ],
)
def test_on_loopback_only_this_machine_is_trusted(http, headers, code):
    assert http.get(LETTERS, headers=headers).status_code == code


def test_another_site_cannot_reset_a_baseline(http):
    response = http.post(
        "/api/v1/baseline/reset?experiment=worse", headers={"Origin": "https://other.example"}
    )
    assert response.status_code == 403


def test_a_session_ends_on_time_with_its_token_and_by_signing_out(fleet, store_address):
    store = Store(store_address(), create=True)

    def replica(later=0, token=TOKEN):
        settings = fleet.settings.model_copy(
            update={"listen": "0.0.0.0:1", "http": HttpSettings(token=token)}
        )
        backend = SimpleNamespace(
            settings=settings, store=store, snapshot=fleet.snapshot, now=lambda: fleet.now() + later
        )
        return TestClient(create_app(settings, backend))

    def holding(cookie):
        return {"Cookie": f"{SESSION_COOKIE}={cookie}"}

    one, other = replica(), replica(SESSION_LENGTH - 1)
    mine, theirs = (holding(one.post("/session", headers=BEARER).cookies[SESSION_COOKIE]) for _ in "12")
    assert other.get(LETTERS, headers=mine).status_code == 200
    assert replica(SESSION_LENGTH).get(LETTERS, headers=mine).status_code == 401
    assert replica(token="the-token-after-this-one").get(LETTERS, headers=mine).status_code == 401
    assert other.get(LETTERS, headers=holding("nonsense")).status_code == 401
    one.delete("/session", headers=mine)
    assert [other.get(LETTERS, headers=cookie).status_code for cookie in (mine, theirs)] == [401, 200]
    store.close()


def test_while_the_store_is_away_a_session_opens_nothing_and_signing_out_fails_aloud(outside, monkeypatch):
    def away(*_, **__):
        raise UnavailableError("the store does not answer")

    outside.post("/session", headers=BEARER)
    assert "Sign out" in outside.get("/").text
    monkeypatch.setattr(Store, "transaction", away)
    assert "Sign out" not in outside.get("/").raise_for_status().text
    assert outside.get(LETTERS).status_code == 401
    assert outside.delete("/session").status_code == 503


def test_https_by_configuration(tmp_path):
    require(certificates.available(), "OpenSSL")
    authority, cert, key = certificates.issue(tmp_path)
    with serving(tmp_path, http={"cert_file": cert, "key_file": key, "token": TOKEN}) as service:
        assert service.url.startswith("https://")
        with httpx.Client(verify=tls_context(TlsSettings(ca_file=authority)), trust_env=False) as client:
            assert client.get(f"{service.url}/healthz").text == "ok\n"
            assert "Secure" in client.post(f"{service.url}/session", headers=BEARER).headers["set-cookie"]
    with (
        pytest.raises(InputError, match="expected a PEM certificate"),
        serving(tmp_path, http={"cert_file": cert, "key_file": cert}),
    ):
        pass

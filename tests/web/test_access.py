"""Who may read raw rows and change state."""

import httpx
import pytest
from fastapi.testclient import TestClient

from services import certificates
from streamwatch.errors import InputError
from streamwatch.settings.kafka import TlsSettings
from streamwatch.sources.kafka.options import tls_context
from streamwatch.sources.simulated import Traffic
from streamwatch.store import audit
from streamwatch.web import api, gate, pages, probes, reports, session
from streamwatch.web.access import SESSION_COOKIE
from streamwatch.web.access import session as cookie_for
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
            named = {} if route.path == LETTERS else {"experiment": "segmented"}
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
    assert revealing(BEARER) == [curves | {LETTERS, "/daemon-letters"}, curves, curves]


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


def test_a_session_ends_on_time_and_with_its_token(outside, fleet):
    def code(cookie):
        return outside.get(LETTERS, headers={"Cookie": f"{SESSION_COOKIE}={cookie}"}).status_code

    later = fleet.now() + 1
    assert code(cookie_for(TOKEN, later)) == 200
    assert code(cookie_for(TOKEN, fleet.now())) == 401
    assert code(cookie_for("an-earlier-token", later)) == 401
    assert code(cookie_for(TOKEN, later).replace(str(later), str(later + 1))) == 401
    assert code("nonsense") == 401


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

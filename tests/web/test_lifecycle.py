import httpx
import pytest

from tests.web.fleet import TOKEN, advance, serving

OUTSIDE = {"X-Forwarded-For": "203.0.113.9"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("life"), http={"token": TOKEN}) as service:
        advance(service, 3)
        yield service


@pytest.fixture
def api(daemon):
    with httpx.Client(base_url=daemon.url, timeout=60, trust_env=False) as client:
        yield client


def results(api, experiment):
    return api.get("/api/v1/results", params={"experiment": experiment}).json()["results"]


@pytest.mark.parametrize("path", ["end", "resume", "unmute", "mute?for=1h&reason=x"])
def test_a_change_from_outside_needs_the_token(api, path):
    address = httpx.URL(f"/api/v1/{path}").copy_add_param("experiment", "stopped")
    assert api.post(address, headers=OUTSIDE).status_code == 401


def test_the_page_ends_and_resumes_an_experiment(daemon, api):
    page = {"url": "/series", "params": {"experiment": "stopped"}}
    assert 'data-url="api/v1/end?experiment=stopped"' in api.get(**page).text
    assert "api/v1/end" not in api.get(**page, headers=OUTSIDE).text
    assert api.post("/api/v1/end", params={"experiment": "stoped"}).status_code == 404
    api.post("/api/v1/end", params={"experiment": "stop*"}).raise_for_status()
    advance(daemon, 1)
    assert [one["state"] for one in results(api, "stopped")] == ["ended"]
    assert 'data-url="api/v1/resume?experiment=stopped"' in api.get(**page).text
    api.post("/api/v1/resume", params={"experiment": "stopped"}).raise_for_status()
    advance(daemon, 1)
    assert [one["state"] for one in results(api, "stopped")] == ["warming_up"]


def test_a_mute_is_shown_with_its_reason_as_text(daemon, api):
    asked = {"experiment": "stopped", "for": "2h", "reason": "<b>New index</b>"}
    for wrong in ({"for": "2"}, {"for": "100d"}, {"reason": " "}, {"metric": "ndcg"}):
        assert api.post("/api/v1/mute", params=asked | wrong).status_code == 400
    mute = api.post("/api/v1/mute", params=asked).json()
    advance(daemon, 1)
    assert (
        api.get("/api/v1/mutes").json()["mutes"] == [mute] == [one["mute"] for one in results(api, "stopped")]
    )
    for page in ("/", "/series?experiment=stopped"):
        assert "&lt;b&gt;New index" in api.get(page).text
    api.post("/api/v1/unmute", params={"experiment": "stopped"}).raise_for_status()
    advance(daemon, 1)
    assert "Muted" not in api.get("/").text

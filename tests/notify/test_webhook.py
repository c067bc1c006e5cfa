import base64
import hmac
import logging
import traceback
from email.utils import format_datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from services.process import free_port
from services.receiver import DRIP, HANG, Answer
from streamwatch.notify.sender import DeliveryError, GoneError, RefusedError
from streamwatch.notify.webhook import WebhookSender
from streamwatch.results import Alert
from streamwatch.times import to_datetime
from tests.notify.messages import AWKWARD_NAME, BASE, NOW, alert, receiver_settings, trigger


def send(url, message=None, now=NOW, **settings):
    WebhookSender(receiver_settings("webhook", url=url, **settings), BASE).send(message or alert(), now)


def test_sends_a_cloud_event_that_holds_the_message_and_its_link(receiver):
    send(receiver.url, headers={"Authorization": "Bearer abc"})
    [request] = receiver.requests
    event = request.json()
    assert request.headers["Content-Type"] == "application/cloudevents+json"
    assert request.headers["Authorization"] == "Bearer abc"
    assert "webhook-signature" not in request.headers
    assert (event["specversion"], event["source"], event["subject"]) == (
        "1.0",
        "streamwatch",
        "ranker/ndcg@v7",
    )
    assert Alert.model_validate(event["data"]) == alert()
    assert event["data"]["link"] == f"{BASE}/series?experiment=ranker&metric=ndcg&version=v7"


def test_firing_resolving_and_retraining_are_different_events(receiver):
    for message in (alert(), alert(state="resolved"), trigger()):
        send(receiver.url, message)
    assert [(event["id"], event["type"]) for event in receiver.accepted()] == [
        ("a1-firing", "streamwatch.alert.firing"),
        ("a1-resolved", "streamwatch.alert.resolved"),
        ("t1", "streamwatch.retrain"),
    ]


def test_links_survive_any_name_and_lead_home_for_the_whole_stream(receiver):
    send(receiver.url, alert(experiment=AWKWARD_NAME))
    send(receiver.url, alert(experiment="", metric="", version="", alert="DataGap"))
    named, whole = receiver.accepted()
    assert parse_qs(urlsplit(named["data"]["link"]).query)["experiment"] == [AWKWARD_NAME]
    assert named["subject"].isprintable()
    assert whole["data"]["link"] == f"{BASE}/"
    assert "subject" not in whole


def test_a_retry_keeps_its_id_and_is_signed_anew(receiver):
    key = bytes(range(32))
    for now in (NOW, NOW + 60_000):
        send(receiver.url, trigger(), now, secret=f"whsec_{base64.b64encode(key).decode()}")
    for request, second in zip(receiver.requests, (NOW // 1000, NOW // 1000 + 60), strict=True):
        digest = hmac.digest(key, f"t1.{second}.".encode() + request.body, "sha256")
        assert (request.headers["webhook-id"], request.headers["webhook-timestamp"]) == ("t1", str(second))
        assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        *((status, DeliveryError) for status in (302, 307, 401, 403, 404, 429, 500, 503)),
        *((status, RefusedError) for status in (400, 413, 422)),
        (410, GoneError),
    ],
)
def test_says_whether_a_failure_is_worth_a_retry_and_follows_no_redirect(receiver, status, kind):
    receiver.answer = Answer(status, {"Location": f"{receiver.url}/elsewhere"})
    with pytest.raises(DeliveryError, match=f"HTTP {status}") as failure:
        send(receiver.url)
    assert failure.type is kind
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("120", 120_000),
        (format_datetime(to_datetime(NOW + 30_000), usegmt=True), 30_000),
        ("soon", 0),
        ("-1", 0),
    ],
)
def test_reads_retry_after(receiver, header, wait):
    receiver.answer = Answer(429, {"Retry-After": header})
    with pytest.raises(DeliveryError) as failure:
        send(receiver.url)
    assert failure.value.retry_after == wait


@pytest.mark.parametrize("answer", [HANG, DRIP])
def test_the_timeout_covers_the_whole_request(receiver, answer):
    receiver.answer = answer
    with pytest.raises(DeliveryError, match="no answer within 300ms"):
        send(receiver.url, timeout="300ms")


def test_no_log_or_error_holds_the_address(receiver, caplog):
    caplog.set_level(logging.DEBUG)
    path = "/hooks/" + "s3cret"
    receiver.answer = Answer(404, {"Location": path}, f"Cannot POST {path}".encode())
    causes = {
        receiver.url: "HTTP 404 Not Found",
        f"http://127.0.0.1:{free_port()}": "Connection refused",
        receiver.url.replace("http:", "https:"): "TLS failed",
    }
    for url, cause in causes.items():
        with pytest.raises(DeliveryError, match=cause) as failure:
            send(url + path)
        assert path not in "".join(traceback.format_exception(failure.value)) + caplog.text
    assert receiver.requests[0].path == path

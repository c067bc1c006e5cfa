import json

import pytest

from services.receiver import Answer
from streamwatch.notify.airflow import AirflowSender
from streamwatch.notify.sender import DeliveryError
from tests.notify.messages import BASE, NOW, receiver_settings, trigger

LOGIN = {"username": "ann", "password": "pw"}
TOKEN = Answer(201, body=json.dumps({"access_token": "jwt"}).encode())


def send(url, **credentials):
    settings = receiver_settings("airflow", url=url, dag_id="retrain", **credentials)
    AirflowSender(settings, BASE).send(trigger(), NOW)


def test_logs_in_and_starts_a_run_named_for_the_trigger(receiver):
    receiver.answer = lambda request: TOKEN if request.path.endswith("/auth/token") else 200
    send(f"{receiver.url}/airflow/", **LOGIN)
    login, run = receiver.requests
    assert (login.path, login.json()) == ("/airflow/auth/token", LOGIN)
    assert (run.path, run.headers["Authorization"]) == ("/airflow/api/v2/dags/retrain/dagRuns", "Bearer jwt")
    body = run.json()
    assert (body["dag_run_id"], body["logical_date"]) == ("streamwatch-t1", None)
    assert body["conf"]["data_from"] == "2023-11-14T22:13:20Z"


def test_a_run_that_exists_counts_as_delivered(receiver):
    receiver.answer = 409
    send(receiver.url, token="fixed")
    assert [request.headers["Authorization"] for request in receiver.requests] == ["Bearer fixed"]


@pytest.mark.parametrize(
    ("answer", "credentials", "cause"),
    [
        (400, LOGIN, "login failed: HTTP 400"),
        (Answer(200, body=b"<html>"), LOGIN, "no access_token"),
        (400, {"token": "t"}, "import error"),
        (404, {"token": "t"}, "HTTP 404"),
    ],
)
def test_a_bad_login_or_a_broken_dag_loses_no_trigger(receiver, answer, credentials, cause):
    receiver.answer = answer
    with pytest.raises(DeliveryError, match=cause) as failure:
        send(receiver.url, **credentials)
    assert failure.type is DeliveryError

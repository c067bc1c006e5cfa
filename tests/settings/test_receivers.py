import pytest
from pydantic import TypeAdapter, ValidationError

from streamwatch.settings.receivers import Receivers
from streamwatch.settings.root import Settings
from tests.notify.messages import alert, receiver_settings, trigger

URL = "https://hooks.test/s3cret"


@pytest.mark.parametrize(
    ("type", "more", "wanted"),
    [
        ("webhook", {"url": URL}, [True, True]),
        ("webhook", {"url": URL, "send": "triggers"}, [False, True]),
        ("webhook", {"url": URL, "experiments": ["ads", "rank*"]}, [True, True]),
        ("webhook", {"url": URL, "experiments": "ads"}, [False, False]),
        ("slack", {"url": URL}, [True, False]),
        ("alertmanager", {"url": URL}, [True, False]),
        ("kafka", {"topic": "alerts"}, [True, True]),
        ("airflow", {"url": URL, "dag_id": "retrain", "token": "t"}, [False, True]),
    ],
)
def test_what_each_receiver_wants(type, more, wanted):
    receiver = receiver_settings(type, **more)
    assert [receiver.wants(alert()), receiver.wants(trigger())] == wanted
    assert "s3cret" not in repr(receiver) + receiver.model_dump_json()


def test_a_derived_name_follows_the_address_but_not_the_credentials():
    def name(url, **more):
        return receiver_settings("webhook", url=url, **more).name

    assert name(URL) == name(URL.replace("//", "//ann:pw@"), headers={"X-Key": "k"}) != name(f"{URL}2")
    assert name(URL, name="ops") == "ops"


def test_names_are_unique():
    with pytest.raises(ValidationError, match="2 receivers are called slack-"):
        TypeAdapter(Receivers).validate_python([{"type": "slack", "url": URL}] * 2)


@pytest.mark.parametrize(
    ("receiver", "cause"),
    [
        ({"type": "slack", "url": "hooks.test/s3cret"}, "starts with http"),
        ({"type": "webhook", "url": URL, "secret": "s3cret"}, "24 bytes or more"),
        (
            {"type": "webhook", "url": URL, "secret": "s3cret, but a long phrase that is not in base64"},
            "base64",
        ),
        ({"type": "webhook", "url": URL, "headers": {"X-Key": "s3cret\r\nX-Other: 1"}}, "one line"),
        ({"type": "airflow", "url": URL, "dag_id": "d", "password": "s3cret"}, "username and password"),
        ({"type": "airflow", "url": URL, "dag_id": "../d", "token": "s3cret"}, "pattern"),
        ({"type": "pager", "url": URL}, "'webhook', 'slack'"),
    ],
)
def test_a_mistake_is_named_without_showing_the_secret(receiver, cause):
    with pytest.raises(ValidationError, match=cause) as failure:
        Settings(notify=[receiver])
    assert "s3cret" not in str(failure.value)

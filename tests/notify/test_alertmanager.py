import shutil
from datetime import datetime

import pytest

from services.prometheus import Alertmanager
from services.receiver import HANG, Receiver
from streamwatch.notify.alertmanager import AlertmanagerSender
from streamwatch.notify.sender import DeliveryError
from streamwatch.times import DAY, MINUTE, to_datetime, to_millis, wall_clock
from tests.conftest import require
from tests.notify.messages import AWKWARD_NAME, BASE, NOW, alert, receiver_settings


@pytest.fixture
def alertmanager(tmp_path, receiver):
    require(shutil.which(Alertmanager.program), "Alertmanager")
    with Alertmanager(tmp_path, receiver.url) as server:
        yield server


def sender(urls, announced=list, **more):
    return AlertmanagerSender(receiver_settings("alertmanager", url=urls, **more), BASE, announced)


def instant(text):
    return to_millis(datetime.fromisoformat(text))


def firing_until(batch):
    return [instant(posted["endsAt"]) for posted in batch]


@pytest.mark.parametrize("offset", [-400 * DAY, DAY], ids=["old events", "events ahead of the clock"])
def test_an_alert_fires_and_resolves_whatever_its_event_time(alertmanager, receiver, offset):
    pusher = sender(alertmanager.url, labels={"team": "search"})
    message = alert(experiment=AWKWARD_NAME, version="", started=to_datetime(wall_clock() + offset))
    pusher.send(message, wall_clock())
    [shown] = alertmanager.alerts()
    assert shown["labels"] == {
        "alertname": "UEDecay",
        "experiment": AWKWARD_NAME,
        "metric": "ndcg",
        "service": "streamwatch",
        "severity": "warning",
        "team": "search",
    }
    assert shown["annotations"]["runbook"] == f"{BASE}/runbook#uedecay"
    receiver.wait_for(1)
    pusher.send(message.model_copy(update={"state": "resolved"}), wall_clock())
    assert [page["status"] for page in receiver.wait_for(2)] == ["firing", "resolved"]


def test_a_decay_of_30_minutes_evaluated_every_10_never_lapses(receiver):
    pusher = sender(receiver.url, lambda: [alert()])
    for now in range(NOW, NOW + 30 * MINUTE, 20_000):
        pusher.keep_up(now)
        assert firing_until(receiver.accepted()[-1])[0] >= now + 14 * MINUTE
    assert len(receiver.accepted()) == 30
    assert {instant(batch[0]["startsAt"]) for batch in receiver.accepted()} == {NOW}


def test_an_alert_that_another_replica_resolves_during_a_resend_stays_resolved(alertmanager):
    still_open = [alert()]

    def announced():
        found = list(still_open)
        if found:
            still_open.clear()
            sender(alertmanager.url).send(alert(state="resolved"), wall_clock())
        return found

    sender(alertmanager.url).send(alert(), wall_clock())
    assert alertmanager.alerts()
    sender(alertmanager.url, announced).keep_up(wall_clock())
    assert alertmanager.alerts() == []


def test_a_new_incident_is_not_resolved_in_place_of_the_last(alertmanager):
    pusher = sender(alertmanager.url, lambda: [alert("a2")])
    pusher.send(alert("a1"), wall_clock())
    pusher.keep_up(wall_clock())
    assert [shown["annotations"]["incident"] for shown in alertmanager.alerts()] == ["a2"]


def test_a_member_that_hangs_delays_one_message_and_later_hears_what_it_missed(receiver):
    with Receiver(HANG) as other:
        pusher = sender([receiver.url, other.url], timeout="1s")
        pusher.send(alert(), NOW)
        pusher.send(alert(state="resolved"), NOW)
        assert (len(receiver.accepted()), len(other.requests)) == (2, 1)
        other.answer = 200
        pusher.keep_up(NOW + MINUTE)
        assert [firing_until(batch) for batch in other.accepted()] == [[NOW + MINUTE]]
        pusher.keep_up(NOW + 2 * MINUTE)
        assert (len(receiver.accepted()), len(other.accepted())) == (2, 1)


def test_a_message_fails_only_when_every_member_does(receiver):
    receiver.answer = 503
    pusher = sender([f"{receiver.url}/one", f"{receiver.url}/two"])
    for _ in range(2):
        with pytest.raises(DeliveryError, match="503"):
            pusher.send(alert(), NOW)
    assert sorted(request.path for request in receiver.requests[2:]) == [
        "/one/api/v2/alerts",
        "/two/api/v2/alerts",
    ]


def test_resends_only_the_experiments_that_it_wants(receiver):
    sender(receiver.url, lambda: [alert(), alert(experiment="ads")], experiments="ads").keep_up(NOW)
    assert [posted["labels"]["experiment"] for posted in receiver.accepted()[0]] == ["ads"]

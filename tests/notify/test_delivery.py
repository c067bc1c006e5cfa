import pytest

from services.receiver import Answer
from streamwatch.errors import UnavailableError
from streamwatch.notify import delivery as module
from streamwatch.notify.delivery import MAX_BACKOFF, MAX_RETRY_AFTER, DeliveryWorker, backoff
from streamwatch.notify.webhook import WebhookSender
from streamwatch.store.outbox import Outbox
from streamwatch.times import DAY, MINUTE, SECOND
from tests.notify.messages import BASE, NOW, alert, enqueue, receiver_settings, trigger


@pytest.fixture
def hook(store, receiver):
    settings = receiver_settings("webhook", url=receiver.url)
    enqueue(store, [settings], alert(), trigger(), alert(state="resolved"))
    return settings


@pytest.fixture
def courier(store, hook):
    return DeliveryWorker(store.outbox, hook, WebhookSender(hook, BASE), lambda: True)


def work(courier, now):
    while courier.step(lambda: now):
        pass


def tried(receiver):
    return [request.json()["id"] for request in receiver.requests]


def test_backoff_doubles_with_jitter_up_to_its_limit_and_heeds_retry_after():
    for failures, longest in [(1, SECOND), (2, 2 * SECOND), (5, 16 * SECOND), (1500, MAX_BACKOFF)]:
        waits = {backoff(failures) for _ in range(50)}
        assert longest / 2 <= min(waits) < max(waits) <= longest
    assert (backoff(1, 5 * MINUTE), backoff(1, 999 * DAY)) == (5 * MINUTE, MAX_RETRY_AFTER)


def test_a_failed_message_waits_its_time_and_none_overtakes_it(courier, receiver):
    receiver.answer = Answer(429, {"Retry-After": "90"})
    work(courier, NOW)
    receiver.answer = 200
    work(courier, NOW + 89 * SECOND)
    assert tried(receiver) == ["a1-firing"]
    work(courier, NOW + 90 * SECOND)
    assert tried(receiver) == ["a1-firing", "a1-firing", "t1", "a1-resolved"]
    assert courier.stats()[2:] == (3, 1, 0)


def test_a_refused_message_does_not_block_those_behind_it(courier, receiver, caplog):
    receiver.answer = lambda request: 422 if request.json()["id"] == "a1-firing" else 200
    work(courier, NOW)
    assert [event["id"] for event in receiver.accepted()] == ["t1", "a1-resolved"]
    assert courier.stats()[2:] == (2, 0, 1)
    assert "dropped a1-firing" in caplog.text


def test_a_message_that_always_fails_is_dropped_in_the_end(courier, receiver, monkeypatch):
    monkeypatch.setattr(module, "MAX_ATTEMPTS", 3)
    receiver.answer = lambda request: 500 if request.json()["id"] == "a1-firing" else 200
    for minute in range(3):
        work(courier, NOW + minute * MINUTE)
    assert tried(receiver) == [*["a1-firing"] * 3, "t1", "a1-resolved"]


def test_gone_ends_the_thread_and_keeps_the_queue(courier, receiver, store, hook):
    receiver.answer = 410
    courier.start()
    courier.join(30)
    assert not courier.is_alive()
    assert tried(receiver) == ["a1-firing"]
    assert store.outbox.lease(hook.name, 2 * NOW, 2 * NOW).message.id == alert().id


def test_an_outage_of_the_store_is_waited_out_and_repeats_nothing(store, hook, receiver, monkeypatch):
    class Unsteady(Outbox):
        calls = 0

        def lease(self, *arguments):
            self.stumble()
            return super().lease(*arguments)

        def finish(self, delivery):
            self.stumble()
            super().finish(delivery)

        def stumble(self):
            self.calls += 1
            if self.calls % 3:
                raise UnavailableError("the store is away")

    monkeypatch.setattr(module, "POLL_SECONDS", 0.001)
    courier = DeliveryWorker(Unsteady(store), hook, WebhookSender(hook, BASE), lambda: True)
    courier.start()
    receiver.wait_for(3, timeout=20)
    courier.stop()
    courier.join()
    assert tried(receiver) == ["a1-firing", "t1", "a1-resolved"]

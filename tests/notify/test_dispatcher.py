from services.process import wait_for
from services.receiver import HANG, Receiver
from streamwatch.notify import Dispatcher
from streamwatch.settings.root import Settings
from tests.notify.messages import BASE, alert, enqueue, trigger


def test_a_receiver_that_hangs_holds_up_neither_the_others_nor_a_stop(store, receiver):
    with Receiver(HANG) as stuck:
        settings = Settings(
            notify=[
                {"type": "webhook", "name": "stuck", "url": stuck.url, "timeout": "5m"},
                {"type": "webhook", "name": "fine", "url": receiver.url, "send": "triggers"},
            ]
        )
        dispatcher = Dispatcher(store.outbox, settings, BASE)
        dispatcher.start()
        enqueue(store, settings.notify, alert())
        dispatcher.wake()
        wait_for(lambda: stuck.requests)
        enqueue(store, settings.notify, trigger())
        assert [event["id"] for event in receiver.wait_for(1)] == ["t1"]
        wait_for(lambda: dispatcher.stats()[1].sent)
        dispatcher.stop()
        assert dispatcher.stats() == [("stuck", "webhook", 0, 0, 0), ("fine", "webhook", 1, 0, 0)]


def test_replicas_deliver_each_message_once_and_in_order(store, receiver):
    settings = Settings(notify=[{"type": "webhook", "url": receiver.url}])
    enqueue(store, settings.notify, *(alert(f"a{number}", version=str(number)) for number in range(30)))
    replicas = [Dispatcher(store.outbox, settings, BASE) for _ in range(3)]
    for replica in replicas:
        replica.start()
    receiver.wait_for(30)
    for replica in replicas:
        replica.stop()
    assert [event["data"]["id"] for event in receiver.accepted()] == [f"a{number}" for number in range(30)]


def test_open_alerts_go_to_alertmanager_again_at_start_up(store, receiver):
    enqueue(
        store,
        [],
        alert("open"),
        alert("over", alert="MeanDecay"),
        alert("over", "resolved", alert="MeanDecay"),
    )
    dispatcher = Dispatcher(
        store.outbox, Settings(notify=[{"type": "alertmanager", "url": receiver.url}]), BASE
    )
    dispatcher.start()
    [batch] = receiver.wait_for(1)
    dispatcher.stop()
    assert [posted["labels"]["alertname"] for posted in batch] == ["UEDecay"]

"""Messages to deliver, and a real outbox to deliver them from."""

from streamwatch.results import Alert, Trigger
from streamwatch.settings.root import Settings
from streamwatch.store import incidents, outbox
from streamwatch.times import to_datetime

NOW = 1_700_000_000_000
BASE = "http://watch.test:9753"
AWKWARD_NAME = '<script>&"a/b\\" <!channel> *bold* <http://x.test|y>\n翻译'


def alert(id="a1", state="firing", **changes):
    fields = {"experiment": "ranker", "metric": "ndcg", "version": "v7", "alert": "UEDecay"}
    fields |= {"time": to_datetime(NOW), "started": to_datetime(NOW), "summary": "The UE fell."}
    return Alert(id=id, state=state, **fields | changes)


def trigger(id="t1", **changes):
    fields = {"experiment": "ranker", "metric": "ndcg", "version": "v7", "summary": "Retrain."}
    fields |= dict.fromkeys(("time", "data_from", "data_to"), to_datetime(NOW))
    return Trigger(id=id, alerts=["UEDecay"], alert_ids=["a1"], **fields | changes)


def receiver_settings(type, **more):
    return Settings(source={"kafka": {}}, notify=[{"type": type, **more}]).notify[0]


def enqueue(store, receivers, *messages):
    """Release the messages one by one, so that none is old news."""
    for message in messages:
        with store.transaction(write=True) as db:
            incidents.record(db, [message] * (message.type == "alert"), Settings())
            outbox.hold(db, [message], NOW)
            outbox.release(db, NOW, receivers, NOW)

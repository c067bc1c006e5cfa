from streamwatch.events.parse import DeadLetter
from streamwatch.series import SeriesKey
from streamwatch.store import Store, dead_letters
from streamwatch.store.dead_letters import Wanted


def test_rejected_records_are_found_by_series_reason_and_text(store_address):
    letters = [
        ("invalid_json", b"\xff{", None),
        ("out_of_bounds", b"User-7", SeriesKey("café", "ndcg", "v1")),
        ("out_of_bounds", b"user-8", SeriesKey("café", "ndcg", "v2")),
        ("invalid_prediction", b"user-7", SeriesKey("eta", "click.disagreement", challenger="trees")),
    ]
    store = Store(store_address(), create=True)
    with store.transaction(write=True) as db:
        rejected = [DeadLetter(reason, "t", 0, at, *rest) for at, (reason, *rest) in enumerate(letters)]
        dead_letters.append(db, rejected, now=0)
        assert dead_letters.reasons(db, Wanted("invalid_json", "café")) == {"out_of_bounds": 2}

    def offsets(limit=9, **wanted):
        return [one.offset for one in store.dead_letters(Wanted(**wanted), limit)]

    assert offsets() == [3, 2, 1, 0]
    assert offsets(reason="out_of_bounds", limit=1) == [2]
    assert offsets(experiment="cafe\N{COMBINING ACUTE ACCENT}", version="v1") == [1]
    assert offsets(experiment="eta", metric="click.brier", version="") == [3]
    assert offsets(text="USER-7") == [3, 1]
    assert offsets(text="\0") == offsets(experiment="\0") == []
    store.close()

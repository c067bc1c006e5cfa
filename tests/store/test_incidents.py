"""Which incident and which trigger an alert gets, where another ends at the same moment."""

from contextlib import closing

import pytest

from streamwatch.monitor.incidents import Notice, OpenAlerts
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store, incidents
from streamwatch.times import DAY, HOUR
from tests.records import TEN

CLICKS, NDCG, FELL = SeriesKey("x", "clicks"), SeriesKey("x", "ndcg"), Notice("It fell.")


@pytest.fixture
def record(store_address):
    with closing(Store(store_address(), create=True)) as store, store.transaction(write=True) as db:
        yield lambda *messages: incidents.record(db, messages, Settings())


def decays(alerts, key, time, name="MeanDecay"):
    return alerts.fire(key, name, time, time, FELL), alerts.trigger(key, time, 0)


def test_an_alert_that_is_renewed_keeps_its_trigger(record):
    alerts = OpenAlerts()
    assert [one.type for one in record(*decays(alerts, CLICKS, TEN, "SegmentDecay"))] == ["alert", "retrain"]
    record(*alerts.renew("SegmentDecay", TEN + HOUR, FELL, TEN, FELL))
    assert [one.type for one in record(*decays(OpenAlerts(), NDCG, TEN + DAY))] == ["alert"]


@pytest.mark.parametrize(("false", "true"), [(CLICKS, NDCG), (NDCG, CLICKS)])
def test_a_fall_that_a_rewind_finds_is_news_beside_the_one_that_it_withdraws(record, false, true):
    alerts, now = OpenAlerts(), TEN + HOUR
    record(*decays(alerts, false, TEN))
    over, new, trigger = record(
        *decays(OpenAlerts(), true, now), alerts.resolve("MeanDecay", now, FELL, "rewound")
    )
    assert (over.ending, new.joins, trigger.metrics) == ("rewound", False, [true.metric])

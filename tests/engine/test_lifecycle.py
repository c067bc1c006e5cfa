"""Versions, incidents over several metrics, mutes and the end of an experiment, on the real worker and store."""

import json

import pytest

from streamwatch.engine.evaluate import operations
from streamwatch.engine.evaluate.journal import commit_decisions
from streamwatch.engine.evaluate.watch import Decisions
from streamwatch.engine.finite.replay import Replay
from streamwatch.errors import InputError
from streamwatch.metrics import Exporter
from streamwatch.monitor.incidents import Notice, OpenAlerts
from streamwatch.monitor.mutes import Scope
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import audit
from streamwatch.times import DAY, HOUR, MINUTE
from tests.records import EVERY, TEN, table, traffic

GOOD, BAD, EACH = 0.05, -0.1, 30
METRICS = ["clicks", "dwell", "ndcg"]


def events(lifts, first=0, metrics=("ndcg",), each=EACH, **names):
    start = TEN + first * EVERY
    return [
        record | {"id": None}
        for at, metric in enumerate(metrics)
        for record in traffic(lifts, each, start + at, metric=metric, **{"version": "v1"} | names)
    ]


def live(one, records, replicas=()):
    """Feed an interval at a time, to each worker in turn. Return the messages that the receiver gets."""
    by_interval = {}
    for record in sorted(records, key=lambda record: record["timestamp"]):
        by_interval.setdefault(record["timestamp"] // EVERY, []).append(record)
    for number, batch in by_interval.items():
        one.step(batch, at=batch[-1]["timestamp"])
        if number in replicas:
            one.worker, one.stream = one.new_worker()
    return after(one, MINUTE)


def after(one, wait=0):
    one.step(at=one.now + wait)
    messages = []
    while delivery := one.store.outbox.lease("w", one.now, one.now):
        messages.append(delivery.message)
        one.store.outbox.finish(delivery)
    return messages


def said(messages):
    return [f"{one.alert} {one.change}" if one.type == "alert" else one.type for one in messages]


def everything(one):
    return sorted(one.store.evaluated())


def test_metrics_that_fall_apart_are_one_incident_and_one_trigger_in_the_daemon_and_in_replay(rig):
    records = events([GOOD] * 14 + [BAD] * 6 + [GOOD] * 12, metrics=METRICS[:2])
    records += events([GOOD] * 17 + [BAD] * 6 + [GOOD] * 9, metrics=METRICS[2:])
    one = rig()
    opened, trigger, closed = messages = live(one, records, replicas=[TEN // EVERY + 16])
    assert said(messages) == ["MeanDecay firing", "retrain", "MeanDecay resolved"]
    assert "in clicks; MeanDecay" in opened.summary and trigger.metrics == METRICS[:2]
    assert (closed.id, closed.incident, trigger.incident) == (opened.id, opened.incident, opened.incident)
    assert sorted({member.metric for member in closed.members}) == METRICS
    [listed] = one.store.whole_incidents()
    assert (listed.resolved, len(one.store.incidents())) == (closed, len(closed.members))

    with Replay(one.settings) as replay:
        replay.read([table(records, one.settings)])
        replayed = [each for each in replay.decisions() if each.type != "evaluation"]
    assert {each.incident for each in replayed} == {opened.incident}
    assert sum(each.type == "alert" and each.state == "firing" and not each.joins for each in replayed) == 1
    assert [each.id for each in replayed if each.type == "retrain"] == [trigger.id]


def test_an_incident_that_stays_open_hides_no_later_one(rig):
    one, hourly = rig(), 12
    records = events([BAD] * (11 * hourly), metrics=["latency"], each=10)
    records += events([GOOD] * 16 + [BAD] * 2, first=11 * hourly - 18)
    assert said(live(one, records)) == ["WorseThanA firing", "MeanDecay firing", "retrain"]


def test_a_canary_supersedes_nothing_and_a_version_with_all_the_traffic_does(rig):
    one = rig()
    records = events([GOOD] * 14 + [BAD] * 8) + events([GOOD] * 6, first=16, version="v2", each=8)
    assert said(live(one, records)) == ["MeanDecay firing", "retrain"]
    [closed] = live(one, events([GOOD] * 6, first=22, version="v2"))
    assert (closed.version, closed.state, closed.ending) == ("v1", "resolved", "superseded")
    assert not any(status.alerts for status in one.worker.snapshot.results(one.now))


def test_a_regression_ends_with_its_version_in_its_place_in_a_long_replay(rig):
    settings = rig().settings
    records = events([GOOD] * 14) + events([-0.02] * 5, 14, version="v2")
    records += events([GOOD] * 140, 19, version="v3", each=10)
    with Replay(settings) as replay:
        replay.read([table(records, settings)])
        decisions = list(replay.decisions())
    assert said(one for one in decisions if one.type != "evaluation") == [
        "VersionRegression firing",
        "VersionRegression superseded",
    ]
    assert [one.time for one in decisions] == sorted(one.time for one in decisions)


def test_an_ended_experiment_is_quiet_and_keeps_its_history_until_it_is_resumed(rig):
    one = rig()
    live(one, events([GOOD] * 14 + [BAD] * 2, metrics=METRICS))
    operations.end(one.store, one.settings, everything(one), one.now)
    assert said(after(one, MINUTE)) == ["MeanDecay closed with the experiment"]
    assert live(one, events([BAD] * 2, first=17, metrics=METRICS)) + after(one, 30 * DAY) == []
    assert {(each.state, each.gate.cause) for each in one.worker.snapshot.results(one.now)} == {
        ("ended",) * 2
    }
    assert [len(one.store.history(key)) >= 18 for key in everything(one)] == [True] * 3
    operations.resume(one.store, one.settings, everything(one), one.now)
    assert said(after(one, MINUTE)) == ["StaleInput firing"]


@pytest.mark.parametrize("recovers", [False, True])
def test_a_mute_holds_everything_back_and_then_sends_what_is_still_open(rig, recovers):
    one = rig()
    live(one, events([GOOD] * 14))
    operations.mute(one.store, one.settings, Scope(experiment="[wx]"), HOUR, "New index", one.now)
    assert live(one, events([BAD] * 2 + [GOOD if recovers else BAD] * 9, first=14)) == []
    [status] = one.worker.snapshot.results(one.now)
    assert (status.mute.reason, bool(status.alerts)) == ("New index", not recovers)
    assert b'timestamp_seconds{experiment="x"' in Exporter().exposition(one.worker.snapshot, one.now)
    assert one.store.outbox.announced() == []
    assert said(live(one, events([GOOD if recovers else BAD] * 3, first=25))) == (
        [] if recovers else ["MeanDecay firing", "retrain"]
    )
    if recovers:  # The trigger that was never sent has used up no cooldown.
        assert said(live(one, events([BAD] * 2, first=28))) == ["MeanDecay firing", "retrain"]
    with one.store.transaction() as db:
        kinds = [json.loads(entry)["kind"] for _, entry, _ in audit.entries(db)]
    assert [kind for kind in kinds if "mute" in kind] == ["mute", "mute_expired"]


def test_a_mute_can_be_lifted_and_one_of_a_misspelt_name_is_refused(rig):
    one, scope = rig(), Scope(experiment="*")
    live(one, events([GOOD] * 3, metrics=METRICS))
    with pytest.raises(InputError, match="No series y is known"):
        operations.mute(one.store, one.settings, Scope(experiment="y"), DAY, "Moving house", one.now)
    operations.mute(one.store, one.settings, scope, DAY, "Moving house", one.now)
    assert after(one, 2 * HOUR) == []
    scrape = Exporter().exposition(one.worker.snapshot, one.now)
    assert b"\nstreamwatch_muted_until_timestamp_seconds 17" in scrape
    operations.unmute(one.store, one.settings, scope, one.now)
    [silence] = after(one, MINUTE)
    assert [(member.alert, member.metric) for member in silence.members] == [
        ("StaleInput", metric) for metric in METRICS
    ]


@pytest.mark.parametrize("both", [METRICS[:2], METRICS[1::-1]])
def test_a_trigger_that_a_mute_kept_back_uses_up_the_cooldown_of_no_metric(rig, both):
    one = rig()
    live(one, events([GOOD] * 14, metrics=METRICS[:2]))
    operations.mute(one.store, one.settings, Scope(experiment="x"), HOUR, "New index", one.now)
    assert live(one, events([BAD] * 2 + [GOOD] * 12, first=14, metrics=METRICS[:2])) == []
    records = events([GOOD] * 2, first=28, metrics=both[:1]) + events([BAD] * 2, first=28, metrics=both[1:])
    assert said(live(one, records)) == ["MeanDecay firing", "retrain"]


def test_an_alert_that_an_operator_closed_takes_no_trigger_from_events_that_are_behind_the_clock(rig):
    one, behind = rig(), DAY

    def late(lifts, first):
        for number, lift in enumerate(lifts, first):
            one.step(events([lift], number), at=TEN + (number + 1) * EVERY + behind)
        return said(after(one, 2 * MINUTE))

    assert late([GOOD] * 14 + [BAD] * 3, 0) == ["MeanDecay firing", "retrain"]
    operations.forget(one.store, one.settings, everything(one), one.now)
    assert late([GOOD] * 15 + [BAD] * 3, 17) == ["MeanDecay forgotten", "MeanDecay firing", "retrain"]


def test_a_version_does_not_pass_before_it_has_the_metrics_of_the_one_before(rig):
    one = rig()

    def gate(version):
        return one.worker.snapshot.gate(one.now, "x", version=version)

    records = events([GOOD] * 12, metrics=["clicks", "dwell"])
    live(one, records + events([GOOD] * 10, 2, metrics=["clicks", "ndcg"], version="v2"))
    assert (gate("v1").verdict, gate("v2").verdict, gate("v2").cause) == ("pass", "inconclusive", "too_few")
    assert {name: own.verdict for name, own in gate("v2").metrics.items()} == {
        "clicks": "pass",
        "dwell": "inconclusive",
        "ndcg": "pass",
    }
    operations.end(one.store, one.settings, [SeriesKey("x", "dwell", "v1")], one.now)
    one.step()
    assert gate("v2").verdict == "pass"
    operations.resume(one.store, one.settings, everything(one), one.now)
    operations.end(one.store, one.settings, [key for key in everything(one) if key.version == "v2"], one.now)
    one.step()
    assert gate("v2").cause == "ended"


def test_an_alert_that_is_renewed_during_a_mute_stays_open_at_every_receiver(rig):
    one, alerts, fell = rig(), OpenAlerts(), Notice("It fell.")
    pager = Settings(notify=[{"type": "alertmanager", "url": "http://127.0.0.1/", "name": "pager"}]).notify
    one.settings = one.settings.model_copy(update={"notify": [*one.settings.notify, *pager]})
    one.worker, one.stream = one.new_worker()

    def heard(*messages):
        with one.store.transaction(write=True) as db:
            commit_decisions(db, Decisions(messages=list(messages)), one.settings, one.now)
        told, paged = said(after(one, MINUTE) + after(one, MINUTE)), []
        while delivery := one.store.outbox.lease("pager", one.now, one.now):
            paged.append(delivery.message.state)
            one.store.outbox.finish(delivery)
        return told, paged, [alert.alert for alert in one.store.outbox.announced()]

    name = "SegmentDecay"
    assert heard(alerts.fire(SeriesKey("x"), name, TEN, TEN, fell)) == (
        [f"{name} firing"],
        ["firing"],
        [name],
    )
    operations.mute(one.store, one.settings, Scope(experiment="*"), HOUR, "New index", one.now)
    assert heard(*alerts.renew(name, one.now, fell, TEN, fell)) == ([], [], [name])
    operations.unmute(one.store, one.settings, Scope(experiment="*"), one.now)
    assert heard() == ([f"{name} replaced", f"{name} firing"], ["firing"], [name])
    assert heard(alerts.resolve(name, one.now, fell)) == ([f"{name} resolved"], ["resolved"], [])


def test_the_cooldown_is_that_of_the_version_and_only_delays_a_fall_that_lasts(rig):
    one = rig(defaults={"retrain": {"cooldown": "2h"}})
    records = events([GOOD] * 14 + [BAD] * 2 + [GOOD] * 28, metrics=["clicks"])
    records += events([GOOD] * 30 + [BAD] * 14)
    messages = live(one, records)
    assert said(messages) == [
        "MeanDecay firing",
        "retrain",
        "MeanDecay resolved",
        "MeanDecay firing",
        "retrain",
    ]
    first, second = triggers = [each for each in messages if each.type == "retrain"]
    assert 120 <= (second.time - first.time).total_seconds() / 60 <= 140
    assert (first.metrics, second.metrics) == (["clicks"], ["ndcg"])
    with Replay(one.settings) as replay:
        replay.read([table(records, one.settings)])
        replayed = [(each.id, each.time) for each in replay.decisions() if each.type == "retrain"]
    assert replayed == [(each.id, each.time) for each in triggers]


@pytest.mark.parametrize("stops", [18, 15], ids=["with its version", "before"])
def test_a_metric_that_the_next_version_drops_is_superseded_with_the_others(rig, stops):
    one = rig()
    records = events([GOOD] * 18) + events(([GOOD] * 13 + [BAD] * 5)[:stops], metrics=["dwell"])
    opened = [each for each in live(one, records) if each.type == "alert"]
    closed = live(one, events([GOOD] * 8, 18, version="v2"))
    assert opened and {each.incident for each in closed} == {each.incident for each in opened}
    assert {each.ending for each in closed} == {"superseded"}
    assert not any(status.alerts for status in one.worker.snapshot.results(one.now))
    assert one.worker.snapshot.gate(one.now, "x", version="v2").metrics["dwell"].cause == "too_few"


def test_a_metric_that_stops_is_missed_while_its_version_goes_on_in_another(rig):
    one = rig()
    records = events([GOOD] * 14, metrics=METRICS[:2]) + events([GOOD] * 20)
    [silence] = live(one, records + events([GOOD] * 6, 14, metrics=["clicks"], version="v2"))
    assert (silence.alert, silence.metric) == ("StaleInput", "dwell")

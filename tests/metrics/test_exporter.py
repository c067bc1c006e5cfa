import shutil
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from services.prometheus import metric_problems
from streamwatch.metrics import Exporter
from streamwatch.metrics.daemon import DAEMON_FAMILIES
from streamwatch.metrics.per_series import SERIES_FAMILIES
from streamwatch.monitor.mutes import Mute, Scope
from streamwatch.monitor.status import SeriesView, Snapshot, Standing
from streamwatch.series import SeriesKey
from streamwatch.times import HOUR, MINUTE
from tests.conftest import require
from tests.metrics.snapshots import RECEIVERS, snapshot, view
from tests.notify.messages import AWKWARD_NAME, BASE, NOW, alert


def scrape(state, now=NOW, exporter=None):
    text = (exporter or Exporter()).exposition(state, now, RECEIVERS, BASE).decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def values(samples, name, **labels):
    return [
        s.value for s in samples if s.name == f"streamwatch_{name}" and labels.items() <= s.labels.items()
    ]


def test_exports_the_figures_of_a_series_and_of_the_process():
    samples = scrape(snapshot(view()))
    series = {"experiment": "ranker", "metric": "ndcg", "version": "v7"}
    assert [values(samples, f"upper_envelope{end}", **series) for end in ("", "_low", "_high")] == [
        [0.102],
        [0.099],
        [0.105],
    ]
    assert values(samples, "floor") + values(samples, "mean_lift") == [-0.062, 0.02]
    assert values(samples, "auuc") + values(samples, "qini") == [0.03, 0.004]
    assert values(samples, "baseline", statistic="ue") + values(samples, "margin", statistic="ue") == [
        0.11,
        0.004,
    ]
    assert values(samples, "window_events") + values(samples, "gate_verdict") == [6000, 1]
    assert values(samples, "last_evaluation_timestamp_seconds") == [NOW / 1000]
    assert values(samples, "events_total") + values(samples, "ready") == [9000, 1]
    assert values(samples, "events_rejected_total", reason="tombstone") == [2]
    assert values(samples, "events_rejected_total", reason="not_finite") == [0]
    assert values(samples, "consumer_lag_records", topic="events", partition="3") == [17]
    assert values(samples, "notifications_total", receiver="ops", outcome="failed") == [2]
    assert values(samples, "outbox_messages", receiver="ops") == [4]


def test_every_declared_metric_is_exported_and_promtool_finds_no_fault():
    require(shutil.which("promtool"), "promtool")
    mute = Mute.starting(Scope(experiment="*"), HOUR, "Planned work", NOW)
    state = replace(snapshot(view(), view(AWKWARD_NAME)), mutes=[mute])
    assert {family.name for family in (*SERIES_FAMILIES, *DAEMON_FAMILIES)} <= {s.name for s in scrape(state)}
    for each in (state, Snapshot()):
        assert metric_problems(Exporter().exposition(each, NOW, RECEIVERS)) == ""


def test_a_name_stays_text_in_a_label():
    assert values(scrape(snapshot(view(AWKWARD_NAME))), "floor", experiment=AWKWARD_NAME) == [-0.062]


def test_what_is_unknown_is_left_out():
    unbounded = {"value": 0.1, "low": 0.09, "high": None}
    samples = scrape(snapshot(view(ue=unbounded, auuc=None), SeriesView(SeriesKey("new"), Standing())))
    assert values(samples, "upper_envelope") == [0.1]
    assert values(samples, "upper_envelope_high") == values(samples, "auuc") == []
    assert values(samples, "window_events", experiment="new") == []
    assert values(samples, "series_state", experiment="new", state="collecting") == [1]
    assert values(scrape(Snapshot()), "alert_firing") == []


def test_figures_leave_after_a_window_of_silence_and_an_incident_stays():
    exporter, state = Exporter(), snapshot(view(firing=[alert()]))
    assert values(scrape(state, NOW + HOUR, exporter), "upper_envelope") == [0.102]
    later = scrape(state, NOW + HOUR + MINUTE, exporter)
    assert values(later, "upper_envelope") == values(later, "window_events") == []
    assert values(later, "alert_firing", alert="UEDecay") == [1]
    assert values(later, "alert_firing", alert="MeanDecay") == values(later, "gate_verdict") == [0]


def test_kept_lines_follow_the_snapshot():
    exporter, same = Exporter(), view("same")
    scrape(snapshot(view("changed"), view("gone"), same), exporter=exporter)
    samples = scrape(snapshot(view("changed", n=1), same), exporter=exporter)
    assert values(samples, "window_events") == [1, 6000]


def test_an_alert_about_the_whole_stream_has_no_series_labels():
    gap = alert(experiment="", metric="", version="", alert="DataGap")
    samples = scrape(replace(snapshot(view()), stream_alerts=[gap]))
    assert [s.labels for s in samples if s.name == "streamwatch_alert_firing" and s.value] == [
        {"alert": "DataGap"}
    ]

"""A daemon misreads for a while and is rewound. It then has to agree with one that never misread."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from streamwatch.engine.evaluate import operations
from streamwatch.engine.rewind.run import rewind
from streamwatch.errors import InputError, StreamwatchError
from streamwatch.monitor import Monitor
from streamwatch.monitor.mutes import Scope
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.stream import Extent
from streamwatch.sources.table import OFFSET, PARTITION, RecordTable
from streamwatch.store import audit, savepoints
from streamwatch.times import DAY, SECOND
from tests.engine.conftest import Rig
from tests.engine.test_worker import same
from tests.records import EVERY, TEN, encoded, pair

X = SeriesKey("x")
CONFIG = {"source": {"kafka": {"topics": ["events"]}}, "window": "20m"}
SWAPPED = [{"where": {"experiment": "x"}, "fields": {"score_a": "score_b", "score_b": "score_a"}}, {}]
MISSING = [{"where": {"experiment": "x"}, "fields": {"score_b": "nowhere"}}, {}]
GOOD, BAD = 0.05, -0.05


def at(interval):
    return TEN + interval * EVERY


class Topic:
    """A rig's log as a rewind reads it. Each record was written at its `timestamp`."""

    def __init__(self, log, first=0, on_poll=lambda: None):
        self.records, self.first, self.on_poll = log[0], first, on_poll

    def configure(self, wanted, max_bytes):
        self.decoder = JsonRecords(wanted("events"), max_bytes)

    def survey(self):
        return {("events", 0): Extent("", self.first, len(self.records))}

    def offsets_at(self, extents, time):
        late = (n for n, one in enumerate(self.records) if n >= self.first and one["timestamp"] >= time)
        return {("events", 0): next(late, len(self.records))}

    def seek(self, positions):
        self.positions = dict(positions)

    def poll(self, timeout):
        self.on_poll()
        start, self.positions["events", 0] = self.positions["events", 0], len(self.records)
        frame = self.decoder.frame(encoded(self.records[start:]))
        where = {PARTITION: pl.lit(0, pl.Int32), OFFSET: pl.int_range(pl.len()) + start}
        return [RecordTable("events", frame.with_columns(**where), lambda row: b"")]


def pairs(lift=lambda interval: GOOD, others=("y",)):
    def records(interval):
        random, times = np.random.default_rng(interval), range(at(interval), at(interval + 1), EVERY // 100)
        return [
            pair(experiment=name, id=f"r{time}", timestamp=time, score_a=0, score_b=random.normal(mean, 0.05))
            for time in times
            for name, mean in [("x", lift(interval)), *((other, GOOD) for other in others)]
        ]

    return records


def run(one, records, until, **changes):
    """Go on to the start of an interval, with any changes to the configuration."""
    if changes:
        one.settings = Settings(**one.settings.model_dump(exclude_unset=True) | changes)
        one.stream.settings = one.settings
        one.worker.configure(one.settings)
    for interval in range((one.now - TEN) // EVERY, until):
        one.now = at(interval + 1) - 2 * SECOND
        one.worker.save()
        one.step(records(interval), at=at(interval + 1))


def rewound(one, interval, experiment="x", **topic):
    done = rewind(one.store, one.settings, Topic(one.log, **topic), experiment, at(interval), lambda: one.now)
    one.step()
    return done


def counts(one, key=X):
    return [(part.start, part.summary.n, part.summary.rejected) for part in one.store.slices(key, 0, one.now)]


@pytest.fixture
def new(tmp_path):
    """Make rigs on SQLite. The test on Kafka rewinds on PostgreSQL."""
    rigs = []

    def build(**config):
        rigs.append(Rig(f"sqlite:///{tmp_path / str(len(rigs))}.db", 1, CONFIG | config))
        return rigs[-1]

    yield build
    for one in rigs:
        one.store.close()


def test_swapped_scores_are_undone_and_their_false_alerts_end(new):
    one, clean, records = new(), new(), pairs()
    run(one, records, 18)
    run(one, records, 26, mappings=SWAPPED)
    run(one, records, 27, mappings=[])
    assert "retrain" in one.delivered()
    before, other = one.history(), one.history("y")
    done = rewound(one, 18)
    assert (done.events, done.is_mapped_alike) == (900, True)
    assert (one.history()[:18], one.history("y")) == (before[:18], other)
    run(one, records, 30)
    run(clean, records, 30)
    assert same(one.history(), clean.history())
    assert counts(one) == counts(clean)
    assert one.status().gate == clean.status().gate
    assert {state for _, state in one.delivered()} == {"resolved"}
    with one.store.transaction() as db:
        entries = [json.loads(text) for _, text, _ in audit.entries(db)]
    assert [entry["from"] for entry in entries if entry["kind"] == "rewind"] == ["2026-01-01T11:30:00Z"]


@pytest.mark.parametrize(
    ("decayed", "told_before", "told_after"),
    [
        pytest.param(range(16, 99), True, False, id="an incident that was known goes on unannounced"),
        pytest.param(range(20, 23), False, False, id="one that came and went is no news"),
        pytest.param(range(22, 99), False, True, id="one that was hidden and still holds is told once"),
    ],
)
def test_only_the_present_is_notified(new, decayed, told_before, told_after):
    one, records = new(), pairs(lambda interval: BAD if interval in decayed else GOOD, others=())
    run(one, records, 20)
    assert ("retrain" in one.delivered()) == told_before
    run(one, records, 34, mappings=MISSING)
    one.delivered()
    run(one, records, 34, mappings=[])
    rewound(one, 20)
    assert any("MeanDecay" in evaluation.alerts for evaluation in one.history()[20:])
    run(one, records, 37)
    news = [message for message in one.delivered() if message != ("HighRejectRate", "resolved")]
    assert news == [("MeanDecay", "firing"), "retrain"] * told_after


def test_records_before_the_time_are_read_as_they_were_by_this_rewind_and_the_next(new):
    def renamed(interval):
        name = "score_b" if interval < 10 else "b" if interval < 13 else "c"
        return [
            {name if field == "score_b" else field: value for field, value in record.items()}
            for record in pairs(others=())(interval)
        ]

    one, clean = new(), new()
    run(one, renamed, 13)
    run(one, renamed, 22, mappings=[{"fields": {"score_b": "b"}}])
    assert rewound(one, 10).rejected == {"missing_score": 900}
    run(one, renamed, 22, mappings=[{"fields": {"score_b": "c"}}])
    assert not rewound(one, 13).is_mapped_alike
    run(one, renamed, 24)
    run(clean, pairs(others=()), 24)
    assert same(one.history(), clean.history())
    assert counts(one) == counts(clean)


def test_series_of_the_wrong_mapping_go_and_copies_of_rejected_records_do_not_count(new):
    one, records = new(mappings=[{"constants": {"version": "wrong"}}]), pairs(others=())
    run(one, records, 2)
    run(one, records, 2, mappings=[])
    rewound(one, 0)
    one.step(records(1))
    assert list(one.store.evaluated()) == [X]
    assert [n for _, n, _ in counts(one)] == [100, 100]


def joined(interval):
    """Halves, exposures and predictions of x and y, and outcomes and labels that name neither."""
    random, found = np.random.default_rng(interval), []
    for number, time in enumerate(range(at(interval), at(interval + 1), EVERY // 30)):
        for name in "xy":
            common, (a, b) = (
                {"experiment": name, "id": f"r{time}", "timestamp": time},
                random.random(2).tolist(),
            )
            found += [common | {"metric": "split", "arm": arm, "score": v} for arm, v in (("a", a), ("b", b))]
            found.append(common | {"metric": "sale", "uplift_score": a, "treatment": number % 2})
            found.append(common | {"prediction_a": a, "prediction_b": b})
        earlier = {"id": f"r{time - EVERY}", "timestamp": time}
        found += [earlier | {"outcome": int(random.integers(1, 9)), "price": 100}] * (number % 3 == 0)
        found.append(earlier | {"label": number % 2, "price": 0})
    return found


def test_joins_are_made_again_with_outcomes_and_labels_that_name_no_experiment(new):
    rules = {"defaults": {"attribution": "10m", "loss": "brier", "missing_label": 0}}
    one, clean = new(**rules), new(**rules)
    wrong = [
        {"where": {"price": 100}, "fields": {"outcome": "price"}},
        {"where": {"price": 0}, "fields": {"label": "price"}},
        {"arm_a": "b", "arm_b": "a"},
    ]
    run(one, joined, 7)
    run(one, joined, 10, mappings=wrong)
    run(one, joined, 10, mappings=[])
    keys = [SeriesKey("x", metric) for metric in ("split", "sale", "brier", "disagreement")]
    others = [one.store.history(key._replace(experiment="y")) for key in keys]
    rewound(one, 7)
    assert [one.store.history(key._replace(experiment="y")) for key in keys] == others
    run(one, joined, 14)
    run(clean, joined, 14)
    for key in keys:
        assert same(one.store.history(key), clean.store.history(key)), key
        assert counts(one, key) == counts(clean, key)
        assert counts(one, key._replace(experiment="y")) == counts(clean, key._replace(experiment="y"))


def test_a_reset_since_the_time_is_kept(new):
    one, clean, records = new(), new(), pairs(others=())
    run(one, records, 6)
    run(one, records, 8, mappings=SWAPPED)
    run(one, records, 9, mappings=[])
    run(clean, records, 9)
    for each in (one, clean):
        operations.reset_baseline(each.store, each.settings, X, each.now)
        run(each, records, 12)
    rewound(one, 6)
    assert same(one.history(), clean.history())


def test_a_baseline_that_was_pinned_before_the_first_event_stays_and_so_does_an_end(new):
    one, past = new(), new(window="1h")
    run(past, pairs(others=()), 15)
    intervals = {part.start: part.summary for part in past.store.slices(X, 0, past.now)}
    operations.adopt_baselines(
        one.store, one.settings, {X: Monitor(X, one.settings).learn_baseline(intervals)}, TEN
    )
    run(one, pairs(lambda interval: BAD, others=()), 5)
    operations.end(one.store, one.settings, [X], one.now)
    assert rewound(one, 0).messages == []
    assert (one.status().baseline.state, one.status().gate.cause, one.status().alerts) == (
        "pinned",
        "ended",
        [],
    )


def test_what_a_mute_held_and_a_rewind_withdrew_is_never_sent_and_delays_no_trigger(new):
    one, records = new(), pairs(lambda interval: GOOD if interval < 26 else BAD, others=())
    run(one, records, 18)
    operations.mute(one.store, one.settings, Scope(experiment="x"), DAY, "Wrong mapping", one.now)
    run(one, records, 22, mappings=SWAPPED)
    run(one, records, 23, mappings=[])
    assert {alert.ending for alert in rewound(one, 18).messages} == {"rewound"}
    run(one, records, 29)
    assert one.delivered() == []
    operations.unmute(one.store, one.settings, Scope(experiment="x"), one.now)
    run(one, records, 32)
    assert one.delivered() == [("MeanDecay", "firing"), "retrain"]


def test_an_end_that_was_undone_does_not_blind_the_rewind(new):
    one, records = new(), pairs(lambda interval: GOOD if interval < 20 else BAD, others=())
    run(one, records, 15)
    operations.end(one.store, one.settings, [X], one.now)
    run(one, records, 18)
    operations.resume(one.store, one.settings, [X], one.now)
    run(one, records, 24)
    before = one.status()
    assert rewound(one, 19).messages == []
    assert (one.status().alerts, one.status().gate.verdict) == (before.alerts, "fail")


def test_the_daemon_goes_on_meanwhile_and_only_this_gate_is_shut(new):
    one, clean, records, gates = new(), new(), pairs(), []

    def go_on():
        if not gates:
            run(one, records, 18)
            gates.extend(one.status(name).gate for name in "xy")

    run(one, records, 16)
    rewound(one, 14, on_poll=go_on)
    assert [(gate.verdict, gate.cause) for gate in gates] == [
        ("inconclusive", "not_ready"),
        ("pass", "better"),
    ]
    assert one.status().gate.verdict == "pass"
    run(clean, records, 18)
    assert same(one.history(), clean.history())
    assert counts(one) == counts(clean)


def test_a_rewind_that_cannot_be_right_is_refused_and_changes_nothing(new):
    one = new()
    run(one, pairs(others=()), 24)
    before = one.history(), counts(one), one.status().gate

    def refused(error, why, *args, **topic):
        with pytest.raises(error, match=why):
            rewound(one, *args, **topic)
        one.step()
        assert (one.history(), counts(one), one.status().gate) == before

    refused(InputError, r"Kafka no longer holds events\[0\] back to .*Nothing was changed", 12, first=1100)
    refused(InputError, "is in the future", 25)
    refused(InputError, "names the experiment z", 12, "z")
    whole, one.log[0][:2000] = one.log[0][:2000], [pair(experiment="y", timestamp=at(20))] * 2000
    refused(InputError, "only 0 can be read again", 20)
    one.log[0][:2000] = whole
    assert rewound(one, 22, first=1100).events == 200


def test_a_reset_during_a_rewind_is_not_lost(new):
    one = new()
    run(one, pairs(others=()), 4)
    resets = iter([lambda: operations.reset_baseline(one.store, one.settings, X, one.now)])
    with pytest.raises(StreamwatchError, match="was reset"):
        rewound(one, 2, on_poll=lambda: next(resets, int)())


def test_savepoints_stay_few_and_near_to_any_time(new):
    one = new()
    one.step([pair()])
    with one.store.transaction(write=True) as db:
        for end in range(1, 400):
            savepoints.append(db, [savepoints.Savepoint(X.id, end, False, b"")])
            savepoints.thin(db, {X.id: end}, 1, 168)
            ages = [end - kept.time for kept in savepoints.load(db, X.id)]
            assert len(ages) <= 15
            assert max(ages) >= min(168, end - 1)
            assert all(older - age <= (8 if older < 24 else 24) for older, age in pairwise(ages))

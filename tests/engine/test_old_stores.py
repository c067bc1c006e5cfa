"""A store that an earlier release wrote is upgraded whole, and the daemon goes on from it.

`stores/` has one of simulated events for each released format and database, which is what `begun` left behind under
that release: the SQLite file, and the statements of `pg_dump --inserts`. They are never written again.
"""

import lzma
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sql

from streamwatch.errors import InputError
from streamwatch.monitor.state import MonitorState
from streamwatch.series import SeriesKey
from streamwatch.store import Store, audit, migration, monitors, pending, schema
from streamwatch.store.database import put
from streamwatch.store.errors import OldStoreError
from streamwatch.times import HOUR, SECOND
from tests.engine.conftest import Rig
from tests.records import EVERY, TEN, separate, traffic

CONFIG = {"defaults": {"attribution": "20m"}}
STOP = TEN + 14 * EVERY + EVERY // 2


def records():
    """At `STOP` an incident is open, halves and exposures wait, and an id is about to come again."""
    pairs = [one | {"unit": one["id"]} for one in traffic([0.02] * 12 + [-0.08] * 6, each=25)]
    apart = [one | {"timestamp": one["timestamp"] + 5 * EVERY} for one in separate(120)[1]]
    ordered = sorted(pairs + apart, key=lambda one: one["timestamp"])
    before = [one for one in ordered if one["timestamp"] < STOP]
    return [b"not JSON", *before], [pairs[len(pairs) * 14 // 18], *ordered[len(before) :]]


def begun(address):
    one = Rig(address, 1, CONFIG)
    one.step(records()[0], at=STOP)
    return one


@pytest.fixture
def old_store(store_address):
    address, folder = store_address(), Path(__file__).with_name("stores")
    if address.startswith("sqlite"):
        Path(sql.make_url(address).database).write_bytes(
            lzma.decompress((folder / "format-1.db.xz").read_bytes())
        )
    else:
        with psycopg.connect(address) as connection:
            connection.execute(lzma.decompress((folder / "format-1.sql.xz").read_bytes()))
    return address


def contents(address):
    """Every row of every table, read without streamwatch."""
    engine = sql.create_engine(address.replace("postgresql:", "postgresql+psycopg:"))
    tables = sql.MetaData()
    tables.reflect(engine)
    with engine.connect() as db:
        rows = {
            name: [dict(row) for row in db.execute(table.select().order_by(*table.primary_key)).mappings()]
            for name, table in tables.tables.items()
        }
    engine.dispose()
    return rows


def resumed(address):
    one = Rig(address, 1, CONFIG)
    one.log[0], one.now = records()[0], STOP
    return one


def outcome(one, late=0):
    one.step(records()[1], at=STOP + late + HOUR)
    one.step(at=STOP + late + 2 * HOUR)
    keys = sorted(one.store.evaluated())
    return {
        "windows": [
            (key, each.time, each.n, each.rejected.keys() - {"duplicate"})
            for key in keys
            for each in one.store.history(key)
        ],
        "samples": [
            sorted(id for rows in piece.summary.rows.values() for id in rows["id"])
            for key in keys
            for piece in one.store.slices(key, 0, one.now)
        ],
        "letters": [letter.record for letter in one.store.dead_letters()],
        "duplicates": one.worker.snapshot.progress.rejected["duplicate"],
    }


def test_the_daemon_goes_on_as_if_it_had_written_the_store_itself(old_store, store_address):
    old, new = resumed(old_store), begun(store_address())
    incidents = old.store.incidents()
    with old.store.transaction() as db:
        waiting, head = pending.totals(db), audit.verify(db).hash
    assert "MeanDecay" in old.status().alerts and old.status().baseline.references
    assert all(waiting[kind] for kind in ("halves", "exposures", "outcomes"))

    found = outcome(old)
    assert found == outcome(new) and all(found.values())
    assert [one for one in old.store.incidents() if one in incidents] == incidents != []
    assert [one.state for one in old.worker.snapshot.results(old.now) if one.state == "broken"] == []
    delivered = old.delivered()
    assert (delivered.count(("MeanDecay", "firing")), delivered.count("retrain")) == (1, 1)
    with old.store.transaction() as db:
        gate = MonitorState.decode(monitors.state(db, SeriesKey("x").id)[1]).gate
    assert gate.sequences["mean"].moments.n == 18 * 25
    with old.store.transaction() as db:
        audit.verify(db, head)
    for one in (old, new):
        one.store.close()


def test_a_fall_in_another_metric_joins_the_incident_and_the_trigger_from_before_the_upgrade(old_store):
    one = resumed(old_store)
    one.step(at=STOP + 1000)
    assert one.delivered().count("retrain") == 1
    clicks = [each | {"id": None} for each in traffic([0.02] * 15 + [-0.08] * 3, each=25, metric="clicks")]
    one.step(records()[1] + clicks, at=TEN + 18 * EVERY)
    one.step(at=one.now + EVERY // 2)
    fallen = {
        each.firing.metric: each.firing for each in one.store.incidents() if each.firing.alert == "MeanDecay"
    }
    assert fallen["clicks"].joins and len(fallen) == 2
    assert not {("MeanDecay", "firing"), ("FloorDecay", "firing"), "retrain"} & {*one.delivered()}
    one.store.close()


def test_the_upgrade_changes_no_row_but_the_monitors_ids_and_censuses(old_store):
    before = contents(old_store)
    with closing(Store(old_store)) as store:
        assert SeriesKey("x") in store.evaluated()
    after = contents(old_store)
    assert all(before[name] for name in ("sw_outbox", "sw_pending", "sw_incidents", "sw_sightings"))
    before[schema.partitions.name] = before.pop("sw_partitions")
    for name, rows in before.items():
        for old, new in zip(rows, after[name], strict=True):
            changed = {column for column, value in old.items() if new[column] != value}
            assert changed <= {"idle_at", "monitor", "block", "census"} or (
                name,
                old["name"],
                new["value"],
            ) == (
                "sw_meta",
                "format",
                "2",
            )


KILLED_HALF_WAY = """
import os, signal, sys
from streamwatch.monitor import format1
from streamwatch.store import Store

upgraded, done = format1.upgraded, []

def upgraded_once(stored, rhythm):
    if done:
        os.kill(os.getpid(), signal.SIGKILL)
    done.append(stored)
    return upgraded(stored, rhythm)

format1.upgraded = upgraded_once
Store(sys.argv[1]).evaluated()
"""


def test_an_upgrade_that_is_killed_half_way_leaves_the_store_as_it_was(old_store):
    before = contents(old_store)
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, old_store]).returncode == -signal.SIGKILL
    assert contents(old_store) == before
    one = resumed(old_store)
    assert "MeanDecay" in one.status().alerts and all(outcome(one).values())
    one.store.close()


def test_a_producer_that_stops_at_the_upgrade_is_missed_within_minutes(old_store):
    one = resumed(old_store)
    for _ in range(4):
        one.step(at=one.now + EVERY)
    assert "StaleInput" in one.status().alerts
    one.store.close()


def test_a_stream_that_runs_hours_late_keeps_its_clock_through_the_upgrade(old_store, store_address):
    late = 2 * HOUR
    engine = sql.create_engine(old_store.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        db.exec_driver_sql(f"UPDATE sw_partitions SET complete_at = complete_at + {late}")
    engine.dispose()
    one, punctual = resumed(old_store), begun(store_address())
    one.step(at=STOP + late + SECOND)
    assert one.store.evaluated() == punctual.store.evaluated()
    assert outcome(one, late) == outcome(punctual)
    for each in (one, punctual):
        each.store.close()


def test_a_check_leaves_an_old_store_to_the_daemon_that_runs_on_it(old_store):
    before = contents(old_store)
    with closing(Store(old_store, upgrade=False)) as store, pytest.raises(OldStoreError):
        store.evaluated()
    assert contents(old_store) == before


@pytest.mark.parametrize("command", ["plan --experiment x", "forget x --dry-run", "end x --dry-run"])
def test_a_command_that_promises_no_change_does_not_upgrade(old_store, tmp_path, command):
    before, config = contents(old_store), tmp_path / "old.yaml"
    config.write_text(f"store: {old_store}")
    words = [sys.executable, "-m", "streamwatch", *command.split(), "-c", config]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "Upgrade it first" in done.stderr
    assert contents(old_store) == before


def test_a_running_daemon_stops_when_a_later_release_has_upgraded_its_store(rig):
    one = rig()
    one.step()
    with one.store.transaction(write=True) as db:
        put(db, "format", str(schema.FORMAT + 1))
    with pytest.raises(InputError, match="Use the release that wrote it"):
        one.step()


def test_every_earlier_format_has_its_step():
    assert list(migration.STEPS) == list(range(1, schema.FORMAT))

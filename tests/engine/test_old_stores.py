"""A store that an earlier release wrote opens whole, and the daemon goes on from it.

`stores/` has one of simulated events for each format, written by the first release that used it, with
`python -m tests.engine.test_old_stores FILE`. They are never written again.
"""

import lzma
import sys
import tempfile
from pathlib import Path

import pytest

from streamwatch.store import audit
from streamwatch.times import HOUR
from tests.engine.conftest import Rig
from tests.records import EVERY, TEN, separate, traffic

RELEASED = [1]
CONFIG = {"defaults": {"attribution": "20m"}}
STOP = TEN + 14 * EVERY + EVERY // 2


def records():
    """At `STOP` an incident is open, halves and exposures wait, and an id is about to come again."""
    pairs = [one | {"unit": one["id"]} for one in traffic([0.02] * 12 + [-0.08] * 6, each=25)]
    apart = [one | {"timestamp": one["timestamp"] + 5 * EVERY} for one in separate(120)[1]]
    ordered = sorted(pairs + apart, key=lambda one: one["timestamp"])
    before = [one for one in ordered if one["timestamp"] < STOP]
    return [b"not JSON", *before], [pairs[len(pairs) * 14 // 18], *ordered[len(before) :]]


def begun(path):
    one = Rig(f"sqlite:///{path}", 1, CONFIG)
    one.step(records()[0], at=STOP)
    return one


def outcome(one):
    one.step(records()[1], at=STOP + HOUR)
    one.step(at=STOP + 2 * HOUR)
    with one.store.transaction() as db:
        entries = audit.verify(db).number
    keys = sorted(one.store.evaluated())
    found = {
        "windows": [(key, each.time, each.n, each.alerts) for key in keys for each in one.store.history(key)],
        "samples": [
            sorted(id for rows in piece.summary.rows.values() for id in rows["id"])
            for key in keys
            for piece in one.store.slices(key, 0, one.now)
        ],
        "incidents": [incident.firing.id for incident in one.store.incidents()],
        "letters": [letter.record for letter in one.store.dead_letters()],
        "duplicates": one.worker.snapshot.progress.rejected["duplicate"],
        "delivered": one.delivered(),
        "audit": entries,
    }
    one.store.close()
    return found


@pytest.mark.parametrize("number", RELEASED)
def test_the_daemon_goes_on_as_if_it_had_written_the_store_itself(number, tmp_path):
    packed = Path(__file__).with_name("stores") / f"format-{number}.db.xz"
    (tmp_path / "old.db").write_bytes(lzma.decompress(packed.read_bytes()))
    old = Rig(f"sqlite:///{tmp_path}/old.db", 1, CONFIG)
    old.log[0], old.now = records()[0], STOP
    assert "MeanDecay" in old.status().alerts
    found = outcome(old)
    assert found == outcome(begun(tmp_path / "new.db"))
    assert all(found.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        begun(Path(folder, "store.db")).store.close()
        Path(sys.argv[1]).write_bytes(lzma.compress(Path(folder, "store.db").read_bytes()))

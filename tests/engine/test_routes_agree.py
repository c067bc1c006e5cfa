"""The same random rows give the same figures and rejections on every route."""

import shutil
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

from streamwatch.times import HOUR, MINUTE, SECOND
from tests.conftest import require
from tests.engine.routes import ROUTES, by_daemon, by_report
from tests.records import TEN

# The last window holds the whole input, so that the daemon and `replay` can be held against a report.
CONFIG = {"window": "12h", "defaults": {"attribution": "30m"}}


def simulated(seed):
    """Rows of all kinds in order of arrival. Partners come within the daemon's wait, and pairs at any time."""
    random, rows = np.random.default_rng(seed), []

    huge = 2.0**63 if seed % 2 else 999_999  # The first would hide any other difference between means.

    def value():
        usual = random.choice([0, 1, round(random.normal(), 3)])
        return float(random.choice([usual, -999, huge, 1e160], p=[0.985, 0.005, 0.005, 0.005]))

    def send(row, at, values, latest):
        for copy in range(random.choice([1, 2, 3], p=[0.8, 0.15, 0.05])):
            sent = row | {"timestamp": at + int(random.choice([0, 20 * SECOND])) * copy}
            if copy and random.random() < 0.5:
                sent[random.choice(values).item()] = value()
            if random.random() < 0.03:
                sent[random.choice([*values, "id"]).item()] = None
            rows.append((at + random.integers(latest), sent))

    for number in range(150):
        at, id = TEN + int(random.integers(2 * HOUR)), f"r{number}"
        scores = {"score_a": value(), "score_b": value()}
        send(
            {"experiment": "pairs", "id": f"u{random.integers(120)}", **scores}, at, list(scores), 50 * MINUTE
        )
        for arm in "ab"[: 1 + (random.random() < 0.95)]:
            half = {"experiment": "halves", "id": id, "arm": arm, "score": value()}
            send(half, at + int(random.integers(MINUTE)), ["score"], 2 * MINUTE)
        person = int(random.integers(110))
        exposure = {
            "id": f"p{person}",
            "uplift_score": value(),
            "treatment": (person + (random.random() < 0.05)) % 2,
        }
        send({"experiment": "exposures", **exposure}, at, ["uplift_score"], 2 * MINUTE)
        if random.random() < 0.6:
            converted = at + int(random.integers(-5 * MINUTE, 40 * MINUTE))
            send({"id": f"p{person}", "outcome": value()}, converted, ["outcome"], 2 * MINUTE)
    closing = {
        "id": "nobody",
        "outcome": 1.0,
        "timestamp": TEN + 4 * HOUR,
    }  # All attribution windows are over by then.
    return [*(row for _, row in sorted(rows, key=lambda one: one[0])), closing]


def comparable(found):
    figures = {
        (name, field): getattr(getattr(result, field), "value", getattr(result, field))
        for name, result in found.series.items()
        for field in ("n", "mean", "std", "wins", "losses", "ate", "treated", "unmatched_a", "unmatched_b")
    }
    tallies = {(name, reason): n for name, one in found.series.items() for reason, n in one.rejected.items()}
    return figures | tallies | {("all", reason): n for reason, n in found.rejected.items()}


def differences(routes, records, folder):
    expected = comparable(ROUTES["jsonl"](records, CONFIG, folder))
    assert all(expected[name, "conflicting_duplicate"] for name in ("pairs", "halves", "exposures"))

    def near(key):
        """Sums are added in different orders, so their rounding grows with the spread of the values."""
        spread = expected[key[0], "std"] if key[1] == "mean" else 0
        return pytest.approx(expected.get(key) or 0, rel=1e-9, abs=1e-12 * (spread or 1))

    return {
        (name, key): (found.get(key), expected.get(key))
        for name, route in routes.items()
        for found in [comparable(route(records, CONFIG, folder))]
        for key in found.keys() | expected.keys()
        if (found.get(key) or 0) != near(key)
    }


@pytest.mark.parametrize("seed", range(4))
def test_all_routes_agree(seed, tmp_path):
    routes = ROUTES | {"daemon with restarts": partial(by_daemon, batches=3 + 4 * (seed % 4))}
    assert not differences(routes, simulated(seed), tmp_path)


def test_spark_agrees(tmp_path):
    require(find_spec("pyspark") and shutil.which("java"), "pyspark and Java")
    assert not differences(
        {"spark": partial(by_report, suffix="parquet", spark=True)}, simulated(100), tmp_path
    )

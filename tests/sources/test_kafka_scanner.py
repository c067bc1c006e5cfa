"""The scanner of JSON records, held against the decoder that it stands in for."""

import json
import subprocess
import sys
from random import Random

import pytest

from benchmarks.fuzz_kafka import json_outcome
from services.records import WANTED, both_readings, records, spans
from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.kafka.scanner import JsonScanner


def test_generated_records_read_as_the_decoder_reads_them():
    for seed in range(150):
        scanned, decoded = both_readings(list(records(Random(seed), 60)))
        assert scanned == decoded, seed


def test_so_do_damaged_ones():
    for seed in range(100):
        json_outcome(Random(seed))


@pytest.mark.parametrize("time", [1_767_225_600_000_123_456, 1_767_225_600.25, "2026-01-01"])
def test_usual_records_give_the_same_frame_without_the_decoder(monkeypatch, time):
    random = Random(0)
    usual = [
        {"id": f"é{n}", "x": random.gauss(0, 1), "in": {"y": n, "k": [{}, "\n"]}, "at": time}
        for n in range(500)
    ]
    values = [json.dumps(one, ensure_ascii=False, indent=1).encode() for one in [*usual, {"x": None}]]
    scanner = JsonScanner(WANTED, 1000)
    decoded = scanner.frame(spans(values))
    monkeypatch.delattr(JsonRecords, "frame")
    scanned = scanner.frame(spans(values))
    assert (dict(scanned.schema), scanned.to_dicts()) == (dict(decoded.schema), decoded.to_dicts())


def test_only_the_process_that_fetches_imports_numba():
    code = "import sys, streamwatch.cli, streamwatch.engine.live.daemon; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

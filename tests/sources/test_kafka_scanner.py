"""The scanner of JSON records, held against the decoder that it stands in for."""

import json
import subprocess
import sys
from functools import reduce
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


@pytest.mark.parametrize(
    "record",
    [
        b'{"in": {"y": 1, "deep": {"z": "a"}}, "in": {"deep": {}}}',
        b'{"in": {"deep": {"z": "a"}}, "x": 2, "in": {"y": 1}, "x": null}',
        b'{"in": {"y": 1}, "in": null, "id": "long enough", "id": 7}',
    ],
)
def test_of_a_key_that_is_repeated_the_last_counts(record):
    scanned, decoded = both_readings([b'{"id": "a", "x": 1, "in": {"y": 2, "deep": {"z": "b"}}}', record])
    assert scanned == decoded


def test_more_nestings_than_the_automaton_has_room_for():
    def nested(number):
        return reduce(
            lambda inner, bit: f"[{inner}]" if bit == "1" else f'{{"k":{inner}}}', f"{number:b}", "1"
        )

    values = [f'{{"other": {nested(number)}, "x": {number}}}'.encode() for number in range(1024)]
    scanned, decoded = both_readings(values)
    assert scanned == decoded and scanned[-1]["x"] == "1023.0"


def test_only_the_process_that_fetches_imports_numba():
    code = "import sys, streamwatch.cli, streamwatch.engine.live.daemon; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

"""python -m benchmarks.fuzz_kafka [--seconds 120] [--seed 0]

Damages simulated fetches and reads them. Each must give a `DamagedError` or, promptly, the records that kafka-python
reads. Most damage is sealed with a fresh checksum, or it would never reach the code that reads records.
It also damages JSON records, which the scanner must then read as the decoder does.
"""

import argparse
import itertools
import re
import struct
import time
from collections import Counter
from random import Random

from services import batches, records
from streamwatch.sources.kafka.batches import DamagedError

SLOWEST_SECONDS = 1.0
_EXTREMES = [
    b"\0",
    b"\1",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    b"\xfe" * 9 + b"\1",
    b"\xff" * 12,
]
_JSON_BYTES = [bytes([byte]) for byte in b'{}[]",:\\ \n0-.eu\0']


def _spoilt(random, data, likely=_EXTREMES):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        # Heads, lengths and counts are at the start.
        at = random.randrange(min(len(data), random.choice([80, 200, len(data)])) or 1)
        new = random.choice([random.choice(likely), random.randbytes(random.choice([1, 1, 4])), b""])
        data[at : at + random.choice([len(new), len(new), 0, 1, len(data)])] = new
    return data


def damaged(random):
    fetch = batches.fetch(random)
    bounds = [0]
    while bounds[-1] + 12 <= len(fetch.data):
        bounds.append(bounds[-1] + 12 + struct.unpack_from(">i", fetch.data, bounds[-1] + 8)[0])
    first, end = random.choice(list(itertools.pairwise(bounds)))
    spoilt = _spoilt(random, fetch.data[first:end])
    spoilt = batches.sealed(spoilt) if len(spoilt) > 21 and random.random() < 0.85 else bytes(spoilt)
    return fetch._replace(data=fetch.data[:first] + spoilt + fetch.data[end:])


def outcome(fetch):
    """Say how the reader fared. Raise if it failed in any other way than by a clear error."""
    began = time.process_time()
    try:
        rows, _ = batches.by_streamwatch([fetch])
    except DamagedError as error:
        return re.sub(r".*\] ", "refused: a batch ", str(error))
    finally:
        assert time.process_time() - began < SLOWEST_SECONDS
    try:
        expected, _ = batches.by_the_library([fetch])
    except Exception:  # It also checks what streamwatch never uses, such as the spelling of headers' names.
        return "read, though kafka-python refuses it"
    assert _comparable(rows, fetch) == _comparable(expected, fetch)
    return "read as kafka-python reads it"


def _comparable(rows, fetch):
    """Wrap numbers at 64 bits, as Kafka does. A record from before the start is dropped wherever it stands."""
    wrapped = [(*((number + 2**63) % 2**64 - 2**63 for number in row[:3]), *row[3:]) for row in rows]
    return [row for row in wrapped if row[1] >= fetch.start]


def json_outcome(random):
    values = [
        bytes(_spoilt(random, value, _JSON_BYTES)) if value and random.random() < 0.3 else value
        for value in records.records(random, 40)
    ]
    scanned, decoded = records.both_readings(values)
    assert scanned == decoded
    return "sets of 40 JSON records, scanned as they are decoded"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of processor time")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    given = parser.parse_args()
    outcomes, deadline = Counter(), time.process_time() + given.seconds
    for seed in itertools.takewhile(lambda _: time.process_time() < deadline, itertools.count(given.seed)):
        try:
            outcomes[outcome(damaged(Random(seed))) if seed % 8 else json_outcome(Random(seed))] += 1
        except Exception as error:
            error.add_note(f"Repeat it with --seed {seed}")
            raise
    for name, count in [*outcomes.most_common(), ("in all", outcomes.total())]:
        print(f"{count:8,} {name}")


if __name__ == "__main__":
    main()

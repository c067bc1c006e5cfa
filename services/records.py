"""Simulated JSON records, usual and odd, and two readers of them to compare."""

import struct

import numpy as np

from streamwatch.sources.json_records import JsonRecords
from streamwatch.sources.kafka.scanner import JsonScanner
from streamwatch.sources.spans import Spans
from streamwatch.sources.table import ERROR

WANTED = {"id": "text", "é": "text", "x": "number", "in.y": "number", "in.deep.z": "text", "at": "time"}
MAX_BYTES = 2000
_NUMBERS = """0 -0 -0.0 7 -12 1e3 1E+2 25e-1 0.1 1e22 1e23 1e-22 5e-324 1e999 -1e999 1e00005 9007199254740993
9007199254740993.0 1767225600000123456 9223372036854775807 9223372036854775808 18446744073709551617
18446744073709551617.5 0.000000000000000000001 123456789012345678901234567890"""
_OTHERS = r"""null true false "" "a" "é" "7" "a\nb" "\u00e9" "\ud800" "}" "\"" "\\" [] {} [1,[{"x":2}]] {"id":"no"}"""
_BROKEN = r"""NaN -Infinity 01 1. .5 +1 1e - tru nulll "\x" "\u12g4" [1,] {"a":1,} {"a"} {1:2} [} 1,,"""


def _number(random):
    """Give floats of any size and of every length, which test the rounding."""
    any_float = struct.unpack("d", random.randbytes(8))[0]
    return random.choice(
        [
            repr(random.random()),
            f"{random.gauss(0, 100):.{random.randrange(18)}f}",
            f"{random.random():.{random.randrange(17)}f}e{random.randint(-30, 30)}",
            repr(any_float) if np.isfinite(any_float) else "1",
            random.choice(_NUMBERS.split()),
        ]
    )


def _value(random, name, oddness, time):
    if random.random() < oddness:
        return random.choice([*random.choice([_NUMBERS, _OTHERS, _BROKEN]).split(), "[" * 70 + "]" * 70])
    if name in ("in", "deep"):
        return _object(random, ["y", "deep", "id"] if name == "in" else ["z", "zz"], oddness, time)
    if name in ("x", "y", "in.y"):
        return _number(random)
    if name == "at":
        return time.replace("?", str(random.randrange(10)))
    if name in ("other", "i", "idd"):
        return random.choice(random.choice([_NUMBERS, _OTHERS]).split())
    return random.choice(['"r1"', '"größe"', '""', "12", "true", '"a text of more than twelve bytes"'])


def _object(random, names, oddness, time):
    names = random.sample(names, random.randint(0, len(names)))
    names += [random.choice([*names, "in.y", r"\u0078"])] * (random.random() < oddness)
    space = random.choice(["", "", " ", "\n\t\r "])
    items = (f'{space}"{name}"{space}:{space}{_value(random, name, oddness, time)}{space}' for name in names)
    return "{" + ",".join(items) + space + "}"


def records(random, count):
    oddness = random.choice([0, 0.01, 0.2])
    time = random.choice(["176722560000?", "1767225600.?", "176722560000012345?", '"2026-01-01T00:00:0?Z"'])
    for _ in range(count):
        record = _object(random, ["id", "é", "x", "in", "at", "other", "i", "idd"], oddness, time).encode()
        odd = [None, b"", b"[]", b"7", b"null", record * 2, b" " + record + b"\n", record + b" " * MAX_BYTES]
        yield random.choice(odd) if random.random() < oddness else record


def spans(values):
    """Lay records out among bytes that would complete one that is cut short, if a reader went past its end."""
    sizes, between = np.array([-1 if value is None else len(value) for value in values]), b'0"}}'
    spaced = sizes.clip(0) + len(between)
    return Spans(b"".join((value or b"") + between for value in values), spaced.cumsum() - spaced, sizes)


def _meaning(value, kind):
    """One odd value makes text of a column's numbers, and one fraction makes floats of its integers."""
    try:
        return (
            value
            if kind == "text" or value is None
            else repr(float({"true": 1, "false": 0}.get(value, value)))
        )
    except ValueError:
        return value


def _rows(frame):
    return [
        row[ERROR] or {name: _meaning(row.get(name), kind) for name, kind in WANTED.items()}
        for row in frame.iter_rows(named=True)
    ]


def both_readings(values):
    """Read records by the scanner and by `JsonRecords`, each of which has met all their paths before."""
    scanner, decoder = JsonScanner(WANTED, MAX_BYTES), JsonRecords(WANTED, MAX_BYTES)
    for reader in (scanner, decoder):
        reader.frame(values)
    scanned, decoded = _rows(scanner.frame(spans(values))), _rows(decoder.frame(values))
    for row, value in enumerate(values):
        # Both overlook bytes that are not UTF-8 in a part that is not wanted. The decoder sees them after all if
        # something else that is valid, such as 1e999, makes it take Python's parser.
        if decoded[row] == "invalid_json" != scanned[row]:
            decoded[row] = _rows(decoder.frame([value.decode(errors="replace").encode()]))[0]
    return scanned, decoded

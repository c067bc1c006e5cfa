"""python -m benchmarks.faults [--faults 1000] [--seed 1] [--against CHECKOUT] [--without-ownership-check]

It prints its tables, and exits 1 on any error. A run that fails keeps its logs.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.faults.faults import KINDS
from benchmarks.faults.run import run

_MOST_SHOWN = 20  # Places of each kind of error


def table(headings, rows):
    lines = [f"| {name} | {round(figure, 1):,} |" for name, figure in rows.items()]
    return "\n".join([f"| {headings} |", "|---|--:|", *lines, ""])


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--against", type=Path, metavar="CHECKOUT", help="an older streamwatch, to upgrade from"
    )
    parser.add_argument("--without-ownership-check", action="store_true")
    given, began = parser.parse_args(), time.monotonic()
    folder, against = Path(tempfile.mkdtemp(prefix="faults-")), given.against and given.against.resolve()
    print(f"The logs are in {folder}, and stay there if the run fails.", file=sys.stderr)
    result = run(folder, given.faults, given.seed, against=against, fenced=not given.without_ownership_check)
    print(table("Fault | Times", {kind.described: result.faults[name] for name, kind in KINDS.items()}))
    print(table("The run | Figure", result.figures | {"Minutes in all": (time.monotonic() - began) / 60}))
    print(table("Error | Found", {name: places.total() for name, places in result.errors.items()}))
    for name, places in result.errors.items():
        for place, count in list(places.items())[:_MOST_SHOWN]:
            print(f"{name}: {count} at {', '.join(map(str, place))}", file=sys.stderr)
    if any(result.errors.values()):
        sys.exit(1)
    shutil.rmtree(folder)


main()

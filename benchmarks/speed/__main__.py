"""python -m benchmarks.speed [--rounds 3] [--size 1] [--against CHECKOUT] [COMPARISON...]

Contestants take turns, and each figure is the median of its rounds. Run it on a machine that does nothing else.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.speed import commands, fleet, ingest, latency
from benchmarks.speed.harness import Bench
from services.kafka import Kafka

COMPARISONS = {
    name: getattr(module, name)
    for module, names in (
        (ingest, "river kafka replicas peers shapes segments predictions avro protobuf"),
        (latency, "evaluation scrapes alerting idle pending pending_predictions"),
        (commands, "report replay start_up others"),
        (fleet, "fleet_replay fleet_store"),
    )
    for name in names.split()
}


def medians(contestants, rounds):
    runs = defaultdict(list)
    for _ in range(rounds):
        for name, run in contestants.items():
            runs[name].append(run())
            print(name, json.dumps(runs[name][-1]), file=sys.stderr)
    return {
        name: {unit: np.median([run[unit] for run in some]) for unit in some[0]}
        for name, some in runs.items()
    }


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("comparisons", nargs="*", help=f"of {', '.join(COMPARISONS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--kafka", metavar="ADDRESS", help="a running broker, which keeps the topics for next time"
    )
    parser.add_argument("--folder", type=Path, help="likewise, for the files")
    parser.add_argument(
        "--size", type=float, default=1.0, help="a factor on the backlogs whose rates are measured"
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="CHECKOUT",
        help="an older streamwatch, for `kafka`, `start_up` and `fleet_*`",
    )
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = given.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = given.kafka or stack.enter_context(Kafka(folder / "kafka")).address
        bench = Bench(address, folder, given.size, given.against and given.against.resolve())
        for name in given.comparisons or COMPARISONS:
            results = medians(COMPARISONS[name](bench, stack), given.rounds)
            for contestant, figures in results.items():
                shown = [f"{value:,.{0 if value >= 100 else 2}f} {unit}" for unit, value in figures.items()]
                if own := results.get(contestant.rpartition(", against ")[0]):
                    shown.insert(
                        1, f"this checkout is {own['records/s'] / figures['records/s']:.2f} times as fast"
                    )
                print(f"{name}: {contestant}: {', '.join(shown)}", flush=True)


main()

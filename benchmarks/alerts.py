"""How quiet and how quick the decay alerts are, on simulated traffic, beside four common rules.

    python -m benchmarks.alerts [ROW ...] [--results FILE]

Every interval goes through the product's summary and `Monitor.watch`, with default settings unless a row names
others. With --results, counts are saved as they come and a run that was stopped goes on from them.
ADWIN needs `pip install river`.
"""

import argparse
import itertools
import json
import math
import sys
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import alerts_scenarios as scenarios
from benchmarks.alerts_peers import PEERS, Adwin, PlainRules
from benchmarks.alerts_scenarios import CHANGE, DAY, Exposures, Pairs, Scenario
from streamwatch.monitor import Monitor
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.summary import Summary, merge, of_pairs, of_uplift

FIRST_SEED = 1_000_000  # of the published runs; tuning used others
PRODUCT = "streamwatch"
PATIENCE = 60  # intervals after a change; a later alert counts as never
ADWIN_EVENTS = 10_000_000  # per row; ADWIN takes one event at a time, so it gets only the first seeds
CHUNK = 25  # seeds between saves

Outcome = Iterator[tuple[str, int]]  # (who or what, a count); -1 for never


class Watcher:
    """Follows the alerts whose names end in `ending`."""

    def __init__(self, scenario: Scenario, ending: str = "Decay"):
        self.settings, self.ending = Settings.model_validate({"defaults": scenario.rules or {}}), ending
        self.monitor = Monitor(SeriesKey("simulated"), self.settings)
        self.window, self.end, self.open = deque(maxlen=12), 0, set()

    def fired(self, summary: Summary) -> list[str]:
        """The alerts that this interval raises."""
        self.window.append(summary)
        self.end += self.settings.evaluate_every
        _, messages = self.monitor.watch(self.end, summary, self._figures)
        alerts = [each for each in messages if each.type == "alert" and each.alert.endswith(self.ending)]
        self.open.symmetric_difference_update(each.alert for each in alerts)
        return [each.alert for each in alerts if each.state == "firing"]

    def _figures(self):
        return figures(merge(self.window), self.settings.defaults)


def intervals(scenario: Scenario, seed: int) -> Iterator[tuple[Pairs | Exposures, Summary]]:
    for events in scenario.traffic(np.random.default_rng([zlib.crc32(scenario.title.encode()), seed])):
        if isinstance(events, Pairs):
            yield events, of_pairs(np.zeros(len(events.d)), events.d, events.unit)
        else:
            yield events, of_uplift(*events)


def adwin_for(scenario: Scenario, seed: int, length: int) -> Adwin | None:
    return Adwin() if seed - FIRST_SEED < max(ADWIN_EVENTS / (scenario.size * length), 3) else None


def quiet(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    """For each day, whether an alert was open at any time."""
    watcher, plain, traffic = Watcher(scenario), PlainRules(), intervals(scenario, seed)
    adwin = adwin_for(scenario, seed, scenario.days * DAY) if peers else None
    for _ in range(scenario.days):
        alerted = defaultdict(bool)
        for events, summary in itertools.islice(traffic, DAY):
            watcher.fired(summary)
            alerted[PRODUCT] |= bool(watcher.open)
            if peers:
                found = plain.alerts(summary) | (adwin.alerts(events, summary) if adwin else {})
                for name, alerts in found.items():
                    alerted[name] |= alerts
        yield from ((name, int(alerts)) for name, alerts in alerted.items())


def decay(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    """Intervals from the change to the first alert after it; 1 is the first changed interval."""
    watcher, plain = Watcher(scenario), PlainRules()
    adwin = adwin_for(scenario, seed, CHANGE + PATIENCE) if peers else None
    waiting = {PRODUCT, *(name for name in PEERS if peers and (adwin or name != "adwin"))}
    for t, (events, summary) in enumerate(itertools.islice(intervals(scenario, seed), CHANGE + PATIENCE)):
        alerts = plain.alerts(summary) if peers else {}
        if PRODUCT in waiting:
            alerts[PRODUCT] = bool(watcher.fired(summary))
        if "adwin" in waiting:
            alerts |= adwin.alerts(events, summary)
        for name in sorted(waiting):
            if t >= CHANGE and alerts[name]:
                waiting.remove(name)
                yield name, t - CHANGE + 1
        if not waiting:
            break
    yield from ((name, -1) for name in sorted(waiting))


def recovery(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    """Intervals from the end of the fall until each alert that it raised has ended."""
    watcher, waiting = Watcher(scenario), set()
    for t, (_, summary) in enumerate(itertools.islice(intervals(scenario, seed), scenario.back + DAY)):
        watcher.fired(summary)
        if t < scenario.back:
            waiting = set(watcher.open)
            continue
        yield from ((name, t - scenario.back + 1) for name in sorted(waiting - watcher.open))
        if not (waiting := waiting & watcher.open):
            break
    yield from ((name, -1) for name in sorted(waiting))


def edge(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    """In the day after the change: whether any alert fires, and whether one fires a second time."""
    watcher, fired = Watcher(scenario), Counter()
    for _, summary in itertools.islice(intervals(scenario, seed), CHANGE + DAY):
        fired.update(watcher.fired(summary))
    yield "fires", int(bool(fired))
    yield "again", int(max(fired.values(), default=0) > 1)


def first_alert(watcher: Watcher, scenario: Scenario, seed: int) -> int:
    """The evaluation of the first day, from 1, that raises an alert; -1 if none does."""
    day = enumerate(itertools.islice(intervals(scenario, seed), DAY), 1)
    return next((t for t, (_, summary) in day if watcher.fired(summary)), -1)


def budget(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    yield PRODUCT, first_alert(Watcher(scenario), scenario, seed)


def mismatch(scenario: Scenario, seed: int, peers: bool) -> Outcome:
    yield PRODUCT, first_alert(Watcher(scenario, "SampleRatioMismatch"), scenario, seed)


def share(counts: Counter) -> float:
    return counts[1] / counts.total()


def percentile(counts: Counter, level: float = 0.5) -> float:
    delays = sorted(math.inf if delay < 0 else delay for delay in counts.elements())
    return delays[math.ceil(level * len(delays)) - 1]


def as_share(counts: Counter) -> str:
    return f"{share(counts):.1%}"


def as_delay(counts: Counter) -> str:
    median, late = (f"{percentile(counts, level):g}".replace("inf", "never") for level in (0.5, 0.9))
    return median if median == "never" else f"{median} ({late})"


def as_spacing(counts: Counter) -> str:
    """Evaluations per alert, of runs that end at their first."""
    looks, alerts = sum(DAY if t < 0 else t for t in counts.elements()), counts.total() - counts[-1]
    return f"{looks / alerts:,.0f} ({alerts} alerts)" if alerts else f"none in {looks:,}"


def as_mismatch(counts: Counter) -> str:
    fired = 1 - counts[-1] / counts.total()
    delay = f", after {percentile(counts) - CHANGE:g} intervals" if fired > 0.5 else ""
    return f"{fired:.1%}{delay}"


class Table(NamedTuple):
    heading: str
    rows: dict[str, Scenario]
    run: Callable[[Scenario, int, bool], Outcome]
    columns: dict[str, str]
    cell: Callable[[Counter], str]


RULES = {PRODUCT: "**streamwatch**", **PEERS}
ENDINGS = {name: f"`{name}`" for name in ("MeanDecay", "UEDecay", "FloorDecay")}
TABLES = (
    Table("Quiet traffic", scenarios.QUIET, quiet, RULES, as_share),
    Table("Decay", scenarios.DECAY, decay, RULES, as_delay),
    Table("Quiet traffic, not tuned on", scenarios.UNSEEN_QUIET, quiet, RULES, as_share),
    Table("Decay, not tuned on", scenarios.UNSEEN_DECAY, decay, RULES, as_delay),
    Table("Quiet traffic; each unit stays", scenarios.SESSIONS, quiet, RULES, as_share),
    Table("d falls by 0.5 s.d.; each unit stays", scenarios.SESSION_FALLS, decay, RULES, as_delay),
    Table("The mean cycles daily by", scenarios.CYCLES, quiet, RULES, as_share),
    Table("`false_alarm_every`", scenarios.BUDGET, budget, {PRODUCT: "Evaluations per alert"}, as_spacing),
    Table("Treated share", scenarios.SPLIT, mismatch, {PRODUCT: "Days with the alert"}, as_mismatch),
    Table("Fall", scenarios.RECOVERY, recovery, ENDINGS, as_delay),
    Table(
        "At the edge", scenarios.EDGE, edge, {"fires": "An alert fires", "again": "One fires twice"}, as_share
    ),
)


def measure(table: Table, name: str, seeds: range, peers: bool = True) -> dict[str, Counter]:
    counts = defaultdict(Counter)
    for seed in seeds:
        for who, count in table.run(table.rows[name], seed, peers):
            counts[who][count] += 1
    return counts


def counters(row: dict) -> dict[str, Counter]:
    return {who: Counter({int(value): n for value, n in seen.items()}) for who, seen in row["counts"].items()}


def render(table: Table, results: dict) -> str:
    targets = any(scenario.target for scenario in table.rows.values())
    header = [table.heading, *table.columns.values(), *["Target"] * targets]
    lines = [header, ["---"] * len(header)]
    for name, scenario in table.rows.items():
        if name not in results:
            continue
        counts = counters(results[name])
        cells = {who: table.cell(counts[who]) if who in counts else "" for who in table.columns}
        if "adwin" in counts:
            cells["adwin"] += f" [{counts['adwin'].total() // scenario.days}]"
        target = f"≤ {scenario.target:.0%}" if table.run is quiet and targets else f"≤ {scenario.target}"
        lines.append([scenario.title, *cells.values(), *[target] * targets])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="names in alerts_scenarios.py; all if none")
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--results", type=Path, help="a JSON file; delete it when the detector changes")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    tables = {name: table for table in TABLES for name in table.rows}
    if unknown := set(options.rows) - set(tables):
        parser.error(f"no row {min(unknown)}; there are {', '.join(tables)}")
    for name in options.rows or tables:
        row = results.get(name, {"seeds": 0, "counts": {}})
        while (done := row["seeds"]) < options.seeds:
            upto = min(done + CHUNK, options.seeds)
            counts = measure(tables[name], name, range(FIRST_SEED + done, FIRST_SEED + upto))
            for who, before in counters(row).items():
                counts[who].update(before)
            ordered = {who: dict(sorted(seen.items())) for who, seen in sorted(counts.items())}
            results[name] = row = {"seeds": upto, "counts": ordered}
            if options.results:
                options.results.write_text(json.dumps(results))
            print(f"{name}: {upto} seeds", file=sys.stderr, flush=True)
    print("\n\n".join(render(table, results) for table in TABLES))


if __name__ == "__main__":
    main()

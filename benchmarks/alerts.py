"""How quiet, how quick and how right the decay alerts are on simulated traffic.

    python -m benchmarks.alerts [ROW ...] [--results FILE]

Every interval goes through the product's summary and `Monitor.watch`, with default settings unless a row names
others. With --results, each row is saved when it is done, and a run that was stopped goes on from there.
"""

import argparse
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
from benchmarks.alerts_scenarios import DAY, PAIRS, SPLIT_CHANGE, Pairs, Planted, Scenario
from streamwatch.monitor import Monitor
from streamwatch.results import Alert
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats.figures import figures
from streamwatch.summary import merge
from streamwatch.times import to_millis
from tests.summaries import of_pairs, of_uplift

FIRST_SEED = 1_000_000  # of the published runs; tuning used others
PATIENCE = 60  # intervals after a change; a later alert counts as never
REPEATS = 10  # changes that are tried on one history, since its 14 days take most of the time
QUIET_DAYS = 21
KEY = SeriesKey("simulated")

Outcome = Iterator[tuple[str, int]]  # (a column, a count); -1 for never


class Watcher:
    """Feeds a monitor with a scenario's traffic, and follows the alerts whose names end in `ending`."""

    def __init__(self, scenario: Scenario, seed: int, ending: str = "Decay"):
        self.settings, self.ending = Settings.model_validate({"defaults": scenario.rules or {}}), ending
        self.draw = scenario.traffic(np.random.default_rng([zlib.crc32(scenario.title.encode()), seed]))
        self.monitor, self.window = Monitor(KEY, self.settings), deque(maxlen=12)

    @property
    def open(self) -> set[str]:
        return {each.alert for each in self.monitor.firing if each.alert.endswith(self.ending)}

    def fired(self, t: int) -> list[Alert]:
        """Evaluate interval `t`, and return the alerts that it raises."""
        events = self.draw(t)
        if isinstance(events, Pairs):
            a = np.zeros(len(events.d)) if events.a is None else events.a
            self.window.append(of_pairs(a, a + events.d, events.unit))
        else:
            self.window.append(of_uplift(*events))
        _, messages = self.monitor.watch(
            (t + 1) * self.settings.evaluate_every, self.window[-1], self._figures
        )
        alerts = [each for each in messages if each.type == "alert" and each.state == "firing"]
        return [each for each in alerts if each.alert.endswith(self.ending)]

    def first(self, start: int, patience: int) -> int:
        """Count the intervals from `start` up to the first that raises an alert; -1 if none does."""
        return next((t + 1 for t in range(patience) if self.fired(start + t)), -1)

    def _figures(self):
        return figures(merge(self.window), self.settings.defaults)


def at_the_change(scenario: Scenario, seed: int) -> Iterator[Watcher]:
    """Yield a watcher that has seen the same history, several times."""
    watcher = Watcher(scenario, seed)
    for t in range(scenario.change):
        watcher.fired(t)
    state = watcher.monitor.encode()
    for _ in range(REPEATS):
        watcher.monitor = Monitor(KEY, watcher.settings, state)
        yield watcher


def alerted_days(scenario: Scenario, seed: int, days: int) -> Iterator[int]:
    """Say for each day from a cold start whether an alert was open at any time."""
    watcher = Watcher(scenario, seed)
    for day in range(days):
        was_open = bool(watcher.open)
        yield int(sum(len(watcher.fired(day * DAY + t)) for t in range(DAY)) > 0 or was_open)


def quiet(scenario: Scenario, seed: int) -> Outcome:
    yield from (("weeks", each) for each in alerted_days(scenario, seed, QUIET_DAYS))
    for other in range(1, 6):
        yield from (("days", each) for each in alerted_days(scenario, seed + other * 1000, 2))


def decay(scenario: Scenario, seed: int) -> Outcome:
    yield from (("delay", each.first(scenario.change, PATIENCE)) for each in at_the_change(scenario, seed))


def recovery(scenario: Scenario, seed: int) -> Outcome:
    """Count the intervals from the end of the fall until each alert that it raised has ended."""
    for watcher in at_the_change(scenario, seed):
        back = scenario.change + scenario.lasts
        for t in range(scenario.change, back):
            watcher.fired(t)
        waiting = watcher.open
        for t in range(DAY):
            watcher.fired(back + t)
            yield from ((name, t + 1) for name in sorted(waiting - watcher.open))
            if not (waiting := waiting & watcher.open):
                break
        yield from ((name, -1) for name in sorted(waiting))


def edge(scenario: Scenario, seed: int) -> Outcome:
    """Say whether any alert fires in the day after the change, and whether one fires a second time."""
    for watcher in at_the_change(scenario, seed):
        fired = Counter(each.alert for t in range(DAY) for each in watcher.fired(scenario.change + t))
        yield "fires", int(bool(fired))
        yield "again", int(max(fired.values(), default=0) > 1)


def covers(alert: Alert, truth: float) -> bool:
    low, high = alert.current.low, alert.current.high
    return (low is None or low <= truth) and (high is None or truth <= high)


def blamed(alert: Alert) -> set[str]:
    phrases = {"A": ("A got better",), "B": ("B got worse", "and B worse")}
    return {arm for arm, words in phrases.items() if any(each in alert.description for each in words)}


def explained(planted: Planted, seed: int) -> Outcome:
    """Hold each of the first alerts within three days against the true level since its onset, and the true cause."""
    for watcher in at_the_change(planted.scenario, seed):
        change, seen = planted.scenario.change, set()
        for t in range(change, change + 3 * DAY):
            for alert in watcher.fired(t):
                if alert.statistic in planted.levels.keys() - seen:
                    since = range(to_millis(alert.onset) // watcher.settings.evaluate_every, t + 1)
                    truth = planted.levels[alert.statistic] + np.mean([planted.shift(each) for each in since])
                    yield "covers", int(covers(alert, truth))
                    yield "right", int(blamed(alert) == {planted.cause})
                    yield "wrong", int(bool(blamed(alert) - {planted.cause}))
                    seen.add(alert.statistic)
            if seen == planted.levels.keys():
                break


def budget(scenario: Scenario, seed: int) -> Outcome:
    for other in range(REPEATS):
        yield "first", Watcher(scenario, seed + other * 1000).first(0, DAY)


def mismatch(scenario: Scenario, seed: int) -> Outcome:
    for other in range(REPEATS):
        yield "first", Watcher(scenario, seed + other * 1000, "SampleRatioMismatch").first(0, DAY)


def share(counts: Counter) -> float:
    return counts[1] / counts.total()


def percentile(counts: Counter, level: float = 0.5) -> float:
    delays = sorted(math.inf if delay < 0 else delay for delay in counts.elements())
    return delays[math.ceil(level * len(delays)) - 1]


def as_share(counts: Counter) -> str:
    return f"{share(counts):.1%} of {counts.total()}"


def as_delay(counts: Counter) -> str:
    median, late = (f"{percentile(counts, level):g}".replace("inf", "never") for level in (0.5, 0.9))
    return median if median == "never" else f"{median} ({late})"


def as_spacing(counts: Counter) -> str:
    """Evaluations per alert, of runs that end at their first."""
    looks, alerts = sum(DAY if t < 0 else t for t in counts.elements()), counts.total() - counts[-1]
    return f"{looks / alerts:,.0f} ({alerts} alerts)" if alerts else f"none in {looks:,}"


def as_mismatch(counts: Counter) -> str:
    fired = 1 - counts[-1] / counts.total()
    delay = f", after {percentile(counts) - SPLIT_CHANGE:g} intervals" if fired > 0.5 else ""
    return f"{fired:.1%}{delay}"


class Table(NamedTuple):
    heading: str
    rows: dict[str, Scenario] | dict[str, Planted]
    run: Callable[..., Outcome]
    columns: dict[str, str]
    cell: Callable[[Counter], str]


ENDINGS = {name: f"`{name}`" for name in ("MeanDecay", "UEDecay", "FloorDecay")}
FIGURES = {"covers": "The interval covers", "right": "The right arm is blamed", "wrong": "The wrong one"}
TABLES = (
    Table(
        "Quiet traffic", scenarios.QUIET, quiet, {"days": "First 2 days", "weeks": "First 3 weeks"}, as_share
    ),
    Table("Decay", scenarios.DECAY, decay, {"delay": "Intervals"}, as_delay),
    Table("Fall", scenarios.PLANTED, explained, FIGURES, as_share),
    Table("Fall", scenarios.RECOVERY, recovery, ENDINGS, as_delay),
    Table(
        "At the edge", scenarios.EDGE, edge, {"fires": "An alert fires", "again": "One fires twice"}, as_share
    ),
    Table("`false_alarm_every`", scenarios.BUDGET, budget, {"first": "Evaluations per alert"}, as_spacing),
    Table("Treated share", scenarios.SPLIT, mismatch, {"first": "Days with the alert"}, as_mismatch),
)


def scenario_of(row: Scenario | Planted) -> Scenario:
    return row.scenario if isinstance(row, Planted) else row


def measure(table: Table, name: str, seeds: int) -> dict[str, list[int]]:
    """Rows of very many events get fewer seeds."""
    row, counts = table.rows[name], defaultdict(list)
    for seed in range(min(seeds, 3) if scenario_of(row).size > 10 * PAIRS else seeds):
        for column, count in table.run(row, FIRST_SEED + seed):
            counts[column].append(count)
    return counts


def render(table: Table, results: dict) -> str:
    targets = table.run is decay
    header = [table.heading, *table.columns.values(), *["Target"] * targets]
    lines = [header, ["---"] * len(header)]
    for name, row in table.rows.items():
        if counts := results.get(name):
            cells = [table.cell(Counter(counts[each])) if each in counts else "" for each in table.columns]
            scenario = scenario_of(row)
            lines.append(
                [scenario.title, *cells, *[f"≤ {scenario.target}" if scenario.target else ""] * targets]
            )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="names in alerts_scenarios.py; all if none")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--results", type=Path, help="a JSON file; delete it when the detector changes")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    tables = {name: table for table in TABLES for name in table.rows}
    if unknown := set(options.rows) - set(tables):
        parser.error(f"no row {min(unknown)}; there are {', '.join(tables)}")
    for name in options.rows or tables:
        if name not in results:
            results[name] = measure(tables[name], name, options.seeds)
            if options.results:
                options.results.write_text(json.dumps(results))
            print(f"{name} is done", file=sys.stderr, flush=True)
    print("\n\n".join(render(table, results) for table in TABLES))


if __name__ == "__main__":
    main()

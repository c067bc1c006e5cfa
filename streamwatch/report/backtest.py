"""A replay as a page: each series with its normal range, alerts and triggers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from streamwatch.monitor.incidents import is_decay
from streamwatch.report.blocks import VERDICTS, Block, Chapter, Page, Plot, Section, Table, Text
from streamwatch.report.drawing import colour, instant
from streamwatch.report.history import history_plots
from streamwatch.report.packing import packed
from streamwatch.report.page import rejection_table
from streamwatch.report.timeline import Timeline
from streamwatch.results import Incident, Trigger
from streamwatch.settings.root import Settings
from streamwatch.times import SECOND
from streamwatch.wording import count, listing, moment, percent, sentence, span

_MOST_ROWS = 100  # Of a table of alerts or triggers


@dataclass(frozen=True)
class BacktestPage:
    timelines: Sequence[Timeline]
    triggers: Sequence[Trigger]
    rejected: Mapping[str, int]
    settings: Settings
    source: str

    def compose(self) -> Page:
        subtitle = f"{self.source}. What the daemon would have made of these events."
        chapters = [self._chapter(one) for one in self._ranked]
        return Page("streamwatch backtest", subtitle, list(self._opening()), chapters, [])

    def render(self, page: Page) -> str:
        """Render the composed page, or one with its first chapters. Plots are made a series at a time."""
        from streamwatch.report import html  # Jinja is slow to import.

        plots = (list(self._plots(one)) for one in self._ranked)
        return html.render(page, "backtest.html", ("unpack.js", "backtest.js"), plots=plots, packed=packed)

    @cached_property
    def _ranked(self) -> list[Timeline]:
        def rank(one: Timeline) -> tuple[Any, ...]:
            return -len(self._triggers_of(one)), -len(_decays(one)), -len(one.incidents), one.last.key

        return sorted(self.timelines, key=rank)

    def _triggers_of(self, timeline: Timeline) -> list[Trigger]:
        ids = {incident.firing.id for incident in timeline.incidents}
        return [trigger for trigger in self.triggers if not ids.isdisjoint(trigger.alert_ids)]

    def _opening(self) -> Iterator[Section]:
        timelines, settings = self._ranked, self.settings
        blocks: list[Block] = [Text("No interval had events to evaluate.", "warning")]
        if timelines:
            first = min(one.first.time for one in timelines)
            last = max(one.last.time for one in timelines)
            incidents = [incident for one in timelines for incident in one.incidents]
            blocks = [
                Text(
                    f"From {moment(first)} to {moment(last)}, {len(timelines):,} series had "
                    f"{_tally(incidents, self.triggers)}. "
                    f"An interval is {span(settings.evaluate_every)}, and a window {span(settings.window)}."
                )
            ]
        if len(timelines) > 1:
            columns = [
                "Series",
                "Triggers",
                "Decay alerts",
                "Other alerts",
                "Decayed",
                "Gate passed",
                "At the end",
            ]
            blocks += [
                Table(columns, [self._row(one) for one in timelines], of_chapters=True),
                Text(
                    "The shares are of the series' evaluations. Those with the most alerts come first.",
                    "note",
                ),
            ]
        yield Section("Summary", blocks)
        if rejected := {reason: n for reason, n in self.rejected.items() if n}:
            lead = Text(f"{count(sum(rejected.values()), 'record')} set aside.")
            yield Section("Rejected records", [lead, rejection_table(rejected)])

    def _row(self, one: Timeline) -> list[str]:
        decays = len(_decays(one))
        return [
            str(one.last.key),
            *(f"{n:,}" for n in (len(self._triggers_of(one)), decays, len(one.incidents) - decays)),
            *(percent(n / one.evaluations) for n in (one.decayed, one.passes)),
            VERDICTS[one.last.gate.verdict][0],
        ]

    def _chapter(self, one: Timeline) -> Chapter:
        gate, triggers, settings = one.last.gate, self._triggers_of(one), self.settings
        thinned = f" Points are {span(one.stride)} apart, with one more wherever an alert changed."
        note = f"Each point is the window of {span(settings.window)} that ends there (UTC)."
        sections = [
            Section("History", [Text(note + thinned * (one.stride > settings.evaluate_every), "note")])
        ]
        events = [*map(_alert_row, one.incidents), *map(_trigger_row, triggers)]
        if rows := sorted(events, key=lambda row: row[0]):
            more = [Text(f"{len(rows) - _MOST_ROWS:,} more are left out; `--format json` lists all.", "note")]
            table = Table(["Time", "What", "Lasted", "Why"], rows[:_MOST_ROWS], labels=4)
            blocks: list[Block] = [table, *more * (len(rows) > _MOST_ROWS)]
            sections.append(Section("Alerts and triggers", blocks, folded=len(rows) > 12))
        passed = f"The gate passed in {percent(one.passes / one.evaluations)} of evaluations."
        headline = f"{sentence(_tally(one.incidents, triggers))} {passed}"
        return Chapter(str(one.last.key), gate.verdict, headline, gate.reason, sections)

    def _plots(self, one: Timeline) -> Iterator[Plot]:
        every, marks = self.settings.evaluate_every, [_mark(trigger) for trigger in self._triggers_of(one)]
        longest_step = 2 * one.stride - every  # between two points that were kept, without a silence
        for plot in history_plots(one.points(), one.incidents, longest_step, one.last.baseline):
            plot.figure["layout"]["shapes"] += marks
            for trace in plot.figure[
                "data"
            ]:  # Further digits cannot be seen, and would double the page's size.
                trace["y"] = [value and float(f"{value:.6g}") for value in trace["y"]]
            yield plot


def _decays(timeline: Timeline) -> list[Incident]:
    return [incident for incident in timeline.incidents if is_decay(incident.firing.alert)]


def _tally(incidents: Sequence[Incident], triggers: Sequence[Trigger]) -> str:
    decays = sum(is_decay(incident.firing.alert) for incident in incidents)
    others = {"other alert": len(incidents) - decays, "retraining trigger": len(triggers)}
    first = count(decays, "decay alert") if decays else "no decay alerts"
    return listing([first, *(count(n, noun) for noun, n in others.items() if n)])


def _alert_row(incident: Incident) -> list[str]:
    alert, end = incident.firing, incident.resolved
    lasted = span((end.time - alert.time).total_seconds() * SECOND) if end else "to the end"
    if end and end.ending != "recovered":
        lasted += f", then {end.change}"
    return [moment(alert.time), alert.alert, lasted, alert.summary]


def _trigger_row(trigger: Trigger) -> list[str]:
    why = f"For {listing(dict.fromkeys(trigger.alerts))}, with the data from {moment(trigger.data_from)} on."
    return [moment(trigger.time), "Retraining trigger", "", why]


def _mark(trigger: Trigger) -> dict[str, Any]:
    at = instant(trigger.time)
    line = {"color": colour("text"), "width": 1.5}
    return {"type": "line", "yref": "paper", "x0": at, "x1": at, "y0": 0, "y1": 1, "line": line}

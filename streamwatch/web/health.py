"""The tables on the health of the data: of one series, and of the daemon."""

from collections.abc import Iterator, Mapping

from streamwatch.monitor.status import Snapshot, Status
from streamwatch.report.blocks import Block, Section, Table, Text
from streamwatch.report.page import rejection_table
from streamwatch.settings.experiment import Rules
from streamwatch.times import SECOND, Millis, to_datetime
from streamwatch.web.states import lateness
from streamwatch.wording import count, moment, number, percent, span

_MOST_PARTITIONS = 20
_BASELINES = {
    "warming_up": "warming up, from {} so far",
    "learning": "in use and still learning, from {} so far",
    "pinned": "pinned, from {}",
    "configured": "set in the configuration",
}


def of_series(status: Status, rules: Rules) -> Section:
    blocks: list[Block] = [Table(["Check", "Finding"], list(_findings(status, rules)), labels=2)]
    if status.rejected:
        blocks.append(rejection_table(status.rejected))
    return Section("Data health", blocks)


def _findings(status: Status, rules: Rules) -> Iterator[tuple[str, str]]:
    yield "Last evaluated", moment(status.time) if status.time else "not yet"
    if status.data_until:
        yield "Usable events up to", moment(status.data_until)
    if late := lateness(status):
        yield "Arrival", late
    if rejected := sum(status.rejected.values()):
        share = percent(rejected / (rejected + status.n))
        yield (
            "In the window",
            f"{count(status.n, 'event')} counted; {count(rejected, 'record')} rejected ({share})",
        )
    elif status.n:
        yield "In the window", f"{count(status.n, 'event')} counted; none rejected"
    if status.match_rate is not None:
        alone = f"{status.unmatched_a:,} had only A's score and {status.unmatched_b:,} only B's"
        yield "Paired", f"{percent(status.match_rate)} of ids; {alone}"
    if status.labelled_share is not None:
        yield "Labelled", f"{percent(status.labelled_share)} of the window's predictions"
    if status.label_delay_seconds is not None:
        yield "Labels come after", f"{span(status.label_delay_seconds * SECOND)} on average"
    if status.pending and status.key.loss:
        yield "Waiting for a label", count(status.pending, "prediction")
    elif status.pending:
        yield "Waiting for a join", count(status.pending, "row")
    if people := status.treated + status.control:
        planned = "" if rules.treated_share is None else f"; planned {percent(rules.treated_share)}"
        yield "Treated", percent(status.treated / people) + planned
    if status.observed_range:
        declared = "; declared {:g} to {:g}".format(*rules.bounds) if rules.bounds else ""
        yield "Scores seen", " to ".join(map(number, status.observed_range)) + declared
    if baseline := status.baseline:
        yield "Baseline", _BASELINES[baseline.state].format(count(baseline.intervals, "interval"))


def of_daemon(snapshot: Snapshot) -> Iterator[Section]:
    progress = snapshot.progress
    stream = [
        ["Series", f"{len(snapshot.series):,}"],
        ["Topics read completely up to (wall time)", _when(snapshot.complete_at)],
        ["Every partition has passed (event time)", _when(snapshot.watermark)],
        *([f"Messages waiting for {name}", f"{n:,}"] for name, n in snapshot.undelivered.items()),
    ]
    yield Section("The stream", [Table(["Measure", "Value"], stream), *_partitions(progress.lag)])
    totals = [
        ["Events accepted", f"{progress.accepted:,}"],
        ["Records rejected", f"{sum(progress.rejected.values()):,}"],
        ["Records skipped by a filter", f"{progress.skipped:,}"],
        ["Late events", f"{progress.late:,}"],
        ["Evaluations", f"{progress.evaluations:,}"],
        ["Last saved", _when(progress.saved_at)],
    ]
    blocks: list[Block] = [Table(["Measure", "Value"], totals)]
    if progress.rejected:
        blocks.append(rejection_table(progress.rejected))
    yield Section("This process, since it started", blocks)


def _partitions(lag: Mapping[tuple[str, int], int]) -> Iterator[Block]:
    ranked = sorted(lag.items(), key=lambda item: (-item[1], item[0]))
    if rows := [[topic, str(partition), f"{n:,}"] for (topic, partition), n in ranked[:_MOST_PARTITIONS]]:
        yield Table(["Topic read by this process", "Partition", "Records behind"], rows)
    if len(ranked) > len(rows):
        yield Text(f"The {len(rows)} furthest behind, of {len(ranked):,}.", "note")


def _when(time: Millis | None) -> str:
    return "not yet" if time is None else moment(to_datetime(time))

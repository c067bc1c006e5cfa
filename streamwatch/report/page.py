"""A report as a page."""

from collections.abc import Iterator, Mapping

import yaml

from streamwatch.analysis.model import Analysis, Report
from streamwatch.events.reasons import HARMLESS, HINTS
from streamwatch.report import pair_sections, uplift_sections, verdict
from streamwatch.report.advice import next_step
from streamwatch.report.blocks import VERDICTS, Block, Chapter, Page, Section, Source, Table, Text
from streamwatch.report.causes import words_for
from streamwatch.report.sections import details, statistics_of
from streamwatch.report.stored import as_judged
from streamwatch.series import SeriesKey
from streamwatch.watched import STATISTICS
from streamwatch.wording import count, point, sentence

_SAMPLED_GAPS = Text("The gaps are from a uniform sample of the ids.", "note")
_SAMPLED = Text("Drawn from a uniform sample of the events.", "note")


def compose(report: Report, source: Source) -> Page:
    opening = [*cautions(source), *overview(report), *rankings(report)]
    chapters = [chapter(analysis, report) for analysis in report.results]
    if len(chapters) != 1:
        opening += rejections(report)
    arms = ". A is the incumbent, B the candidate." * any(
        verdict.has_pairs(one.result) for one in report.results
    )
    return Page(
        "streamwatch report", source.text + arms, opening, chapters, [*spanning(report), *_audit(report)]
    )


def chapter(analysis: Analysis, report: Report) -> Chapter:
    """A report of one series opens with its verdict, and has the rejections beside the evidence."""
    result = analysis.result
    rejected = list(rejections(report)) if len(report.results) == 1 else []
    evidence = verdict.evidence(analysis, with_rejections=not rejected)
    lead = [as_judged(analysis), evidence, *rejected, verdict.value(analysis), next_step(analysis)]
    sections = [*filter(None, lead), *details(analysis)]
    reason = f"Gate: {sentence(result.gate.reason)}"
    return Chapter(str(result.key), result.gate.verdict, verdict.headline(analysis), reason, sections)


def cautions(source: Source) -> Iterator[Section]:
    if source.warnings:
        yield Section("Read this first", [Text(warning, "warning") for warning in source.warnings])


def overview(report: Report) -> Iterator[Section]:
    """Yield a table with a line per series, where there is more than one."""
    results = [analysis.result for analysis in report.results]
    if len(results) < 2:
        return
    names = statistics_of(results)
    rejected = any(result.rejected for result in results)
    rows = [
        [
            str(result.key),
            VERDICTS[result.gate.verdict][0],
            words_for(result.gate).label,
            f"{result.n:,}",
            *[f"{sum(result.rejected.values()):,}"] * rejected,
            *(point(getattr(result, name)) for name in names),
        ]
        for result in results
    ]
    columns = [
        "Series",
        "Verdict",
        "Cause",
        "Events",
        *["Rejected"] * rejected,
        *(STATISTICS[name].label for name in names),
    ]
    yield Section(f"All {len(results):,} series", [Table(columns, rows, labels=3, of_chapters=True)])


def rejections(report: Report) -> Iterator[Section]:
    if not report.rejected:
        return
    accepted = sum(analysis.result.n for analysis in report.results)
    text = f"{count(sum(report.rejected.values()), 'record')} set aside, {count(accepted, 'event')} counted."
    harmless = report.rejected.keys() <= HARMLESS
    lead = Text(text) if harmless else Text(f"{text} Dropping records can bias a result.", "warning")
    yield Section("Rejected records", [lead, rejection_table(report.rejected)])


def rejection_table(rejected: Mapping[str, int]) -> Table:
    ranked = sorted(rejected.items(), key=lambda item: -item[1])
    rows = [[reason, HINTS.get(reason, "").replace("`", ""), f"{n:,}"] for reason, n in ranked]
    return Table(["Reason", "Meaning", "Records"], rows, labels=2)


def rankings(report: Report) -> Iterator[Section]:
    results = {analysis.result.key: analysis.result for analysis in report.results}
    for found in report.rankings:
        blocks = [*pair_sections.ranking(found, results), *[_SAMPLED_GAPS] * found.sampled]
        yield Section(f"Challengers of {found.series[0]._replace(challenger='')}, ranked", blocks)


def spanning(report: Report) -> Iterator[Section]:
    for joint in report.joint:
        blocks = [*pair_sections.joint(joint), *[_SAMPLED] * joint.sampled]
        yield Section(
            f"All metrics of {SeriesKey(joint.experiment, version=joint.version, challenger=joint.challenger)} at once",
            blocks,
        )
    for compared in report.comparisons:
        blocks = [*uplift_sections.comparison(compared), *[_SAMPLED] * compared.sampled]
        yield Section(f"Uplift models of {compared.experiment} compared", blocks)


def _audit(report: Report) -> Iterator[Section]:
    blocks: list[Block] = [
        Text(
            "Intervals take events as independent, or units where events name one. Where neighbouring events "
            "resemble each other, as in a time series, the true uncertainty is larger."
        )
    ]
    for mapped in report.score_mappings:
        ends = (
            f" from {mapped.min:g} to {mapped.max:g}"
            if mapped.min is not None and mapped.max is not None
            else ""
        )
        blocks.append(Text(f"{mapped.field} was first mapped to [0, 1] by {mapped.scale}{ends}."))
    identity = report.model_dump(mode="json", include={"run_id", "input_sha256", "code_version", "seed"})
    blocks += [Text("The same input, settings and code give the same numbers."), _yaml(identity, flow=False)]
    yield Section("How this was computed", blocks)
    given = report.model_dump(mode="json", include={"settings", "options"})
    yield Section("Settings", [_yaml(given, flow=None)], folded=True)


def _yaml(values: object, flow: bool | None) -> Text:
    return Text(yaml.safe_dump(values, sort_keys=False, default_flow_style=flow, width=100).strip(), "code")

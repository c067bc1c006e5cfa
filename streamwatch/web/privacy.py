"""A report without anything that is, or would give away, a single event."""

from streamwatch.analysis import Analysis, Report
from streamwatch.analysis.model import LeftOut
from streamwatch.stats.records.pairs import Envelope, Scatter, SegmentShare

FEWEST_ROWS = 10  # The figures of a smaller segment come close to its rows, and its name may be a person's.


def without_rows(report: Report, why: str) -> Report:
    return report.model_copy(update={"results": [_analysis(one, why) for one in report.results]})


def _analysis(analysis: Analysis, why: str) -> Analysis:
    changes: dict[str, object] = {}
    if analysis.worst_pairs is not None:
        sampled = {part: rows for part, rows in analysis.sampled.items() if part != "worst_pairs"}
        changes = {"worst_pairs": None, "absent": analysis.absent | {"worst_pairs": why}, "sampled": sampled}
    if analysis.envelope:
        changes["envelope"] = _envelope(analysis.envelope)
    if analysis.segments:
        changes["segments"] = [one for one in analysis.segments if one.figures.n >= FEWEST_ROWS]
        changes["segments_left_out"] = _left_out(analysis)
    return analysis.model_copy(update=changes)


def _left_out(analysis: Analysis) -> list[LeftOut]:
    """Count the segments that are too small to show among those left out."""
    fields = {rest.field: rest for rest in analysis.segments_left_out}
    for one in analysis.segments or ():
        if one.figures.n < FEWEST_ROWS:
            rest = fields.get(one.field) or LeftOut(field=one.field, values=0, events=0)
            fields[one.field] = LeftOut(
                field=one.field,
                values=rest.values + 1,
                events=rest.events + one.figures.n,
                untested=rest.untested,
                suspects=rest.suspects + one.loses,
            )
    return list(fields.values())


def _envelope(curve: Envelope) -> Envelope:
    def is_common(part: SegmentShare) -> bool:
        return round(part.overall * curve.n) >= FEWEST_ROWS

    points = [
        point.model_copy(update={"makeup": list(filter(is_common, point.makeup))}) for point in curve.points
    ]
    by_segment = [
        field.model_copy(update={"curves": [one for one in field.curves if one.n >= FEWEST_ROWS]})
        for field in curve.by_segment
    ]
    return curve.model_copy(
        update={
            "scatter": Scatter(score_a=[], score_b=[]),
            "points": points,
            "readings": [
                one if all(map(is_common, one.segments)) else one.model_copy(update={"segments": []})
                for one in curve.readings
            ],
            "by_segment": by_segment,
        }
    )

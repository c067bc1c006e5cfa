"""A report without anything that is, or would give away, a single event."""

from streamwatch.analysis import Analysis, Report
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
    return analysis.model_copy(update=changes)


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

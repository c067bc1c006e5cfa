"""The next step: what to do about a result, and what to check before."""

from collections.abc import Iterator

from streamwatch.analysis.model import Analysis
from streamwatch.events.reasons import HARMLESS
from streamwatch.report.blocks import Section, Text
from streamwatch.report.verdict import side_of
from streamwatch.report.wording import level, listing, point, segment_name

_NAMED_SEGMENTS = 5


def next_step(analysis: Analysis) -> Section:
    return Section("Next step", [Text(" ".join(_advice(analysis)))])


def _advice(analysis: Analysis) -> Iterator[str]:
    result = analysis.result
    judged, verdict = result.mean or result.qini, result.gate.verdict
    if judged is None:
        yield "Make no decision from this. Supply the missing data and run the report again."
    elif verdict == "pass":
        cautions = list(_cautions(analysis))
        yield from cautions
        action = "roll B out, and keep watching it." if result.mean else "treat the highest scores first."
        yield f"If that is settled, {action}" if cautions else action[0].upper() + action[1:]
        yield from _after_passing(analysis)
    elif verdict == "fail" and side_of(judged) >= 0:
        yield "Hold the rollout, and find the cause of what fails the gate."
    elif verdict == "fail":
        yield "Keep A." if result.mean else "Do not target by this score."
        yield "Retrain or repair the candidate, then test it again on new data."
    elif result.ties and not (result.wins or result.losses):
        yield "Check that B is really deployed, and that its score is not a copy of A's."
    elif not result.mean and judged.low is None and result.ate and not result.ate.value:
        yield "Do not roll out yet. If outcomes were expected, check that they come, with the ids of their exposures."
    elif side_of(judged):
        yield "Do not roll out yet. Settle what holds the gate back, which is named above."
    else:
        yield "Do not roll out yet: collect more data. Four times the events make the interval about half as wide."


def _after_passing(analysis: Analysis) -> Iterator[str]:
    result = analysis.result
    if result.floor and result.floor.value < 0 and result.method == "empirical":
        loss = point(result.floor).lstrip("-")
        yield (
            "If single bad cases matter, review the worst pairs first: "
            f"at least {level(result.alpha)} of pairs lose about {loss} or more."
        )
    if not result.mean and result.ate and side_of(result.ate) < 0:
        yield "On average the treatment does harm, so do not treat everyone."
    if not result.mean:
        where = "is under Value" if analysis.cutoff else "depends on money: give --per-point and --cost"
        yield f"Where to stop {where}."


def _cautions(analysis: Analysis) -> Iterator[str]:
    """What the average over all events hides."""
    result = analysis.result
    losing = [
        segment_name(segment.field, segment.value)
        for segment in analysis.segments or ()
        if (judged := segment.figures.mean or segment.figures.qini) and side_of(judged) < 0
    ]
    if more := len(losing[_NAMED_SEGMENTS:]):
        losing[_NAMED_SEGMENTS:] = [f"{more} more"]
    if losing:
        yield f"Check {listing(losing)}, where the result looks negative."
    if analysis.temporal and side_of(analysis.temporal.points[-1].mean) < 0:
        yield "Find out why B is worse than A in the latest time slice."
    if analysis.balance and analysis.balance.imbalanced:
        yield "Check the randomisation, as the treated share differs between deciles."
    if result.rejected.keys() - HARMLESS or result.unmatched_a or result.unmatched_b:
        yield "Check that the records which were left out are no different from the rest."

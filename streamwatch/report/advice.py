"""The next step: what to do about a verdict, by its cause, and what to check before."""

from collections.abc import Iterator

from streamwatch.analysis.model import Analysis
from streamwatch.events.reasons import HARMLESS
from streamwatch.report.blocks import Section, Text
from streamwatch.report.causes import words_for
from streamwatch.results import Result
from streamwatch.wording import level, listing, moment, point, segment_name, sentence

_NAMED_SEGMENTS = 5


def next_step(analysis: Analysis) -> Section:
    return Section("Next step", [Text(" ".join(_advice(analysis)))])


def _advice(analysis: Analysis) -> Iterator[str]:
    result, daemon = analysis.result, analysis.daemon
    if result.gate.verdict == "pass":
        cautions, action = [*losing_segments(analysis), *_cautions(analysis)], _action(analysis)
        yield from cautions
        yield f"If that is settled, {action}" if cautions else sentence(action)
        yield from _after_passing(analysis)
        return
    if daemon and daemon.as_of and daemon.blocked_then not in (None, daemon.blocked_now):
        yield f"This is how things stood at {moment(daemon.as_of)}; before acting, see the series' page."
    yield _remedy(result)
    yield from losing_segments(analysis)


def _remedy(result: Result) -> str:
    cause, judged = result.gate.cause, getattr(result, result.main)
    if cause == "worse":
        action = "Do not target by this score." if result.qini and not result.mean else "Keep A."
        if result.main == "ate":
            return "Keep the control. Do not roll the treatment out."
        return f"{action} Retrain or repair the candidate, then test it again on new data."
    if cause in ("undecided", "too_few"):
        if result.ties and not (result.wins or result.losses):
            return "Check that B is really deployed, and that its score is not a copy of A's."
        if judged and not result.mean and judged.low is None and result.ate and not result.ate.value:
            return (
                "Do not roll out yet. "
                "If outcomes were expected, check that they come, with the ids of their exposures."
            )
    advice = words_for(result.gate).advice
    if cause == "data_fault" and (faults := sorted(result.rejected.keys() - HARMLESS)):
        advice += f" Records were rejected for {listing(faults)}."
    return advice


def _action(analysis: Analysis) -> str:
    result, cutoff = analysis.result, analysis.cutoff
    if result.mean:
        return "roll B out, and keep watching it."
    if result.main == "ate":
        return "roll the treatment out, and keep watching it."
    if cutoff and not any(choice.rows for choice in cutoff.choices):
        limits = "these costs" if cutoff.budget is None else "these costs and this budget"
        return f"treat nobody: the score ranks people well, but at {limits} no cut-off makes a profit."
    if not cutoff and result.auuc and result.auuc.side() < 0:
        return "treat nobody until a cut-off shows a profit: the score ranks people well, but the AUUC is negative."
    return "treat the highest scores first."


def _after_passing(analysis: Analysis) -> Iterator[str]:
    result = analysis.result
    if result.floor and result.floor.value < 0 and result.method == "empirical":
        loss = point(result.floor).lstrip("-")
        yield (
            "If single bad cases matter, review the worst pairs first: "
            f"at least {level(result.alpha)} of pairs lose about {loss} or more."
        )
    if result.main != "qini":
        return
    if result.ate and result.ate.side() < 0:
        yield "On average the treatment does harm, so do not treat everyone."
    if analysis.cutoff is None:
        yield "Where to stop depends on money: give --per-point and --cost."
    elif any(choice.rows for choice in analysis.cutoff.choices):
        yield "Where to stop is under Value."
        if costs := [choice.cost for choice in analysis.cutoff.choices if not choice.rows]:
            yield f"At a cost of {min(costs):,.15g} or more, treat nobody."


def losing_segments(analysis: Analysis) -> Iterator[str]:
    losing = [segment_name(one.field, one.value) for one in analysis.segments or () if one.loses]
    if more := len(losing[_NAMED_SEGMENTS:]):
        losing[_NAMED_SEGMENTS:] = [f"{more} more"]
    if losing:
        yield f"Check {listing(losing)}, where the result is clearly negative."


def _cautions(analysis: Analysis) -> Iterator[str]:
    """Yield what the average over all events hides."""
    result = analysis.result
    if result.wild_value is not None:
        yield f"Find out where the wild value {result.wild_value:g} comes from."
    if analysis.temporal and analysis.temporal.points[-1].mean.side() < 0:
        yield "Find out why B is worse than A in the latest time slice."
    if analysis.balance and analysis.balance.imbalanced:
        yield "Check the randomisation, as the treated share differs between deciles."
    if result.rejected.keys() - HARMLESS or result.unmatched_a or result.unmatched_b:
        yield "Check that the records which were left out are no different from the rest."

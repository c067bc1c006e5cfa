"""What an alert says about segments."""

from streamwatch.monitor.incidents import Notice
from streamwatch.results import SegmentMove, Where
from streamwatch.times import Millis, format_duration, rfc3339
from streamwatch.wording import brief, listing, segment_name

_IN_SUMMARY = 2  # segments


def with_where(notice: Notice, where: Where | None) -> Notice:
    """Add to the notice of a series' fall where that lies."""
    if where is None:
        return notice
    names, moves = _names(where.segments), _moves(where.segments, _lift(notice))
    if where.scope == "concentrated":
        short, long = f"It is concentrated in {names}.", f"The fall is concentrated in {moves}."
    elif where.scope == "everywhere":
        short, long = (
            "The fall is spread over the segments.",
            f"The fall is everywhere: it is spread over the values of {where.field}.",
        )
        if moves:
            short, long = f"{short} It is deepest in {names}.", f"{long} It is deepest in {moves}."
    elif where.scope == "mix":
        short = f"The mix of {where.field} changed, and no segment got worse."
        long = f"{short} That is no reason to retrain. These pull the whole down: {moves}."
    else:
        short, long = "", "The events so far do not show where the fall lies."
        long += f" The largest part is in {moves}." if moves else ""
    summary = f"{notice.summary} {short}".strip()
    return notice._replace(summary=summary, description=f"{notice.description} {long}", where=where)


def segment_notice(
    figures: Notice, where: Where, fallen: int, onset: Millis, end: Millis, confidence: float
) -> Notice:
    """Put the figures of the first of the `fallen` segments into words, and name the others."""
    first, *others = where.segments
    current, reference = figures.current, figures.baseline
    assert reference
    lift, against = _lift(figures), f"against its baseline of {brief(reference.value)}"
    summary = f"The {lift} in {_name(first)} fell to {brief(first.after)}, {against}."
    value = brief(first.after)
    if current and current.low is not None and current.high is not None:
        value += f" ({confidence * 100:g}% interval: {brief(current.low)} to {brief(current.high)})"
    description = (
        f"Over the last {format_duration(end - onset)} ({figures.n:,} events, {first.share:.1%} of all) the {lift} "
        f"in {_name(first)} is {value}, {against} with a margin of {brief(reference.margin)}. "
        f"The fall probably began at {rfc3339(onset)}, and the rest of the traffic does not share it."
    )
    if others:
        summary += f" It also fell in {_names(others, fallen - 1)}."
        description += f" It also fell in {_moves(others, lift)}."
    return figures._replace(summary=summary, description=description)


def _name(move: SegmentMove) -> str:
    return f"rare or new values of {move.field}" if move.is_rest else segment_name(move.field, move.value)


def _names(moves: list[SegmentMove], count: int = 0) -> str:
    names = [_name(move) for move in moves[:_IN_SUMMARY]]
    more = max(count, len(moves)) - len(names)
    return listing([*names, *[f"{more} more"] * bool(more)]) if names else ""


def _lift(notice: Notice) -> str:
    return "average effect" if notice.statistic == "ate" else "mean lift"


def _moves(moves: list[SegmentMove], lift: str) -> str:
    return "; ".join(_moved(move, lift) for move in moves)


def _moved(move: SegmentMove, lift: str) -> str:
    before = "no earlier baseline" if move.before is None else f"baseline {brief(move.before)}"
    return f"{_name(move)} ({move.share:.1%} of events, {lift} {brief(move.after)}, {before})"

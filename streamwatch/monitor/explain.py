"""What an alert about a fall tells someone who is woken by it."""

from collections.abc import Mapping
from typing import NamedTuple

from streamwatch.monitor.estimates import Move, View
from streamwatch.monitor.incidents import Notice
from streamwatch.results import Reference
from streamwatch.series import DISAGREEMENT
from streamwatch.times import Millis, format_duration, rfc3339
from streamwatch.watched import QUANTILES, STATISTICS, Statistic, of_kind
from streamwatch.wording import brief, capital

# How a share of pairs is introduced when it, and not the statistic itself, has raised the alert.
_RARE = {
    "large losses": "B loses heavily on",
    "severe losses": "B loses very heavily on",
    "ties": "B's score is the same as A's on",
}
_APART = {"far": "far from A", "very far": "very far from A", "same": "exactly as A does"}


class Fall(NamedTuple):
    statistic: Statistic
    signal: str  # the one that showed it
    onset: Millis
    references: Mapping[Statistic, Reference]
    view: View
    against: str = "a baseline of"  # what stands before the reference's value


def fall_notice(fall: Fall, higher_is_better: bool) -> Notice:
    name, view = fall.statistic, fall.view
    reference, current = fall.references[name], view.estimates.get(name)
    if name == DISAGREEMENT:
        return Notice(*_shift(fall), name, reference, current, view.n)
    against = f"against {fall.against} {brief(reference.value)}"
    margin = f" with a margin of {brief(reference.margin)}" if reference.margin else ""
    summary = f"{capital(STATISTICS[name].phrase)} fell{f' to {brief(current.value)}' if current else ''}, {against}."
    share = ""
    if fall.signal in _RARE:
        before, after, _ = view.moves[fall.signal]
        share = f"{_RARE[fall.signal]} {1 - after:.1%} of pairs, against {1 - before:.1%} before."
        if not (current and current.value < reference.value - reference.margin):
            summary, share = share, ""
    facts = [
        f"{_lately(name, view)}, {against}{margin}.",
        share,
        f"The fall probably began at {rfc3339(fall.onset)}.",
        _cause(fall) if name in of_kind("uplift") else _arms(fall, higher_is_better),
        "B has become steadier, not worse: its floor rose and its mean lift held."
        if name == "ue" and floor_rose(fall) and mean_held(fall)
        else "",
    ]
    return Notice(summary, " ".join(filter(None, facts)), name, reference, current, view.n)


def _shift(fall: Fall) -> tuple[str, str]:
    """Give the summary and the description of a disagreement that has left its normal range."""
    usual, current = fall.references[DISAGREEMENT].value, fall.view.estimates.get(DISAGREEMENT)
    has_risen = fall.signal not in (DISAGREEMENT, "same")
    moved = ("rose" if has_risen else "fell") + (f" to {brief(current.value)}" if current else "")
    summary = f"B's disagreement with A {moved}, against a baseline of {brief(usual)}."
    if (how := _APART.get(fall.signal)) and (move := fall.view.moves.get(fall.signal)):
        summary = (
            f"B predicts {how} on {1 - move.after:.1%} of requests, against {1 - move.before:.1%} before."
        )
    suspect = (
        "the inputs of either model may be broken" if has_risen else "B may be falling back on A's answers"
    )
    return summary, (
        f"{_lately(DISAGREEMENT, fall.view)}. The change probably began at {rfc3339(fall.onset)}: {suspect}. "
        "Only labels can show whether B is worse, so this holds back a pass, and neither fails the gate nor retrains."
    )


def recovery_notice(name: Statistic, reference: Reference | None, view: View) -> Notice:
    current, description = view.estimates.get(name), ""
    if current and reference:
        description = f"{_lately(name, view)}; it was held against {brief(reference.value)}."
    how = "is back in its normal range" if name == DISAGREEMENT else "has recovered"
    return Notice(f"{capital(STATISTICS[name].phrase)} {how}.", description, name, reference, current, view.n)


def floor_rose(fall: Fall) -> bool:
    reference, floor = fall.references.get("floor"), fall.view.estimates.get("floor")
    return bool(reference and floor and floor.value > reference.value + reference.margin)


def mean_held(fall: Fall) -> bool:
    reference, mean = fall.references.get("mean"), fall.view.estimates.get("mean")
    return bool(reference and mean and mean.value >= reference.value - reference.margin)


def _lately(name: Statistic, view: View) -> str:
    current = view.estimates.get(name)
    value = brief(current.value) if current else "unknown"
    if current and current.low is not None and current.high is not None:
        value += f" ({view.confidence * 100:g}% interval: {brief(current.low)} to {brief(current.high)})"
    return f"Over the last {format_duration(view.length)} ({view.n:,} events) {STATISTICS[name].phrase} is {value}"


def _arms(fall: Fall, higher_is_better: bool) -> str:
    """Say whether A rose or B fell, as far as either has moved by more than it does by itself."""
    moves = fall.view.moves
    if not moves:
        return ""
    a, b, sign = moves["a"], moves["b"], 1 if higher_is_better else -1
    went = f"A's mean score went {_went(a, sign)}, and B's {_went(b, sign)}"
    if fall.statistic == "ate":
        went = f"The mean outcome of the control (A) went {_went(a, sign)}, and of the treated (B) {_went(b, sign)}"
    a_gained, b_lost = a.after - a.before, b.before - b.after
    if b.fell and b_lost > 2 * abs(a_gained):
        return f"{went}: mostly, B got worse."
    if a.rose and a_gained > 2 * abs(b_lost):
        return f"{went}: mostly, A got better."
    if a.rose and b.fell:
        return f"{went}: A got better and B worse."
    if fall.statistic in QUANTILES and not moves["mean"].fell:
        return f"{went}: no clear change in the mean lift, so look at the spread of the differences."
    return f"{went}: that does not show which arm is the cause."


def _went(move: Move, sign: int) -> str:
    """Give the difference too, which the rounding of scores can hide."""
    before, after = sign * move.before, sign * move.after
    return f"from {brief(before)} to {brief(after)} ({'+' * (after > before)}{brief(after - before)})"


def _cause(fall: Fall) -> str:
    """AUUC is Qini, which measures the ranking, plus half of the average effect."""
    if not fall.view.moves:
        return ""
    qini, effect = fall.view.moves["qini"], fall.view.moves["effect"]
    went = (
        f"Qini went from {brief(qini.before)} to {brief(qini.after)}, "
        f"and the average effect from {brief(effect.before)} to {brief(effect.after)}"
    )
    ranking_fell = fall.statistic == "qini" or qini.fell
    if effect.fell and ranking_fell:
        return f"{went}: the effect fell, and so did the gain from the ranking."
    if effect.fell:
        return f"{went}: the effect of the treatment fell, not the ranking."
    return f"{went}: the ranking got worse." if ranking_fell else f"{went}."

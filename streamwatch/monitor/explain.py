"""What an alert about a fall tells someone who is woken by it."""

from collections.abc import Mapping
from typing import NamedTuple

from streamwatch.monitor.baseline import Norm
from streamwatch.monitor.wording import NAMES, Notice, capital, number, with_interval
from streamwatch.results import Estimate, Figures, Reference, Statistic
from streamwatch.times import Millis, format_duration, rfc3339


class Fall(NamedTuple):
    statistic: Statistic
    onset: Millis
    references: Mapping[Statistic, Reference]
    norm: Norm
    against: str = "a baseline of"  # what stands before the reference's value


class View(NamedTuple):
    """The figures of the last `length` of event time."""

    figures: Figures
    length: Millis


def fall_notice(fall: Fall, view: View, higher_is_better: bool) -> Notice:
    name, figures = fall.statistic, view.figures
    reference, current = fall.references[name], _of(figures, name)
    now = f" to {number(current.value)}" if current else ""
    against = f"against {fall.against} {number(reference.value)}"
    margin = f" with a margin of {number(reference.margin)}" if reference.margin else ""
    facts = [
        f"{_lately(name, view)}, {against}{margin}.",
        f"The fall probably began at {rfc3339(fall.onset)}.",
        _cause(fall, figures) if name in ("auuc", "qini") else _arms(fall, figures, higher_is_better),
        "B has become steadier, not worse: its floor rose and its mean lift held."
        if name == "ue" and steadier(fall.references, figures)
        else "",
    ]
    summary = f"{capital(NAMES[name])} fell{now}, {against}."
    return Notice(summary, " ".join(filter(None, facts)), name, reference, current, figures.n)


def recovery_notice(name: Statistic, reference: Reference | None, view: View) -> Notice:
    current = _of(view.figures, name)
    description = ""
    if current and reference:
        description = f"{_lately(name, view)}; it was held against {number(reference.value)}."
    return Notice(
        f"{capital(NAMES[name])} has recovered.", description, name, reference, current, view.figures.n
    )


def steadier(references: Mapping[Statistic, Reference], figures: Figures) -> bool:
    """Whether a lower UE comes of less spread alone."""
    floor, mean = references.get("floor"), references.get("mean")
    if not (floor and mean and figures.floor and figures.mean):
        return False
    return figures.floor.value > floor.value + floor.margin and figures.mean.value >= mean.value - mean.margin


def _of(figures: Figures, name: Statistic) -> Estimate | None:
    estimate: Estimate | None = getattr(figures, name)
    return estimate


def _lately(name: Statistic, view: View) -> str:
    figures, current = view.figures, _of(view.figures, name)
    value = with_interval(current, figures.confidence) if current else "unknown"
    return f"Over the last {format_duration(view.length)} ({figures.n:,} events) {NAMES[name]} is {value}"


def _arms(fall: Fall, figures: Figures, higher_is_better: bool) -> str:
    """Whether A rose or B fell."""
    norm, mean = fall.norm, figures.mean
    if not norm.scores or figures.mean_a is None or figures.mean_b is None or mean is None:
        return ""
    a, b, d = norm.scores
    went = f"A's mean score went {_move(a.mean, figures.mean_a)}, and B's {_move(b.mean, figures.mean_b)}"
    sign = 1 if higher_is_better else -1
    a_gained, b_lost = sign * (figures.mean_a - a.mean), sign * (b.mean - figures.mean_b)
    if fall.statistic != "mean" and (mean.high is None or mean.high >= d.mean):
        return f"{went}: no clear change in the mean lift, so look at the spread of the differences."
    if a_gained + b_lost <= 0:
        return f"{went}."
    if a_gained > 2 * b_lost:
        return f"{went}: mostly, A got better."
    return f"{went}: mostly, B got worse." if b_lost > 2 * a_gained else f"{went}: A got better and B worse."


def _move(before: float, after: float) -> str:
    """With the difference, which the rounding of scores can hide."""
    return f"from {number(before)} to {number(after)} ({'+' * (after > before)}{number(after - before)})"


def _cause(fall: Fall, figures: Figures) -> str:
    """AUUC is Qini, which measures the ranking, plus half of the average effect."""
    before = {name: spread.mean for name, spread in fall.norm.spreads.items()}
    before |= {name: reference.value for name, reference in fall.references.items()}
    if not ("auuc" in before and "qini" in before and figures.qini and figures.ate):
        return ""
    auuc, qini = before["auuc"], before["qini"]
    effect = 2 * (auuc - qini)
    went = (
        f"Qini went from {number(qini)} to {number(figures.qini.value)}, "
        f"and the average effect from {number(effect)} to {number(figures.ate.value)}"
    )
    effect_fell = figures.ate.high is not None and figures.ate.high < effect
    ranking_fell = fall.statistic == "qini" or (figures.qini.high is not None and figures.qini.high < qini)
    if effect_fell and ranking_fell:
        return f"{went}: the effect fell, and so did the gain from the ranking."
    if effect_fell:
        return f"{went}: the effect of the treatment fell, not the ranking."
    return f"{went}: the ranking got worse." if ranking_fell else f"{went}."

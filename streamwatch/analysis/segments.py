"""The segments that an analysis shows: the commonest of each field, and any in which B clearly loses."""

import math
from collections.abc import Callable, Mapping

import polars as pl

from streamwatch.analysis.model import LeftOut, Segment
from streamwatch.events.batch import SEGMENT, Events, event_count
from streamwatch.results import Estimate, Figures
from streamwatch.settings.experiment import Rules
from streamwatch.stats import figures
from streamwatch.stats.effect import advantage
from streamwatch.stats.makeup import SEGMENT_VALUES, commonest
from streamwatch.stats.mean import mean_design
from streamwatch.stats.segments import (
    Screen,
    is_loss,
    loses,
    screen,
    screen_breakdown,
    screen_effects,
    segment_lift,
)
from streamwatch.stats.variance import Measured
from streamwatch.summary import Differences, Summary, Uplift, summarize
from streamwatch.summary.breakdown import Breakdown

_FROM_SAMPLE = {"ue", "floor", "method", "alpha", "confidence"}


def break_down(
    frames: Mapping[str, pl.DataFrame], fields: list[str], whole: Summary, rules: Rules
) -> tuple[list[Segment], list[LeftOut]]:
    """Summarise at most twice `SEGMENT_VALUES` values of each field, and count the others."""
    having = {field: {kind: rows for kind, rows in frames.items() if field in rows} for field in fields}
    screens = {field: screen(having[field], field, whole, rules) for field in fields}
    tested, total = sum(one.tested for one in screens.values()), max(event_count(Events({}, **frames)), 1)
    segments, left_out = [], []
    for field in fields:
        name, suspects = field.removeprefix(SEGMENT), screens[field].suspects
        column = pl.concat([rows[field] for rows in having[field].values()])
        common = commonest(column)
        rare = [value for value in suspects if value not in common]
        shown = []
        for value in (*common, *rare[:SEGMENT_VALUES]):
            is_member = pl.col(field).eq_missing(value)
            members = {kind: rows.filter(is_member) for kind, rows in having[field].items()}
            summary = summarize(Events({}, **members), exact=True, reservoir=0)
            is_losing = value in suspects and loses(summary, rules, tested)
            if is_losing or value in common:
                found = figures(summary, rules)
                shown.append(
                    Segment(field=name, value=value, share=summary.n / total, figures=found, loses=is_losing)
                )
        segments += shown
        if values := column.n_unique() - len(shown):
            events = event_count(Events({}, **having[field])) - sum(one.figures.n for one in shown)
            left_out.append(
                LeftOut(field=name, values=values, events=events, suspects=len(rare[SEGMENT_VALUES:]))
            )
    return segments, left_out


def break_down_summary(
    whole: Differences, sample: pl.DataFrame, kind: str, rules: Rules
) -> tuple[list[Segment], list[LeftOut]]:
    """Do as `break_down` does, from the moments of all events. Only the UE and the floor come from the sample."""
    effect = mean_design(whole).effect

    def lift(name: str, at: int) -> Measured:
        return segment_lift(whole.segments[name], at, effect)

    def describe(name: str, at: int) -> Figures:
        column = pl.col(SEGMENT + name) if SEGMENT + name in sample else pl.lit(None)
        members = sample.filter(column.eq_missing(whole.segments[name].values[at]))
        sampled = figures(summarize(Events({}, **{kind: members}), exact=True, reservoir=0), rules)
        return _of_moments(
            whole.segments[name], at, lift(name, at).interval(rules.confidence), sampled, rules
        )

    screens = {name: screen_breakdown(one, whole, rules) for name, one in whole.segments.items()}
    return _listed(whole, screens, lift, describe, rules)


def break_down_plain_test(whole: Uplift, rules: Rules) -> tuple[list[Segment], list[LeftOut]]:
    """Do as `break_down` does, from the sums of all the events of a plain test."""

    def lift(name: str, at: int) -> Measured | None:
        return advantage(whole.segment(whole.segments[name], at), rules.higher_is_better)

    def describe(name: str, at: int) -> Figures:
        own = whole.segment(whole.segments[name], at)
        return figures(Summary(own.n, uplift=own), rules).model_copy(update={"notes": []})

    screens = {name: screen_effects(whole, name, rules) for name in whole.segments}
    return _listed(whole, screens, lift, describe, rules)


def _listed(
    whole: Differences | Uplift,
    screens: Mapping[str, Screen],
    lift: Callable[[str, int], Measured | None],
    describe: Callable[[str, int], Figures],
    rules: Rules,
) -> tuple[list[Segment], list[LeftOut]]:
    """Choose the segments to show. Both functions take a field and the place of a value in its breakdown."""
    tested = sum(one.tested for one in screens.values())
    segments, left_out = [], []
    for name, screened in screens.items():
        breakdown = whole.segments[name]
        values, suspects, shown = breakdown.values, screened.suspects, []
        common = [values[at] for at in (-breakdown.sizes).argsort(kind="stable")[:SEGMENT_VALUES]]
        rare = [value for value in suspects if value not in common]
        for value in (*common, *rare[:SEGMENT_VALUES]):
            at = values.index(value)
            measured = lift(name, at) if value in suspects else None
            is_losing = measured is not None and is_loss(measured, rules, tested)
            if is_losing or value in common:
                found = describe(name, at)
                shown.append(
                    Segment(field=name, value=value, share=found.n / whole.n, figures=found, loses=is_losing)
                )
        segments += shown
        if events := whole.n - sum(one.figures.n for one in shown):
            left_out.append(
                LeftOut(
                    field=name,
                    values=len(values) - len(shown),
                    events=events,
                    suspects=len(rare[SEGMENT_VALUES:]),
                    untested=breakdown.left_out,
                )
            )
    return segments, left_out


def _of_moments(
    breakdown: Breakdown, at: int, mean: Estimate | None, sampled: Figures, rules: Rules
) -> Figures:
    n, lift, squares, mean_a, _, wins, losses, _ = breakdown.table[:, at].tolist()
    exact = {
        "n": int(n),
        "mean": mean,
        "mean_a": mean_a,
        "mean_b": mean_a + (lift if rules.higher_is_better else -lift),
        "std": math.sqrt(squares / (n - 1)) if n > 1 else None,
        "wins": int(wins),
        "ties": int(n - wins - losses),
        "losses": int(losses),
        "absent": {name: why for name, why in sampled.absent.items() if name != "mean"},
    }
    return Figures.model_validate({**sampled.model_dump(include=_FROM_SAMPLE), **exact})

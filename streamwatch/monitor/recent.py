"""The search for a loss in the most recent data, which a long good past would otherwise outweigh."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from streamwatch.monitor.readings import Reading
from streamwatch.monitor.wording import NAMES, number
from streamwatch.results import Estimate, Figures, Statistic
from streamwatch.settings.experiment import Rules
from streamwatch.stats import wild
from streamwatch.stats.auuc import areas
from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import Measured
from streamwatch.summary import Summary
from streamwatch.verdict import Finding

Recent: TypeAlias = Iterator[tuple[Estimate, str]]  # Each with the stretch that it is of

_RARER = 10  # The daemon looks again after a false alarm. A report cannot, so it allows fewer.
_CURVE_EVENTS = 100  # The Qini of fewer is too biased to be held against that of the whole.


def recent_loss(name: Statistic, recent: Recent, least: float, overall_low: float) -> Iterator[Finding]:
    """Yield a finding for the first stretch that shows a loss. `overall_low` bounds the lift of all events."""
    for one, where in recent:
        # A loss that is within chance still counts, if the lift that came before it is not.
        if one.value < least and one.high is not None and one.high < max(least, overall_low):
            reason = f"In {where} {NAMES[name]} is {number(one.value)}, under {number(least)}."
            yield Finding("recent_loss", reason)
            return


def in_sequence(
    name: Statistic, latest: Sequence[Reading], window: Summary, found: Figures, least: float, rules: Rules
) -> Recent:
    """Yield the statistic over the last window and the last interval. No wild value may hide a loss in them."""
    yield getattr(found, name), "the last window"
    measures = [(reading.measured.get(name), "the last interval") for reading in latest]
    if found.wild_value is not None:
        measures.append((_tame(name, window, rules), "the last window, wild values aside,"))
    for measured, where in measures:
        if measured and measured.value < least and (one := measured.interval(rules.confidence)):
            yield one, where


def at_one_look(
    name: Statistic, stretches: Iterable[tuple[str, Summary]], whole: Figures, rules: Rules
) -> Recent:
    """Yield the statistic over each stretch at the end of the `whole`, with and without wild values."""
    for where, summary in stretches:
        seen = summary.differences(rules.higher_is_better)
        plain, least_variance = None, 0.0
        if name == "mean" and seen:
            plain = mean_lift(seen)
            # A short stretch may lack the rare large wins, and would then look both bad and certain.
            if whole.std and whole.wild_value is None:
                least_variance = whole.std * whole.std / seen.n
        elif name == "qini" and summary.uplift and summary.uplift.n >= _CURVE_EVENTS:
            plain = area.qini if (area := areas(summary.uplift)) else None
        if plain is None:
            continue
        for measured, aside in ((plain, ""), (_tame(name, summary, rules), ", wild values aside,")):
            if measured and measured.variance is not None:
                widened = measured._replace(variance=max(measured.variance, least_variance))
                if one := widened.interval(strict(rules).confidence):
                    yield one, where + aside


def strict(rules: Rules) -> Rules:
    """Raise the confidence to that at which a stretch is judged at one look."""
    return rules.model_copy(update={"confidence": 1 - (1 - rules.confidence) / _RARER})


def _tame(name: Statistic, summary: Summary, rules: Rules) -> Measured | None:
    """Measure the statistic without the wild values. None if there are none."""
    if name == "mean" and (seen := summary.differences(rules.higher_is_better)):
        limit = wild.difference_limit(seen)
        return mean_lift(rest) if limit and (rest := wild.within(seen, -limit, limit)) else None
    if summary.uplift and (uplift := wild.without_wild_outcomes(summary.uplift)):
        return area.qini if (area := areas(uplift)) else None
    return None

"""Estimates the average effect as it is published and gated."""

import math

from streamwatch.results import Estimate
from streamwatch.stats.auuc import average_effect
from streamwatch.stats.mean import skewed_reaches, skewness
from streamwatch.stats.variance import Measured, critical, estimate
from streamwatch.summary import Uplift


def advantage(uplift: Uplift, higher_is_better: bool) -> Measured | None:
    """Measure the average effect. That of a plain test is turned so that positive favours the treatment."""
    effect = average_effect(uplift)
    if effect and uplift.is_unpaired and not higher_is_better:
        return effect._replace(value=0.0 - effect.value)
    return effect


def effect_interval(uplift: Uplift, higher_is_better: bool, confidence: float) -> Estimate | None:
    """Compute Student's interval of the `advantage`, widened where a plain test has skewed outcomes and unequal arms.

    A small arm often lacks the rare large outcomes, and then looks both worse and more certain than it is. So the
    skewness is taken from both arms. For outcomes of 0 or 1 the variance already allows for this.
    """
    if (effect := advantage(uplift, higher_is_better)) is None:
        return None
    outcomes = uplift.by_outcome
    if not (outcomes and len(outcomes.low) > 2 and effect.error and uplift.outcome.variance):
        return effect.interval(confidence)
    treated, control = 1 / uplift.treated, 1 / uplift.control
    skew = skewness(outcomes, outcomes.sums[:2].sum(axis=0), uplift.outcome)
    skew *= (treated - control) / math.sqrt(treated + control) * (1 if higher_is_better else -1)
    t = critical(confidence, effect.freedom)
    down, up = (max(each, t) * effect.error for each in skewed_reaches(t, skew))
    return estimate(effect.value, effect.value - down, effect.value + up)

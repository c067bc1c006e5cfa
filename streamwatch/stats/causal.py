"""Estimates the average effect of a treatment without pairs, by augmented inverse-propensity weighting."""

import numpy as np
import polars as pl

from streamwatch.stats.records.uplift import Causal
from streamwatch.stats.rows import mean_of, unit_buckets
from streamwatch.stats.undefined import UndefinedError

_ARMS = ("control", "treated")
_FEWEST = 30  # effective events of an arm
_LEAST_KEPT = 0.1  # of the events that an arm is expected to have


def doubly_robust(rows: pl.DataFrame, alpha: float, confidence: float) -> Causal:
    """Estimate the effect from the columns `treatment`, `outcome`, `propensity` and any `predicted_*`.

    It is right if the propensities are, or if the predictions are.
    """
    if "propensity" not in rows or not rows["propensity"].count():
        raise UndefinedError("the events have no propensity")
    if missing := rows["propensity"].null_count():
        raise UndefinedError(f"{missing:,} of {rows.height:,} events have no propensity")
    treated, outcome, propensity = (rows[name].to_numpy() for name in ("treatment", "outcome", "propensity"))
    n, potential, effective, modelled = rows.height, [], [], False
    for arm, members, chance in zip(_ARMS, (~treated, treated), (1 - propensity, propensity), strict=True):
        weights = members / chance
        if not members.any():
            raise UndefinedError(f"there are no {arm} events")
        # People who could hardly get this arm are missing from it, so its own weights do not show them.
        size = float(min(n * n / (1 / chance).sum(), weights.sum() ** 2 / (weights @ weights)))
        if size < (needed := max(_FEWEST, _LEAST_KEPT * chance.sum())):
            raise UndefinedError(
                f"the arms overlap too little: with propensities from {propensity.min():.3g} to "
                f"{propensity.max():.6g}, the {arm} events are worth {size:,.0f} and need {needed:,.0f}"
            )
        predicted = np.full(n, np.average(outcome, weights=weights))
        if (name := f"predicted_{arm}") in rows and rows[name].count():
            predicted, modelled = np.where(rows[name].is_null(), predicted, rows[name].to_numpy()), True
        potential.append(predicted + weights * (outcome - predicted))
        effective.append(size)
    effect = mean_of(potential[1] - potential[0], unit_buckets(rows))
    effect = effect._replace(freedom=min(effect.freedom, min(effective) - 1))
    interval, bounds = effect.interval(confidence), effect.interval(1 - 2 * alpha)
    if not (interval and bounds) or bounds.low is None or bounds.high is None:
        raise UndefinedError("the events show no variation from which to bound the effect")
    return Causal(
        n=n,
        effect=interval,
        upper=bounds.high,
        lower=bounds.low,
        naive=outcome[treated].mean() - outcome[~treated].mean(),
        outcome_model=modelled,
        propensity_range=(propensity.min(), propensity.max()),
        effective_control=effective[0],
        effective_treated=effective[1],
    )

"""Bounds several metrics at once, from the ranks of their differences (the empirical copula)."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streamwatch.stats.quantiles import rank_of
from streamwatch.stats.records.pairs import Joint, JointBound
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary.histogram import Floats


def joint_bounds(differences: Mapping[str, Floats], alpha: float) -> Joint:
    """Find simultaneous bounds. Each metric's differences have to be of the same ids, in the same order."""
    if len(differences) < 2:
        raise UndefinedError("a joint envelope needs two metrics or more")
    columns = pl.DataFrame(list(differences.values()), orient="col")
    n = columns.height
    top, bottom = rank_of(n, 1 - alpha), rank_of(n, alpha)
    # An id is inside the bounds at rank k from the k of its highest-ranked metric on; mirrored for the floor.
    highest = columns.select(pl.max_horizontal(pl.all().rank("min"))).to_series().sort()[top - 1]
    lowest = columns.select(pl.min_horizontal(pl.all().rank("max"))).to_series().sort()[bottom - 1]
    highest, lowest = max(highest, top), min(lowest, bottom)  # with ties, these give the same values
    bounds = []
    for metric, values in differences.items():
        ue, floor, own_ue, own_floor = np.sort(values)[np.array([highest, lowest, top, bottom]) - 1]
        bounds.append(
            JointBound(metric=metric, ue=ue, floor=floor, marginal_ue=own_ue, marginal_floor=own_floor)
        )
    return Joint(n=n, alpha=alpha, ue_level=highest / n, floor_level=lowest / n, bounds=bounds)

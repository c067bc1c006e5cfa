"""Describes the shape of the differences: their histogram, the tails at other levels, and the worst pairs."""

import math

import numpy as np
import polars as pl
from msgspec import structs

from streamwatch.events.batch import SEGMENT
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import figures
from streamwatch.stats.quantiles import quantile
from streamwatch.stats.records.pairs import Distribution, Pair, Tails
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary import Differences, Summary
from streamwatch.times import to_datetime

ALPHAS = (0.01, 0.05, 0.10, 0.20)
WORST_PAIRS = 10
_MOST_BINS = 80


def distribution(differences: Differences, alpha: float) -> Distribution:
    """Bin the differences. Bins are centred on multiples of a round width, so that ratings and ties sit mid-bin."""
    outlying = min(0.002, alpha)
    low, high = quantile(differences, outlying), quantile(differences, 1 - outlying)
    if low == high:
        low, high = differences.d.low, differences.d.high
    size = max(abs(low), abs(high))
    least = max((high - low) / min(3 * math.sqrt(differences.n), _MOST_BINS), size * 1e-9) or 1.0
    if least <= size * 1e-9:  # one value, give or take rounding
        least = size / 10
    power = 10.0 ** math.floor(math.log10(least))
    width = next(step * power for step in (1, 2, 5, 10) if step * power >= least)
    first, last = (math.floor(end / width + 0.5) for end in (low, high))
    histogram = differences.histogram
    bins = np.floor((histogram.low / 2 + histogram.high / 2) / width + 0.5).clip(first - 1, last + 1)
    below, *counts, above = np.bincount((bins - first + 1).astype(int), histogram.sums[0], last - first + 3)
    edges = (np.arange(first, last + 2) - 0.5) * width
    return Distribution(edges=edges.tolist(), counts=counts, below=below, above=above)


def at_other_alphas(summary: Summary, rules: Rules) -> list[Tails]:
    compared = structs.replace(summary, uplift=None)
    tails = []
    for alpha in sorted({*ALPHAS, rules.alpha}):
        found = figures(compared, rules.model_copy(update={"alpha": alpha}))
        if not (found.ue and found.floor):
            raise UndefinedError(found.absent.get("ue") or found.absent["floor"])
        tails.append(Tails(alpha=alpha, ue=found.ue, floor=found.floor))
    return tails


def worst_pairs(pairs: pl.DataFrame, floor: float, higher_is_better: bool) -> list[Pair]:
    """List the largest losses among the pairs at or under the floor."""
    difference = (pl.col("score_b") - pl.col("score_a")) * (1 if higher_is_better else -1)
    segments = sorted(name for name in pairs.columns if name.startswith(SEGMENT))
    order = ["d", "score_a", *(name for name in ("id", "time") if name in pairs), *segments]
    losses = pairs.with_columns(d=difference).filter(pl.col("d") <= floor, pl.col("d") < 0)
    return [
        Pair(
            id=row.get("id"),
            time=None if row.get("time") is None else to_datetime(row["time"]),
            score_a=row["score_a"],
            score_b=row["score_b"],
            difference=row["d"],
            segments={name.removeprefix(SEGMENT): row[name] for name in segments if row[name] is not None},
        )
        for row in losses.lazy().sort(order).head(WORST_PAIRS).collect().iter_rows(named=True)
    ]

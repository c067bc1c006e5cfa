"""Ranks challengers that were held against the same incumbent, by their paired differences."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import polars as pl

from streamwatch.results import Estimate
from streamwatch.stats.figures import score_span
from streamwatch.stats.mean import mean_interval
from streamwatch.stats.records.pairs import ChallengerGap
from streamwatch.stats.rows import unit_buckets
from streamwatch.summary import Differences

_MOST_PAIRED = 12  # Further challengers are held only against the one with the highest lift.


def rank(
    pairs: Mapping[str, pl.DataFrame], lifts: Mapping[str, float], higher_is_better: bool, confidence: float
) -> tuple[list[str], list[ChallengerGap]]:
    """Order challengers from best to worst, and estimate the gap between each two on the ids that both have.

    Bonferroni's correction makes the intervals hold together. Challengers may have seen different traffic, so one
    that clearly beats more of the others comes first, and the mean `lifts` only decide among equals.
    """
    names = sorted(pairs, key=lambda name: (-lifts[name], name))
    compared = list(combinations(names, 2))
    joint = 1 - (1 - confidence) / len(compared)
    if len(names) > _MOST_PAIRED:
        compared = compared[: len(names) - 1]
    # An id that repeats has no one partner. Sorted keys are joined by merging, which is quick.
    rows = {
        name: frame.select("key", "score_b", pl.col("^unit$")).sort("key").filter(pl.col("key").is_unique())
        for name, frame in pairs.items()
    }
    gaps = {(one, other): _gap(rows[one], rows[other], higher_is_better, joint) for one, other in compared}
    wins: Counter[str] = Counter()
    for (one, other), (_, gap) in gaps.items():
        side = gap.side() if gap else 0
        wins.update({one: side, other: -side})
    order = sorted(names, key=lambda name: -wins[name])
    found = []
    for first, second in combinations(order, 2):
        if (second, first) in gaps:
            gaps[first, second] = _gap(rows[first], rows[second], higher_is_better, joint)
        if known := gaps.get((first, second)):
            found.append(ChallengerGap(first=first, second=second, n=known[0], gap=known[1]))
    return order, found


def _gap(
    first: pl.DataFrame, second: pl.DataFrame, higher_is_better: bool, confidence: float
) -> tuple[int, Estimate | None]:
    """Count the shared ids, and estimate on them by how much the first is better. A's scores cancel out."""
    shared = first.join(second.select("key", other="score_b"), on="key", maintain_order="left")
    if not shared.height:
        return 0, None
    seen = Differences.of(shared["other"].to_numpy(), shared["score_b"].to_numpy(), unit_buckets(shared))
    seen = seen if higher_is_better else seen.mirrored()
    return seen.n, mean_interval(seen, confidence, score_span(seen, None))

"""Finds the values of a segment field in which B loses, however many values it has."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import bdtrc, ndtr

from streamwatch.settings.experiment import Rules
from streamwatch.stats.auuc import areas
from streamwatch.stats.effect import advantage
from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import INDEPENDENT, Measured, critical, design
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.breakdown import Breakdown, Cells
from streamwatch.summary.histogram import Floats, Integers
from streamwatch.summary.uplift import ArmSums

_FEWEST = {"pairs": 5, "counts": 5, "uplift": 50}  # events; a smaller segment is not tested
_TRUSTED = 500  # events; a segment with fewer may lack the rare large wins, and so look too certain
_ROUGH = 0.05  # The screen only approximates Qini, so it lets through all that are this unlikely.


class Screen(NamedTuple):
    suspects: list[str | None]  # The likeliest to lose come first.
    tested: int


def screen(frames: Mapping[str, pl.DataFrame], field: str, whole: Summary, rules: Rules) -> Screen:
    """Test every value of a field in one pass over the rows, as if all events were independent."""
    kind = "counts" if whole.counted else "pairs" if whole.pairs else "uplift"
    if kind not in frames:
        return Screen([], 0)
    gain = pl.col("gain")
    rows = frames[kind].select(value=field, gain=_gain(kind, field, whole, rules)).filter(gain.is_finite())
    groups = (
        rows.group_by("value")
        .agg(n=pl.len(), mean=gain.mean(), variance=gain.var(), losses=(gain < 0).sum())
        .filter(pl.col("n") >= _FEWEST[kind])
        .sort("value")
    )
    if not groups.height:
        return Screen([], 0)
    n, mean, variance, losses = (groups[name].to_numpy() for name in ("n", "mean", "variance", "losses"))
    usual, loss_share = rows.select(variance=gain.var(), share=(gain < 0).mean()).row(0)
    found = _suspects(n, mean, variance, None if kind == "uplift" else losses, usual, loss_share, rules)
    return Screen(groups["value"].gather(found).to_list(), groups.height)


def screen_breakdown(breakdown: Breakdown, whole: Differences, rules: Rules) -> Screen:
    """Test every value of a field from its moments, as `screen` does from rows."""
    tested = np.flatnonzero(breakdown.cells.n >= _FEWEST["pairs"])
    if not len(tested):
        return Screen([], 0)
    cells, usual = Cells(*breakdown.table[:, tested]), whole.d.variance or 0.0
    variance = cells.squares / (cells.n - 1)
    found = _suspects(cells.n, cells.mean, variance, cells.losses, usual, whole.losses / whole.n, rules)
    return Screen([breakdown.values[at] for at in tested[found]], len(tested))


def screen_effects(uplift: Uplift, field: str, rules: Rules) -> Screen:
    """Test every value of a field in a plain test from its sums, as `screen` does from rows."""
    breakdown = segment_effects(uplift, field, rules.higher_is_better)
    tested = np.flatnonzero(breakdown.sizes >= _FEWEST["uplift"])
    if not len(tested):
        return Screen([], 0)
    cells = Cells(*breakdown.table[:, tested])
    usual = float(cells.squares.sum() / (cells.n - 1).sum())
    found = _suspects(cells.n, cells.mean, cells.squares / (cells.n - 1), None, usual, 0.0, rules)
    return Screen([breakdown.values[at] for at in tested[found]], len(tested))


@np.errstate(all="ignore")
def segment_effects(uplift: Uplift, field: str, higher_is_better: bool) -> Breakdown:
    """Give a plain test's effect in each value, as the moments of as many pairs with the same mean and error.

    The control arm is A. A value that lacks an arm has no effect, and so gets no events.
    """
    arms = uplift.breakdown(field)
    sums, n = ArmSums.of(arms.sums), arms.sizes

    def squares_about(centres: Floats) -> Floats:
        return np.asarray(np.maximum(sums.wwyy - 2 * centres * sums.wwy + centres * centres * sums.ww, 0.0))

    means = sums.wy / sums.w
    # An arm of one event shows no spread, so each gets one more event with the spread of both.
    spread = squares_about(sums.wy.sum(axis=0) / sums.w.sum(axis=0)).sum(axis=0) / sums.ww.sum(axis=0)
    variances = (squares_about(means) + spread * n / (n - 1) * sums.ww / sums.n) / (sums.w * sums.w)
    none = np.zeros(len(n))
    cells = Cells(
        n=n,
        mean=(means[1] - means[0]) * (1 if higher_is_better else -1),
        squares=variances.sum(axis=0) * n * (n - 1),
        mean_a=means[0],
        squares_a=squares_about(means)[0] / sums.ww[0] * n,
        wins=none,
        losses=none,
        largest=arms.largest,
    )
    return Breakdown(arms.values, np.where(sums.n.all(axis=0), cells, 0.0), arms.left_out)


def _suspects(
    n: Floats,
    mean: Floats,
    variance: Floats,
    losses: Floats | None,
    usual: float,
    loss_share: float,
    rules: Rules,
) -> Integers:
    """Give the places of the values that seem to lose, the likeliest first. Uplift has no `losses`."""
    chances = ndtr(mean / np.sqrt(np.where(n < _TRUSTED, np.maximum(variance, usual), variance) / n))
    if losses is not None:  # Small but constant losses show in their number.
        by_count = bdtrc(losses.astype(np.int64) - 1, n.astype(np.int64), max(loss_share, 0.5))
        chances = np.fmin(chances, by_count)
    allowed = _ROUGH if losses is None else (1 - rules.confidence) / 2 / len(n)
    found = np.flatnonzero((mean < 0) & (chances < allowed))
    return np.asarray(found[chances[found].argsort(kind="stable")])


def loses(segment: Summary, rules: Rules, tested: int) -> bool:
    """Test whether a segment's mean lift, effect or Qini is negative beyond chance among `tested` segments."""
    if differences := segment.differences(rules.higher_is_better):
        measured = mean_lift(differences)
    elif (
        segment.uplift
        and segment.uplift.is_unpaired
        and (effect := advantage(segment.uplift, rules.higher_is_better))
    ):
        measured = effect
    elif segment.uplift and (area := areas(segment.uplift)):
        measured = area.qini
    else:
        return False
    return is_loss(measured, rules, tested)


def is_loss(measured: Measured, rules: Rules, tested: int) -> bool:
    reach = critical(1 - (1 - rules.confidence) / tested, measured.freedom)
    return measured.error is not None and measured.value + reach * measured.error < 0


def segment_lift(breakdown: Breakdown, at: int, least_effect: float) -> Measured:
    """Measure the mean lift of one value. Its few buckets of units may miss a design effect that the whole shows."""
    n, mean, squares = breakdown.table[:3, at].tolist()
    if n < 2:
        return Measured(mean, None, 0.0)
    variance, own = squares / (n - 1), INDEPENDENT
    if breakdown.units is not None and breakdown.units[:, at].any():
        totals, sizes = breakdown.units[:, at].reshape(2, -1)
        own = design(totals, sizes, variance, n)
    return own._replace(effect=max(own.effect, min(least_effect, n))).measured(mean, variance / n, n - 1)


def _gain(kind: str, field: str, whole: Summary, rules: Rules) -> pl.Expr:
    """Express each row's contribution to the judged statistic of its segment, up to a factor."""
    if kind == "uplift":
        treated, outcome = pl.col("treatment").cast(pl.Float64), pl.col("outcome")
        if whole.uplift and whole.uplift.is_unpaired:
            sign = 1 if rules.higher_is_better else -1
            return (sign * (treated - treated.mean()) * (outcome - outcome.mean())).over(field)
        rank = (pl.col("uplift_score").rank() - 0.5) / pl.col("uplift_score").count() - 0.5
        return (rank * (treated - treated.mean()) * (outcome - outcome.mean())).over(field)
    a, b = (
        pl.col(f"clicks_{arm}") / pl.col(f"impressions_{arm}") if kind == "counts" else pl.col(f"score_{arm}")
        for arm in "ab"
    )
    return b - a if rules.higher_is_better else a - b

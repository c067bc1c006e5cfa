"""How each optional part of an analysis is computed: one method per part, under the part's name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from streamwatch.analysis.model import LeftOut, Segment
from streamwatch.analysis.options import Options
from streamwatch.analysis.segments import break_down, break_down_plain_test, break_down_summary
from streamwatch.events.batch import SEGMENT, Events, event_count
from streamwatch.results import Figures
from streamwatch.settings.experiment import Rules
from streamwatch.stats import UndefinedError, deciles, figures, gain, tails, wild
from streamwatch.stats.causal import doubly_robust
from streamwatch.stats.envelope import envelope_of
from streamwatch.stats.records.pairs import Bootstrap, Distribution, Envelope, Pair, Tails, Temporal
from streamwatch.stats.records.uplift import (
    Balance,
    BusinessValue,
    Causal,
    Cutoff,
    Deciles,
    Gain,
    Normalisations,
    Truncated,
    UpliftSlice,
)
from streamwatch.stats.resampling import resampled_tails
from streamwatch.stats.slices import TimeSlice
from streamwatch.stats.temporal import over_time
from streamwatch.stats.value import business_value
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.whole import SAMPLED
from streamwatch.times import to_datetime

FROM_ROWS = frozenset({"worst_pairs", "envelope", "segments", "causal"})
_NO_ROWS = "no rows are kept for this window"


@dataclass
class Parts:
    """A method raises `UndefinedError` where the data do not support its part."""

    summary: Summary
    figures: Figures
    rows: Events  # all, or the reservoir's
    slices: Callable[[str], list[TimeSlice]]  # of the events of a kind
    rules: Rules
    options: Options

    def distribution(self) -> Distribution:
        seen, limit = self._differences(), self.wild_limit
        if not (limit and (rest := wild.within(seen, -limit, limit))):
            return tails.distribution(seen, self.rules.alpha)
        drawn = tails.distribution(rest, self.rules.alpha)
        below = int(seen.histogram.sums[0][seen.histogram.low < -limit].sum())
        above = seen.n - rest.n - below
        return drawn.model_copy(update={"below": drawn.below + below, "above": drawn.above + above})

    def bootstrap(self) -> Bootstrap:
        rules, options = self.rules, self.options
        return resampled_tails(
            self._differences(), rules.alpha, rules.confidence, options.bootstrap_values, options.seed
        )

    def sensitivity(self) -> list[Tails]:
        if not self.summary.counted:
            self._differences()
        return tails.at_other_alphas(self.summary, self.rules)

    def worst_pairs(self) -> list[Pair]:
        self._differences()
        if not self.figures.floor:
            raise UndefinedError(self.figures.absent["floor"])
        return tails.worst_pairs(self._kept("pairs"), self.figures.floor.value, self.rules.higher_is_better)

    def envelope(self) -> Envelope:
        limit, pairs = self.wild_limit, self._kept("pairs")
        if limit:
            pairs = pairs.filter((pl.col("score_b") - pl.col("score_a")).abs() <= limit)
        return envelope_of(pairs, self.rules, self.options, self.options.seed)

    def temporal(self) -> Temporal:
        self._differences()
        required = self.rules.gate.min_ue
        threshold = self.options.threshold or (required if required and required > 0 else None)
        return over_time(self.slices("pairs"), self.rules, threshold)

    def segments(self) -> list[Segment]:
        return self.breakdown[0]

    def gain(self) -> Gain:
        return gain.thinned_curves(self.tame_uplift or self._uplift())

    def normalisations(self) -> Normalisations:
        return gain.normalisations(self._uplift())

    def deciles(self) -> Deciles:
        return self._tenths[0]

    def balance(self) -> Balance:
        return self._tenths[1]

    def truncated(self) -> Truncated:
        return deciles.truncated(self._uplift(), self.options.top_share, self.rules.confidence)

    def time_slices(self) -> list[UpliftSlice]:
        if not self._uplift().is_unpaired:
            gain.checked_curve(self._uplift())
        return [
            UpliftSlice(
                time=to_datetime(start), n=summary.uplift.n, auuc=found.auuc, qini=found.qini, ate=found.ate
            )
            for start, _, summary in self.slices("uplift")
            if summary.uplift and (found := figures(summary, self.rules))
        ]

    def cutoff(self) -> Cutoff:
        uplift, money = self._uplift(), self.rules.value
        if money.per_point is None:
            raise UndefinedError("it needs the revenue from one unit of outcome (value.per_point)")
        return gain.cutoffs(uplift, money.per_point, money.cost, money.budget)

    def causal(self) -> Causal:
        self._uplift()
        return doubly_robust(self._kept("uplift"), self.rules.alpha, self.rules.confidence)

    def value(self) -> BusinessValue:
        return business_value(self.figures, self.rules.value.volume, self.rules.value.per_point)

    @cached_property
    def broken_down(self) -> Differences | Uplift | None:
        """The differences or the plain test, if their sums by segment know more than the rows do."""
        seen = self.summary.differences(self.rules.higher_is_better) or self.summary.uplift
        return seen if seen and seen.segments and event_count(self.rows) < self.summary.n else None

    @cached_property
    def breakdown(self) -> tuple[list[Segment], list[LeftOut]]:
        frames: dict[str, pl.DataFrame] = {
            kind: rows for kind in SAMPLED if (rows := getattr(self.rows, kind)).height
        }
        fields = sorted(
            {name for rows in frames.values() for name in rows.columns if name.startswith(SEGMENT)}
        )
        if isinstance(seen := self.broken_down, Uplift):
            return break_down_plain_test(seen, self.rules)
        if seen:
            kind = "counts" if self.summary.counted else "pairs"
            return break_down_summary(seen, getattr(self.rows, kind), kind, self.rules)
        if self.summary.n and not frames:
            raise UndefinedError(_NO_ROWS)
        if not fields:
            raise UndefinedError("the events have no segment fields")
        return break_down(frames, fields, self.summary, self.rules)

    @cached_property
    def wild_limit(self) -> float | None:
        return wild.difference_limit(self._differences())

    @cached_property
    def tame_uplift(self) -> Uplift | None:
        return wild.without_wild_outcomes(self._uplift())

    @cached_property
    def _tenths(self) -> tuple[Deciles, Balance]:
        return deciles.deciles_and_balance(self.tame_uplift or self._uplift(), self.rules.confidence)

    def _differences(self) -> Differences:
        if self.summary.counted:
            raise UndefinedError("it is for pairs of scores, and these are count events")
        if differences := self.summary.differences(self.rules.higher_is_better):
            return differences
        raise UndefinedError("there are no pairs")

    def _uplift(self) -> Uplift:
        if self.summary.uplift:
            return self.summary.uplift
        raise UndefinedError("there are no uplift events")

    def _kept(self, kind: str) -> pl.DataFrame:
        rows: pl.DataFrame = getattr(self.rows, kind)
        if not rows.height:
            raise UndefinedError(_NO_ROWS)
        return rows

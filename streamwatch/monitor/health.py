"""The health of one series' data: rejected records, halves without a partner, outcomes, and the arms' split."""

import math
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field, structs
from scipy.special import betainc

from streamwatch.events.attribution import CROSSED
from streamwatch.events.conversions import MISSING_OUTCOMES
from streamwatch.events.reasons import (
    AMBIGUOUS_OUTCOME,
    CONFLICT,
    DUPLICATE,
    HINTS,
    OUTCOME_UNKNOWN,
    explain,
    faulty,
)
from streamwatch.monitor.confidence_sequence import added, unit_design
from streamwatch.monitor.cusum import Cusum, Measurement, evidence_limit
from streamwatch.monitor.incidents import Notice
from streamwatch.monitor.labels import Labels
from streamwatch.monitor.readings import Buckets
from streamwatch.monitor.spread import Spread
from streamwatch.results import Figures
from streamwatch.settings.experiment import Rules
from streamwatch.summary import Summary, Uplift
from streamwatch.summary.uplift import UnitSums
from streamwatch.times import DAY, Millis
from streamwatch.watched import AlertName

HANDFUL = 20  # fewer faulty records raise no alert, whatever their share
_BURSTS = 0.2  # of its limit: how much a share of faults is taken to vary between intervals, beyond chance
_SPLIT_TOLERANCE = 0.01  # of the smaller arm
_LEAST_TOLERANCE = 0.001
_STRAY_SHARE = 0.05  # of an interval's events
_SHIFT_ERRORS, _SHIFT_TOLERANCE = (
    4,
    0.1,
)  # A change of the split exceeds both: standard errors, and of the smaller arm
_SPLIT_P = 0.001  # for a fixed sample
# So many conflicts, and such a share of all repeats, show that the id does not name an event.
_TELLING_CONFLICTS, _TELLING_SHARE = 5, 0.01


class FaultRate(Struct):
    alarm: Cusum = field(default_factory=Cusum)
    faults: int = 0  # in the run that the evidence comes from
    records: int = 0

    def update(self, faults: int, records: int, allowed: float, start: Millis, rules: Rules) -> None:
        if allowed == 1:
            self.alarm = Cusum()
        elif records and (faults or self.alarm.firing or self.alarm.suspicion):
            if not self.alarm.suspicion:
                self.faults = self.records = 0
            self.faults += faults
            self.records += records
            seen = Measurement(
                1 - faults / records, 1 - allowed, 1.0, 1 / records + _BURSTS**2 * allowed, True
            )
            self.alarm.update(seen, start, evidence_limit(rules), may_fire=self.faults >= HANDFUL)


class Split(Struct):
    """The treated share against the plan, or else against that of the series' first day."""

    few: Cusum = field(default_factory=Cusum)
    many: Cusum = field(default_factory=Cusum)
    learnt: Spread = Spread()
    draft: Spread | None = None  # with the intervals since an alarm became suspicious
    span: Millis = 0
    plan: float | None = None
    former: float | None = None  # the plan before, which events from before the change still follow
    former_for: Millis = 0
    n: int = 0
    buckets: Buckets | None = None

    @property
    def firing(self) -> bool:
        return self.few.firing or self.many.firing

    @property
    def expected(self) -> float | None:
        if self.plan is not None:
            return self.plan
        return self.learnt.mean if self.learnt.progress() == 1 else None

    def replanned(self, plan: float | None, patience: Millis) -> "Split":
        former = self.learnt.mean if self.plan is None and self.learnt.n else self.plan
        return Split(plan=plan, former=None if self.firing or plan is None else former, former_for=patience)

    def update(self, uplift: Uplift, start: Millis, span: Millis, rules: Rules) -> None:
        if self.plan is None and uplift.weighted:
            return  # propensities say that the split varies by design
        share, buckets = uplift.treated / uplift.n, _treated_buckets(uplift)
        self.n, self.buckets = self.n + uplift.n, added(self.buckets, buckets)
        if (expected := self.expected) is not None:
            self._judge(share, uplift.n, expected, buckets, start, rules)
            self.former_for -= span
            if self.former_for <= 0:
                self.former = None
        if self.firing:
            self.draft = None
        elif self.plan is None and (self.span < DAY or self.expected is None):
            per_event = share * (1 - share)
            variance = unit_design(buckets, per_event, uplift.n).effect * per_event / uplift.n
            self.draft = (self.draft or self.learnt).plus(uplift.n, share, variance)
            self.span += span
            if self.few.calm and self.many.calm:
                self.learnt, self.draft = self.draft, None

    def _judge(
        self, share: float, n: int, expected: float, buckets: Buckets | None, start: Millis, rules: Rules
    ) -> None:
        per_event = max(expected * (1 - expected), _LEAST_TOLERANCE)
        between, doubt = self.learnt.beyond_sampling() if self.plan is None else (0.0, 0.0)
        tolerance = max(_tolerance(expected), doubt)
        if self.buckets:
            # Units that keep coming back keep their arms, so their chance imbalance never averages out.
            tolerance += 3 * math.sqrt(
                unit_design(self.buckets, per_event, self.n).effect * per_event / self.n
            )
        variance = unit_design(buckets, per_event, n).effect / n + between / per_event
        low, high = sorted((expected, expected if self.former is None else self.former))
        limit = evidence_limit(rules) + math.log(2)  # two sides
        self.few.update(Measurement(share, max(low - tolerance, 0.0), low, variance, True), start, limit)
        self.many.update(
            Measurement(1 - share, max(1 - high - tolerance, 0.0), 1 - high, variance, True), start, limit
        )


class Outcomes(Struct):
    """Notices when outcomes stop coming, which would else look like a model that has stopped working."""

    n: int = 0  # events before the run of zeros
    seen: float = 0.0  # of those, how many at least had an outcome
    zeros: int = 0
    unknown: int = 0  # of those, the ones that were set aside
    onset: Millis = 0

    @property
    def missing(self) -> float:
        return self.zeros * self.seen / self.n if self.n else 0.0

    @property
    def have_stopped(self) -> bool:
        return self.unknown >= HANDFUL or self.missing > MISSING_OUTCOMES

    def screened(self, summary: Summary) -> Summary:
        """Set a summary's uplift events aside if their outcomes are all 0, in a run that is too long for chance."""
        if not (uplift := summary.uplift) or not _is_zero(uplift):
            return summary
        is_beyond_chance = (self.zeros + uplift.n) * self.seen > MISSING_OUTCOMES * self.n
        return _without_uplift(summary) if is_beyond_chance else summary

    def published(self, window: Summary, interval: Summary) -> Summary:
        """Withdraw a window's uplift events once the zeros at its end, which passed for chance, prove to be unknown."""
        is_unknown = not interval.uplift and OUTCOME_UNKNOWN in interval.tallies
        return _without_uplift(window) if is_unknown and self.zeros > self.unknown else window

    def update(self, interval: Summary, start: Millis) -> None:
        uplift, unknown = interval.uplift, interval.tallies.get(OUTCOME_UNKNOWN, 0)
        # Complete events beside more unknown ones are no sign of life: they may be the very outcomes that are missed.
        if not uplift or _is_zero(uplift) or unknown > uplift.n:
            self.onset = self.onset if self.zeros else start
            self.zeros += unknown + (uplift.n if uplift else 0)
            self.unknown += unknown if unknown > _STRAY_SHARE * interval.n else 0
            return
        self.n, self.zeros, self.unknown = self.n + self.zeros - self.unknown + uplift.n, 0, 0
        self.seen += _with_outcome(uplift)


class Health(Struct):
    rejects: FaultRate = field(default_factory=FaultRate)
    matches: FaultRate = field(default_factory=FaultRate)
    split: Split = field(default_factory=Split)
    outcomes: Outcomes = field(default_factory=Outcomes)
    labels: Labels = field(default_factory=Labels)
    ambiguous: FaultRate | None = None  # among the outcomes, once there has been one

    def update(self, interval: Summary, start: Millis, span: Millis, rules: Rules) -> None:
        rejects, matches = self.rejects.alarm, self.matches.alarm
        if interval.tallies or rejects.firing or matches.firing or any(rejects.sums) or any(matches.sums):
            tallies, health = interval.tallies, rules.health
            alone = tallies.get("unmatched_a", 0) + tallies.get("unmatched_b", 0)
            rejected = _faults(_with_crossed(interval.rejected, interval))
            self.rejects.update(
                rejected, rejected + interval.n + alone, health.max_reject_share, start, rules
            )
            ids = tallies.get("matched", 0) + alone or interval.n
            self.matches.update(alone, ids, 1 - health.min_match_rate, start, rules)
        if self.ambiguous or AMBIGUOUS_OUTCOME in interval.tallies:
            self.ambiguous = self.ambiguous or FaultRate()
            self.ambiguous.update(*_ambiguous(interval), rules.health.max_reject_share, start, rules)
        self.labels.update(interval, start)
        if interval.uplift:
            self.split.update(interval.uplift, start, span, rules)
        self.outcomes.update(interval, start)

    def screened(self, summary: Summary) -> Summary:
        """Return a summary that is about to be judged, less the events whose zeros stand for unknown values."""
        return self.labels.screened(self.outcomes.screened(summary))

    def firing(self) -> dict[AlertName, Millis]:
        """Return the alerts that should be firing, with their onsets."""
        onsets: dict[AlertName, Millis] = {}
        for name, alarm in (
            ("HighRejectRate", self.rejects.alarm),
            ("LowMatchRate", self.matches.alarm),
            ("SampleRatioMismatch", self.split.few),
            ("SampleRatioMismatch", self.split.many),
        ):
            if alarm.firing:
                onsets[name] = alarm.onset
        if self.ambiguous and self.ambiguous.alarm.firing:
            onsets["HighRejectRate"] = self.ambiguous.alarm.onset
        if self.outcomes.have_stopped:
            onsets["NoOutcomes"] = self.outcomes.onset
        if self.labels.have_stopped:
            onsets["NoLabels"] = self.labels.onset
        return onsets

    def notice(self, name: AlertName, interval: Summary, window: Figures, rules: Rules) -> Notice:
        if name == "HighRejectRate":
            rejected = _with_crossed(window.rejected, interval)
            return Notice(
                _unattributed(self.ambiguous.faults)
                if self.ambiguous and self.ambiguous.alarm.firing
                else _rejected(self.rejects.faults, self.rejects.records, rejected, rules),
                " ".join(["In the last window:", *explain(faulty(rejected))]),
            )
        if name == "LowMatchRate":
            return Notice(
                _unmatched(1 - self.matches.faults / self.matches.records, rules),
                f"In the last window {window.unmatched_a:,} scores of A and {window.unmatched_b:,} of B found "
                "no partner. If one arm fails on the hard requests, the pairs that are left flatter it.",
            )
        if name == "NoLabels":
            return self.labels.notice()
        if name == "NoOutcomes":
            return Notice(
                f"The outcomes of the last {self.outcomes.zeros:,} events are missing.",
                "Their producer may be down, or their ids may no longer match. Such events are left out of the "
                "figures, and not taken as 0.",
            )
        seen, plan = interval.uplift, self.split.plan
        return Notice(
            _mismatched(seen.treated if seen else 0, seen.n if seen else 0, self.split.expected or 0.0, plan),
            "Assignment or logging loses events of one arm, which biases the figures. "
            "If the split was changed on purpose, set `treated_share` to the new one.",
        )


def with_known_outcomes(intervals: Mapping[Millis, Summary]) -> Iterator[tuple[Millis, Summary]]:
    """Screen the intervals of a history, oldest first, as they would have been live."""
    outcomes = Outcomes()
    for start, interval in intervals.items():
        known = outcomes.screened(interval)
        outcomes.update(known, start)
        yield start, known


def faults_in(figures: Figures, rules: Rules, whole: Summary | None) -> Iterator[str]:
    """Yield what is wrong with data that is looked at once. `whole` is the summary of the figures."""
    ambiguous, outcomes = _ambiguous(whole or Summary())
    if ambiguous > rules.health.max_reject_share * outcomes:
        yield _unattributed(ambiguous)
    alone = figures.unmatched_a + figures.unmatched_b
    rejected = _faults(figures.rejected)
    records = rejected + figures.n + alone
    if rejected > rules.health.max_reject_share * records:
        yield _rejected(rejected, records, figures.rejected, rules)
    if figures.match_rate is not None and figures.match_rate < rules.health.min_match_rate:
        yield _unmatched(figures.match_rate, rules)
    if (plan := rules.treated_share) is not None and (n := figures.treated + figures.control):
        for count, share in ((figures.treated, plan), (figures.control, 1 - plan)):
            most = share + _tolerance(plan)
            if count and most < 1 and betainc(count, n - count + 1, most) < _SPLIT_P / 2:
                yield _mismatched(figures.treated, n, plan, plan)


def shifted_split(whole: Figures, latest: Iterable[tuple[str, Summary]]) -> Iterator[str]:
    """Yield a fault if the treated share in the most telling of the latest stretches is not that of the earlier events.

    Pooled over such a change, as in a ramp-up, the arms are of different times, and any drift looks like an effect.
    """
    total = whole.treated + whole.control
    parts = [(one.uplift, where) for where, one in latest if one.uplift and one.uplift.n < total]
    if not parts:
        return
    last, where = max(parts, key=lambda part: part[0].n * (total - part[0].n))
    share, earlier = whole.treated / total, total - last.n
    if last.weighted or not 0 < share < 1:
        return
    now, then, per_event = (
        last.treated / last.n,
        (whole.treated - last.treated) / earlier,
        share * (1 - share),
    )
    variance = (
        unit_design(_treated_buckets(last), per_event, last.n).effect * per_event * (1 / last.n + 1 / earlier)
    )
    if abs(now - then) > max(_SHIFT_ERRORS * math.sqrt(variance), _SHIFT_TOLERANCE * min(share, 1 - share)):
        yield (
            f"The treated share was {now:.1%} in {where} and {then:.1%} before, so the arms are of different times. "
            "Give each event its `propensity`, or judge a period with one split."
        )


def _without_uplift(summary: Summary) -> Summary:
    unknown = summary.tallies.get(OUTCOME_UNKNOWN, 0) + (summary.uplift.n if summary.uplift else 0)
    return structs.replace(
        summary,
        n=sum(kind.n for kind in (summary.pairs, summary.counts) if kind),
        uplift=None,
        tallies={**summary.tallies, OUTCOME_UNKNOWN: unknown},
        rows={kind: rows for kind, rows in summary.rows.items() if kind != "uplift"},
    )


def _is_zero(uplift: Uplift) -> bool:
    return uplift.outcome.low == uplift.outcome.high == 0


def _with_outcome(uplift: Uplift) -> float:
    """Count how many events at least have an outcome other than 0."""
    outcome = uplift.outcome
    square = outcome.mean * outcome.mean  # By Cauchy and Schwarz; exact for outcomes of 0 or 1
    total = square + outcome.squares / outcome.n
    return outcome.n * square / total if 0 < total < math.inf else 0.0


def _ambiguous(summary: Summary) -> tuple[int, int]:
    """Count the ambiguous outcomes and all outcomes, which may be only a small share of the records."""
    count = summary.tallies.get(AMBIGUOUS_OUTCOME, 0)
    return count, count + round(_with_outcome(summary.uplift) if summary.uplift else 0)


def _tolerance(share: float) -> float:
    return max(_SPLIT_TOLERANCE * min(share, 1 - share), _LEAST_TOLERANCE)


def _with_crossed(rejected: Mapping[str, int], interval: Summary) -> Mapping[str, int]:
    """Count as conflicts, already now, the people whose exposure to the other arm has yet to be scored."""
    crossed = interval.tallies.get(CROSSED, 0)
    return {**rejected, CONFLICT: crossed} if crossed > rejected.get(CONFLICT, 0) else rejected


def _faults(rejected: Mapping[str, int]) -> int:
    """Count the faulty records. Where ids are reused, repeats that agree, as 0s and 1s do, are lost events too."""
    conflicts, copies = rejected.get(CONFLICT, 0), rejected.get(DUPLICATE, 0)
    is_reused = conflicts >= max(_TELLING_CONFLICTS, _TELLING_SHARE * copies)
    return sum(faulty(rejected).values()) + is_reused * copies


def _rejected(faults: int, records: int, rejected: Mapping[str, int], rules: Rules) -> str:
    limit = rules.health.max_reject_share
    found = f"{faults:,} of {records:,} records were rejected, and the limit is {limit * 100:g}%."
    if 2 * rejected.get(CONFLICT, 0) <= sum(faulty(rejected).values()):
        return found
    return (
        f"{found} Ids come again with other values or in both arms. If the id of a pair is a user, map it to `unit` "
        "and not to `id` (for files, `--field unit=COLUMN`)."
    )


def _unattributed(count: int) -> str:
    return f"{count:,} outcomes were not credited to their exposures. {HINTS[AMBIGUOUS_OUTCOME]}"


def _unmatched(rate: float, rules: Rules) -> str:
    return f"Only {rate:.1%} of ids were paired, and the limit is {rules.health.min_match_rate * 100:g}%."


def _mismatched(treated: int, n: int, expected: float, plan: float | None) -> str:
    source = "the baseline's" if plan is None else "the planned"
    return f"{treated:,} of {n:,} uplift events were treated, against {source} {expected:.1%}."


def _treated_buckets(uplift: Uplift) -> Buckets | None:
    if uplift.units is None:
        return None
    sums = UnitSums.of(uplift.units.sums)
    sizes, (control, treated) = sums.n.sum(axis=1), sums.w.sum(axis=2)
    return sizes * treated / (control + treated).clip(1e-300), sizes

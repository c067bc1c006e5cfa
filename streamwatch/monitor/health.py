"""The health of one series' data: rejected records, halves without a partner, outcomes, and the arms' split."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct, field
from scipy.special import betainc

from streamwatch.events.reasons import CONFLICT, DUPLICATE, explain, faulty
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
_MISSING_OUTCOMES = 40  # far beyond chance, since rates vary through the day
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
    onset: Millis = 0

    @property
    def missing(self) -> float:
        return self.zeros * self.seen / self.n if self.n else 0.0

    def update(self, uplift: Uplift, start: Millis) -> None:
        outcome = uplift.outcome
        if outcome.low == outcome.high == 0:
            self.onset, self.zeros = self.onset if self.zeros else start, self.zeros + outcome.n
            return
        self.n, self.zeros = self.n + self.zeros + outcome.n, 0
        square = outcome.mean * outcome.mean  # By Cauchy and Schwarz; exact for outcomes of 0 or 1
        if 0 < (total := square + outcome.squares / outcome.n) < math.inf:
            self.seen += outcome.n * square / total


class Health(Struct):
    rejects: FaultRate = field(default_factory=FaultRate)
    matches: FaultRate = field(default_factory=FaultRate)
    split: Split = field(default_factory=Split)
    outcomes: Outcomes = field(default_factory=Outcomes)
    labels: Labels = field(default_factory=Labels)

    def update(self, interval: Summary, start: Millis, span: Millis, rules: Rules) -> None:
        if interval.tallies or self.rejects.alarm.suspicion or self.matches.alarm.suspicion or self.firing():
            tallies, health = interval.tallies, rules.health
            alone = tallies.get("unmatched_a", 0) + tallies.get("unmatched_b", 0)
            rejected = _faults(interval.rejected)
            self.rejects.update(
                rejected, rejected + interval.n + alone, health.max_reject_share, start, rules
            )
            ids = tallies.get("matched", 0) + alone or interval.n
            self.matches.update(alone, ids, 1 - health.min_match_rate, start, rules)
        self.labels.update(interval, start)
        if interval.uplift:
            self.split.update(interval.uplift, start, span, rules)
            self.outcomes.update(interval.uplift, start)

    def firing(self) -> dict[AlertName, Millis]:
        """Return the alerts that should be firing, with their onsets."""
        alarms: tuple[tuple[AlertName, Cusum], ...] = (
            ("HighRejectRate", self.rejects.alarm),
            ("LowMatchRate", self.matches.alarm),
            ("SampleRatioMismatch", self.split.few),
            ("SampleRatioMismatch", self.split.many),
        )
        onsets = {name: alarm.onset for name, alarm in alarms if alarm.firing}
        if self.outcomes.missing > _MISSING_OUTCOMES:
            onsets["NoOutcomes"] = self.outcomes.onset
        if self.labels.have_stopped:
            onsets["NoLabels"] = self.labels.onset
        return onsets

    def notice(self, name: AlertName, interval: Summary, window: Figures, rules: Rules) -> Notice:
        if name == "HighRejectRate":
            return Notice(
                _rejected(self.rejects.faults, self.rejects.records, window.rejected, rules),
                " ".join(["In the last window:", *explain(faulty(window.rejected))]),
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
                f"None of the last {self.outcomes.zeros:,} events had an outcome, where "
                f"{self.outcomes.missing:,.0f} were to be expected.",
                "Their producer may be down, or their ids may no longer match. The figures mean nothing meanwhile.",
            )
        seen, plan = interval.uplift, self.split.plan
        return Notice(
            _mismatched(seen.treated if seen else 0, seen.n if seen else 0, self.split.expected or 0.0, plan),
            "Assignment or logging loses events of one arm, which biases the figures. "
            "If the split was changed on purpose, set `treated_share` to the new one.",
        )


def faults_in(figures: Figures, rules: Rules) -> Iterator[str]:
    """Yield what is wrong with data that is looked at once."""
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


def _tolerance(share: float) -> float:
    return max(_SPLIT_TOLERANCE * min(share, 1 - share), _LEAST_TOLERANCE)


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

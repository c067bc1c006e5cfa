"""What the rollout gate finds in a series' events and alerts. `verdict.py` weighs the findings."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct

from streamwatch.monitor.confidence_sequence import FEWEST_EVENTS, Bounds, ConfidenceSequence
from streamwatch.monitor.health import faults_in, shifted_split
from streamwatch.monitor.readings import Buckets, Reading, level_of
from streamwatch.monitor.recent import (
    CURVE_EVENTS,
    RecentEvents,
    in_stretches,
    in_window,
    of_uplift,
    recent_loss,
    strict,
    tame,
)
from streamwatch.results import Alert, Cause, Estimate, Figures, Gate
from streamwatch.series import DISAGREEMENT
from streamwatch.settings.experiment import Rules
from streamwatch.stats import wild
from streamwatch.stats.figures import figures as figures_of
from streamwatch.stats.figures import score_span
from streamwatch.stats.quantiles import share_above
from streamwatch.stats.variance import Measured
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.moments import Moments
from streamwatch.verdict import Finding, decide
from streamwatch.watched import ALERTS, HEALTH_ALERTS, QUANTILES, STATISTICS, Statistic
from streamwatch.wording import brief, capital

BY_BOUNDS = ("worse", "requirement_missed")  # The causes of a failure that chance can bring about
MOST_METRICS = 1024  # That share an error rate
ENDED = Finding("ended", "The experiment has been ended.")

_UNFLATTERED = "mean without wild gains"
_TAMED = "ate without wild values"
_ALWAYS_KEPT = {*STATISTICS, _UNFLATTERED, _TAMED}  # The other sequences are of requirements.
_NOT_GATED = Finding("not_gated", "The disagreement is an early warning. The loss series have the verdicts.")


def fixed_sample_gate(
    figures: Figures, rules: Rules, latest: Iterable[tuple[str, Summary]] = (), whole: Summary | None = None
) -> Gate:
    """Decide the gate for data that is looked at once, from the ordinary intervals.

    `latest` are the named stretches at the end of the data. A loss in one of them holds a pass back.
    `whole` is the summary of the figures, to tell whether a pass rests on a wild value.
    """
    if (name := figures.main) == DISAGREEMENT:
        return decide([_NOT_GATED])
    estimate: Estimate | None = getattr(figures, name)
    latest = list(latest)
    faults = [
        Finding("data_fault", fault)
        for fault in chain(faults_in(figures, rules, whole), shifted_split(figures, latest))
    ]
    if estimate is None:
        return decide([_unknown(name, figures), *faults])
    lift = _against(name, estimate, least_lift(name, rules), f"{figures.confidence * 100:g}% interval")
    if figures.n < FEWEST_EVENTS:
        lift = _thin(figures.n)
    tails = (_tail_once(tail, least, figures) for tail, least in _requirements(rules))
    findings = [*faults, lift, *tails]
    is_flattered = False
    if lift.cause == "better":
        findings += _latest_losses(name, figures, latest, rules)
        if whole and figures.wild_value is not None and not (name == "mean" and rules.bounds):
            rest = (measured := tame(name, whole, rules)) and measured.interval(rules.confidence)
            is_flattered = not rest or _against(name, rest, least_lift(name, rules), "").cause != "better"
    if figures.wild_value is not None and (is_flattered or lift.cause == "undecided"):
        findings.append(_wild(figures.wild_value))
    return decide(findings)


def _latest_losses(
    name: Statistic, whole: Figures, latest: Iterable[tuple[str, Summary]], rules: Rules
) -> Iterator[Finding]:
    stretches = [(where, summary) for where, summary in latest if summary.n < whole.n]
    recent = in_stretches(name, stretches, whole, rules)
    yield from recent_loss(name, recent, least_lift(name, rules), getattr(whole, name).low)
    for tail, least in _requirements(rules):
        for where, summary in stretches:
            if _tail_once(tail, least, figures_of(summary, strict(rules))).cause == "requirement_missed":
                yield Finding("recent_loss", f"{_required(tail, least)} is missed in {where}.")
                break


def alert_finding(alert: Alert) -> Finding:
    """Say what an open alert means for the gate."""
    prefix = "" if alert.alert in HEALTH_ALERTS else f"{alert.alert} is firing. "
    return Finding(ALERTS[alert.alert].cause or "data_fault", prefix + alert.summary)


class Gatekeeper(Struct):
    """All that the gate knows of a version since it began, or since its baseline was reset."""

    sequences: dict[str, ConfidenceSequence] = {}  # by statistic, or by requirement
    spans: dict[Statistic, list[float]] = {}  # The two widest ranges of an interval's scores or outcomes
    wild_value: float | None = None  # The wildest that the confidence sequences hold
    recent: dict[Statistic, RecentEvents] = {}

    def add(
        self, reading: Reading, window: Summary, found: Figures, rules: Rules, on_time: Summary | None = None
    ) -> None:
        """Weigh a reading. If it holds late events, `on_time` has the others.

        `found` are the figures of the `window`, which shows what is wild even where an interval is thin.
        """
        if reading.kind == "predictions":
            return
        if seen := reading.differences:
            recent = window.differences(rules.higher_is_better) or seen
            limit = None if found.wild_value is None else wild.difference_limit(recent)
            if limit and (before := self._unflattered("mean")):  # A thin window alone makes much look wild.
                limit = max(limit, wild.FACTOR * max(-before.moments.low, before.moments.high))
            self._add_differences(seen, reading.buckets, limit)
            latest = on_time.differences(rules.higher_is_better) if on_time else seen
            if latest and limit:
                latest = wild.within(latest, -math.inf, limit)
            self._remember("mean", latest.d if latest else None, found)
            if not _exceeds(seen.d, limit):
                self._widen("mean", score_span(seen, None))
            if _exceeds(self.sequences["mean"].moments, limit):
                self._note_wild(found.wild_value)
            wanted = {_entry(tail, least): least for tail, least in _requirements(rules)}
            for dropped in self.sequences.keys() - _ALWAYS_KEPT - wanted.keys():
                del self.sequences[dropped]
            if reading.kind == "pairs":
                for entry, least in wanted.items():
                    self._enter(entry, *_reaching(seen, least))
        if reading.uplift and reading.kind == "unpaired":
            self._add_effect(reading, reading.uplift, window, found, rules, on_time)
        elif reading.uplift:
            moments = _of_events(reading.measured["qini"], reading.n)
            outcome = reading.uplift.outcome
            if found.wild_value in (outcome.low, outcome.high):
                self._note_wild(found.wild_value)
            self._widen("qini", outcome.high - outcome.low)
            self._enter("qini", moments, reading.buckets)
            self._remember("qini", _moments_of("qini", on_time, rules) if on_time else moments, found)

    def turn(self) -> None:
        """Mirror the evidence, because the better direction has changed."""
        self.recent = {name: events for name, events in self.recent.items() if name == "qini"}
        self.sequences = {
            name: sequence.mirrored() if name in ("mean", "ate", _TAMED) else sequence
            for name, sequence in self.sequences.items()
            if name in (*STATISTICS, _TAMED)
        }

    def findings(self, window: Summary, found: Figures, rules: Rules) -> Iterator[Finding]:
        name = self._judged_by(found)
        if name == DISAGREEMENT:
            yield _NOT_GATED
            return
        if getattr(found, name) is None:
            yield _unknown(name, found)
            return
        sequence, least = self.sequences.get(name), least_lift(name, rules)
        bounds = self._bounds(name, name, window, rules)
        if sequence is None or bounds is None:
            yield _thin(sequence.moments.n if sequence else 0)
            return
        basis = f"{rules.confidence * 100:g}% bounds over all {sequence.moments.n:,} events"
        lift = _against(name, bounds, least, basis)
        is_in_doubt = lift.cause == "undecided"
        # A wild gain neither blocks a pass nor earns one, unless declared bounds vouch for it. Leaving it out can
        # only lower the mean, so what passes without it passes with it.
        if name == "mean" and _UNFLATTERED in self.sequences:
            if (lower := self._bounds(name, _UNFLATTERED, window, rules)) and lower.low > least:
                bounds, sequence, is_in_doubt = lower, self.sequences[_UNFLATTERED], False
                lift = _against(name, lower, least, f"{basis} but for wild gains")
            elif lift.cause == "better":
                is_in_doubt = not rules.bounds
        elif name == "ate" and _TAMED in self.sequences:
            # A wild outcome can favour either arm, so a verdict stands only if it does without them too.
            rest = self._bounds(name, _TAMED, window, rules)
            sequence = self.sequences[_TAMED]
            is_in_doubt = is_in_doubt or not rest or _against(name, rest, least, "").cause != lift.cause
        yield lift
        if is_in_doubt and self.wild_value is not None:
            yield _wild(self.wild_value, " A reset of the baseline clears the gate of it.")
        events = self.recent.get(name) or RecentEvents()
        recent = chain(
            in_window(name, window, found, events.swing(found.n, found.n), rules),
            events.stretches(found.n, sequence.moments, least, rules),
        )
        yield from recent_loss(name, recent, least, bounds.low)
        for tail, needed in _requirements(rules):
            yield self._tail(tail, needed, found, rules)

    @property
    def totals(self) -> dict[Statistic, Moments]:
        """The moments of all events, for each statistic that they have."""
        return {name: self.sequences[name].moments for name in STATISTICS if name in self.sequences}

    def lift(self, window: Summary, found: Figures, rules: Rules) -> tuple[Statistic, Bounds, Moments] | None:
        """Give the statistic that decides, its bounds over all events, and their moments."""
        name = self._judged_by(found)
        bounds = self._bounds(name, name, window, rules)
        return (name, bounds, self.sequences[name].moments) if bounds else None

    def fails_among(self, window: Summary, found: Figures, rules: Rules) -> int:
        """Count among how many metrics a failure would stand, if they shared the error rate equally."""

        def is_in_doubt(metrics: int) -> bool:
            shared = rules.model_copy(update={"confidence": 1 - (1 - rules.confidence) / metrics})
            return not any(one.cause in BY_BOUNDS for one in self.findings(window, found, shared))

        if not is_in_doubt(MOST_METRICS):
            return MOST_METRICS
        return bisect_left(range(1, MOST_METRICS), True, key=is_in_doubt)

    def _judged_by(self, found: Figures) -> Statistic:
        """Events that have lost their scores do not make a series a plain test, with a verdict of another kind."""
        return "mean" if "mean" in self.sequences else "qini" if "qini" in self.sequences else found.main

    def _bounds(self, name: Statistic, entry: str, window: Summary, rules: Rules) -> Bounds | None:
        if (sequence := self.sequences.get(entry)) is None:
            return None
        widest, second = [*self.spans.get(name, ()), 0.0, 0.0][:2]
        # A sentinel in both arms says nothing of how large a difference can be.
        span = second if 0 < wild.FACTOR * second < widest else widest
        if name == "mean":
            low, high = (0.0, 1.0) if window.counted else rules.bounds or (0.0, 0.0)
            span = max(span, high - low, -sequence.moments.low, sequence.moments.high)
        return sequence.bounds(rules.confidence, span)

    def _add_differences(self, seen: Differences, buckets: Buckets | None, limit: float | None) -> None:
        has_wild_gain = limit is not None and seen.d.high > limit
        if has_wild_gain or _UNFLATTERED in self.sequences:
            if before := self._unflattered("mean"):
                self.sequences[_UNFLATTERED] = before
            if not (limit and has_wild_gain):
                self._enter(_UNFLATTERED, seen.d, buckets)
            elif rest := wild.within(seen, -math.inf, limit):
                self._enter(_UNFLATTERED, rest.d, None)
        self._enter("mean", seen.d, buckets)

    def _add_effect(
        self,
        reading: Reading,
        unpaired: Uplift,
        window: Summary,
        found: Figures,
        rules: Rules,
        on_time: Summary | None,
    ) -> None:
        limit = wild.outcome_limit(window.uplift if window.uplift and window.n > reading.n else unpaired)
        rest = wild.outcomes_within(unpaired, limit) if limit else unpaired
        moments, buckets = _of_events(reading.measured["ate"], reading.n), reading.buckets
        if buckets and not rules.higher_is_better:
            buckets = -buckets[0], buckets[1]
        tamed: Moments | None = moments
        if rest is not unpaired:
            self._note_wild(max(unpaired.outcome.low, unpaired.outcome.high, key=abs))
            tamed = _moments_of("ate", Summary(uplift=rest), rules, fewest=0)
        if rest is not unpaired or _TAMED in self.sequences:
            if before := self._unflattered("ate"):
                self.sequences[_TAMED] = before
            if tamed:
                self._enter(_TAMED, tamed, buckets if rest is unpaired else None)
        self._enter("ate", moments, buckets)
        if rest and (
            fewer := min(rest.treated, rest.control)
        ):  # An event of the smaller arm weighs the most.
            self._widen("ate", (rest.outcome.high - rest.outcome.low) * rest.n / fewer)
        self._remember("ate", _moments_of("ate", on_time, rules) if on_time else tamed, found)

    def _unflattered(self, name: Statistic) -> ConfidenceSequence | None:
        tamed = _UNFLATTERED if name == "mean" else _TAMED if name == "ate" else name
        return self.sequences.get(tamed) or self.sequences.get(name)

    def _remember(self, name: Statistic, on_time: Moments | None, found: Figures) -> None:
        events = self.recent.setdefault(name, RecentEvents())
        if on_time:
            events.add(on_time)
        if found.wild_value is None and (sequence := self._unflattered(name)):
            events.learn(found.n, sequence.moments)

    def _note_wild(self, value: float | None) -> None:
        self.wild_value = max(value or 0.0, self.wild_value or 0.0, key=abs)

    def _widen(self, name: Statistic, span: float) -> None:
        self.spans[name] = sorted([*self.spans.get(name, ()), span], reverse=True)[:2]

    def _enter(self, name: str, moments: Moments, buckets: Buckets | None) -> None:
        self.sequences[name] = ConfidenceSequence.after(self.sequences.get(name), moments, buckets)

    def _tail(self, tail: Statistic, least: float, window: Figures, rules: Rules) -> Finding:
        """A quantile reaches a value exactly when enough of the pairs do, and their share is a mean."""
        now = _tail_once(tail, least, window)
        sequence = self.sequences.get(_entry(tail, least))
        if sequence is None:
            return now if now.cause in ("undefined", "requirement_open") else _thin(0)
        if (bounds := sequence.bounds(rules.confidence, 1.0)) is None:
            return _thin(sequence.moments.n)
        level = level_of(tail, rules.alpha)
        shares = f"{bounds.value:.1%} of pairs reach it, and it takes {level * 100:g}%"
        subject = _required(tail, least)
        if bounds.high < level:
            return Finding("requirement_missed", f"{subject} is missed: {shares}.")
        if bounds.low <= level:
            return Finding("requirement_open", f"{subject} is not yet shown to hold: {shares}.")
        if now.cause == "requirement_missed":
            return Finding("recent_loss", f"{subject} holds overall, but not in the last window.")
        return Finding("better", f"{subject} holds.")


def _exceeds(moments: Moments, limit: float | None) -> bool:
    return limit is not None and max(-moments.low, moments.high) > limit


def _of_events(measured: Measured, n: int) -> Moments:
    """Express Qini or an effect as the mean of `n` events that would give it its variance."""
    return Moments(n, measured.value, (measured.variance or 0.0) * n**2, measured.value, measured.value)


def _moments_of(
    name: Statistic, summary: Summary, rules: Rules, fewest: int = CURVE_EVENTS
) -> Moments | None:
    uplift = summary.uplift
    measured = of_uplift(name, uplift, rules) if uplift and uplift.n >= fewest else None
    return _of_events(measured, uplift.n) if uplift and measured and measured.variance is not None else None


def _wild(value: float, remedy: str = "") -> Finding:
    return Finding("wild_value", f"The wild value {value:g} outweighs the other events.{remedy}")


def least_lift(name: Statistic, rules: Rules) -> float:
    """Give what a statistic has to clear for a pass."""
    return rules.gate.min_lift if name != "qini" else 0.0


def _requirements(rules: Rules) -> Iterator[tuple[Statistic, float]]:
    if rules.gate.min_ue is not None:
        yield "ue", rules.gate.min_ue
    if rules.gate.min_floor is not None:
        yield "floor", rules.gate.min_floor


def _required(tail: Statistic, least: float) -> str:
    return f"The required {STATISTICS[tail].phrase.removeprefix('the ')} of {brief(least)}"


def _entry(tail: Statistic, least: float) -> str:
    return f"{tail} {least!r}"


def _unknown(name: Statistic, figures: Figures) -> Finding:
    why = figures.absent.get(name, "there are no events")
    return Finding("undefined", f"{capital(STATISTICS[name].phrase)} is unknown: {why}.")


def _thin(n: int) -> Finding:
    return Finding("too_few", f"There are too few independent events to decide ({n:,} in all).")


def _against(name: Statistic, found: Estimate | Bounds, least: float, basis: str) -> Finding:
    low, high, is_tail = found.low, found.high, name in QUANTILES
    stated = f"{capital(STATISTICS[name].phrase)} is {brief(found.value)}"
    undecided: Cause = "requirement_open" if is_tail else "undecided"
    if low is None or high is None:
        return Finding(undecided, f"{stated}, but the events do not show how far off that can be.")
    stated += f" ({basis}: {brief(low)} to {brief(high)})"
    if low > least or (is_tail and low == least):
        return Finding("better", f"{stated}, which clears {brief(least)}.")
    if high < least:
        return Finding(
            "requirement_missed" if is_tail else "worse", f"{stated}, which is under {brief(least)}."
        )
    return Finding(undecided, f"{stated}, which is not shown to be above or under {brief(least)}.")


def _tail_once(tail: Statistic, least: float, figures: Figures) -> Finding:
    estimate: Estimate | None = getattr(figures, tail)
    if estimate is None:
        return _unknown(tail, figures)
    if figures.method == "beta-binomial":
        why = f"{STATISTICS[tail].phrase} of count events moves with their impressions"
        return Finding("undefined", f"`gate.min_{tail}` cannot be judged: {why}.")
    return _against(tail, estimate, least, f"{figures.confidence * 100:g}% interval")


def _reaching(differences: Differences, least: float) -> tuple[Moments, Buckets | None]:
    """Summarise a variable that is 1 for each pair whose d reaches `least`, and 0 for the others."""
    n, share = differences.n, share_above(differences, least).value
    buckets = None
    if differences.units:
        coarse = differences.units.histogram
        reached = coarse.low + coarse.high >= 2 * least
        buckets = coarse.sums[:, reached].sum(axis=1), coarse.sums.sum(axis=1)
    return Moments(n, share, n * share * (1 - share), 0.0, 1.0), buckets

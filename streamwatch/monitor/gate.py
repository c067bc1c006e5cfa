"""The rollout gate: pass, fail or inconclusive, with the reason."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from streamwatch.monitor.health import faults_at_one_look
from streamwatch.monitor.ledger import FEWEST_EVENTS, Bounds, Ledger
from streamwatch.monitor.readings import Buckets, Reading, level_of
from streamwatch.monitor.wording import NAMES, capital, number
from streamwatch.results import Estimate, Figures, Gate, Statistic, Verdict
from streamwatch.settings.experiment import Rules
from streamwatch.stats.figures import score_span
from streamwatch.stats.quantiles import share_above
from streamwatch.summary import Differences
from streamwatch.summary.moments import Moments


class Finding(NamedTuple):
    verdict: Verdict
    reason: str


def decide(findings: Sequence[Finding]) -> Gate:
    """Any failure fails, and it takes every finding to pass."""
    verdicts = {finding.verdict for finding in findings}
    order: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    verdict = next(each for each in order if each in verdicts)
    reasons = dict.fromkeys(finding.reason for finding in findings if finding.verdict == verdict)
    return Gate(verdict=verdict, reason=" ".join(reasons))


def one_look(figures: Figures, rules: Rules) -> Gate:
    """The gate for data that is looked at once, from the ordinary intervals."""
    name = _judged(figures)
    estimate: Estimate | None = getattr(figures, name)
    if estimate is None:
        return decide([_unknown(name, figures)])
    if faults := list(faults_at_one_look(figures, rules)):
        return decide([Finding("inconclusive", fault) for fault in faults])
    lift = _against(name, estimate, _least(name, rules), f"{figures.confidence * 100:g}% interval")
    if figures.n < FEWEST_EVENTS:
        lift = _thin(figures.n)
    return decide([lift, *(_tail_once(tail, least, figures) for tail, least in _requirements(rules))])


class Gatekeeper(Struct, array_like=True):
    """All that the gate knows of a version since it began."""

    ledgers: dict[str, Ledger] = {}  # by statistic, or by requirement
    spans: dict[Statistic, float] = {}

    def add(self, reading: Reading, rules: Rules) -> None:
        if seen := reading.differences:
            span = score_span(seen, (0.0, 1.0) if reading.kind == "counts" else rules.bounds)
            self.spans["mean"] = max(self.spans.get("mean", 0.0), span)
            self._enter("mean", seen.d, reading.buckets)
            wanted = {_entry(tail, least): least for tail, least in _requirements(rules)}
            self.ledgers = {
                name: ledger for name, ledger in self.ledgers.items() if name in wanted or name in NAMES
            }
            if reading.kind == "pairs":
                for entry, least in wanted.items():
                    self._enter(entry, *_reaching(seen, least))
        if reading.uplift:
            value, variance, _ = reading.measured["qini"]
            moments = Moments(reading.n, value, (variance or 0.0) * reading.n**2, value, value)
            outcome = reading.uplift.outcome
            self.spans["qini"] = max(self.spans.get("qini", 0.0), outcome.high - outcome.low)
            self._enter("qini", moments, reading.buckets)

    def turn(self) -> None:
        """The better direction has changed."""
        self.ledgers = {
            name: ledger.mirrored() if name == "mean" else ledger
            for name, ledger in self.ledgers.items()
            if name in NAMES
        }

    def findings(self, window: Figures, rules: Rules) -> list[Finding]:
        name = "mean" if "mean" in self.ledgers else _judged(window)
        if getattr(window, name) is None:
            return [_unknown(name, window)]
        ledger = self.ledgers.get(name)
        bounds = ledger.bounds(rules.confidence, self.spans[name]) if ledger else None
        if ledger is None or bounds is None:
            return [_thin(ledger.moments.n if ledger else window.n)]
        basis = f"{rules.confidence * 100:g}% bounds over all {ledger.moments.n:,} events of this version"
        return [
            _against(name, bounds, _least(name, rules), basis),
            *(self._tail(tail, least, window, rules) for tail, least in _requirements(rules)),
        ]

    def _enter(self, name: str, moments: Moments, buckets: Buckets | None) -> None:
        self.ledgers[name] = Ledger.after(self.ledgers.get(name), moments, buckets)

    def _tail(self, tail: Statistic, least: float, window: Figures, rules: Rules) -> Finding:
        """A quantile reaches a value exactly when enough of the pairs do, and their share is a mean."""
        now = _tail_once(tail, least, window)
        ledger = self.ledgers.get(_entry(tail, least))
        if ledger is None:
            return now if now.verdict == "inconclusive" else _thin(0)
        if (bounds := ledger.bounds(rules.confidence, 1.0)) is None:
            return _thin(ledger.moments.n)
        level = level_of(tail, rules.alpha)
        shares = f"{bounds.value:.1%} of pairs reach it, and it takes {level * 100:g}%"
        subject = f"The required {NAMES[tail].removeprefix('the ')} of {number(least)}"
        if bounds.high < level:
            return Finding("fail", f"{subject} is missed: {shares}.")
        if bounds.low <= level:
            return Finding("inconclusive", f"{subject} is not yet shown to hold: {shares}.")
        if now.verdict == "fail":
            return Finding("inconclusive", f"{subject} holds overall, but not in the last window.")
        return Finding("pass", f"{subject} holds.")


def _judged(figures: Figures) -> Statistic:
    return "qini" if figures.mean is None and figures.treated + figures.control else "mean"


def _least(name: Statistic, rules: Rules) -> float:
    return rules.gate.min_lift if name == "mean" else 0.0


def _requirements(rules: Rules) -> Iterator[tuple[Statistic, float]]:
    if rules.gate.min_ue is not None:
        yield "ue", rules.gate.min_ue
    if rules.gate.min_floor is not None:
        yield "floor", rules.gate.min_floor


def _entry(tail: Statistic, least: float) -> str:
    return f"{tail} {least!r}"


def _unknown(name: Statistic, figures: Figures) -> Finding:
    why = figures.absent.get(name, "there are no events")
    return Finding("inconclusive", f"{capital(NAMES[name])} is unknown: {why}.")


def _thin(n: int) -> Finding:
    return Finding("inconclusive", f"There are too few independent events to decide ({n:,} in all).")


def _against(name: Statistic, found: Estimate | Bounds, least: float, basis: str) -> Finding:
    low, high = found.low, found.high
    stated = f"{capital(NAMES[name])} is {number(found.value)}"
    if low is None or high is None:
        return Finding("inconclusive", f"{stated}, but the events do not show how far off that can be.")
    stated += f" ({basis}: {number(low)} to {number(high)})"
    if low > least or (name in ("ue", "floor") and low == least):
        return Finding("pass", f"{stated}, which clears {number(least)}.")
    if high < least:
        return Finding("fail", f"{stated}, which is under {number(least)}.")
    return Finding("inconclusive", f"{stated}, which is not shown to be above or under {number(least)}.")


def _tail_once(tail: Statistic, least: float, figures: Figures) -> Finding:
    estimate: Estimate | None = getattr(figures, tail)
    if estimate is None:
        return _unknown(tail, figures)
    if figures.method == "beta-binomial":
        why = f"{NAMES[tail]} of count events moves with their impressions"
        return Finding("inconclusive", f"`gate.min_{tail}` cannot be judged: {why}.")
    return _against(tail, estimate, least, f"{figures.confidence * 100:g}% interval")


def _reaching(differences: Differences, least: float) -> tuple[Moments, Buckets | None]:
    """Of 1 for each pair whose d is at least that, and 0 for the others."""
    n, share = differences.n, share_above(differences, least).value
    buckets = None
    if differences.units:
        coarse = differences.units.histogram
        reached = coarse.low + coarse.high >= 2 * least
        buckets = coarse.sums[:, reached].sum(axis=1), coarse.sums.sum(axis=1)
    return Moments(n, share, n * share * (1 - share), 0.0, 1.0), buckets

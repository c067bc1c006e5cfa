"""One verdict over all the metrics of a model.

It passes only if every metric does. A wrong pass then needs one of a metric that falls short, so no correction is due
(the intersection-union test). Any one metric can fail it, so for that they share the error rate (Bonferroni).
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

from streamwatch.monitor.gate import BY_BOUNDS, MOST_METRICS
from streamwatch.results import Cause, Gate, OverallGate
from streamwatch.verdict import because
from streamwatch.watched import ALERTS, AlertName
from streamwatch.wording import listing

_CAUSES = get_args(Cause)  # In their order of precedence


class MetricVerdict(NamedTuple):
    gate: Gate
    alerts: Iterable[AlertName]
    fails_among: int


def overall(metrics: Mapping[str, MetricVerdict]) -> OverallGate:
    """Weigh the metrics' verdicts. A sound failure of one stands, whatever is unknown about the others."""
    running = {name: one for name, one in metrics.items() if one.gate.cause != "ended"} or metrics
    gates = {name: _among(one, len(running)) for name, one in running.items()}
    found = {gate.verdict for gate in gates.values()}
    verdict = next(one for one in ("fail", "inconclusive", "pass") if one in found)
    deciding = {name: gate for name, gate in gates.items() if gate.verdict == verdict}
    by_reason: dict[str, list[str]] = {}
    for name, gate in deciding.items():
        by_reason.setdefault(gate.reason, []).append(name)
    first = min(deciding.values(), key=lambda gate: _CAUSES.index(gate.cause))
    return OverallGate(
        verdict=first.verdict,
        cause=first.cause,
        reason=" ".join(f"In {listing(names)}: {reason}" for reason, names in by_reason.items()),
        metrics={name: one.gate for name, one in metrics.items()},
    )


def _among(one: MetricVerdict, metrics: int) -> Gate:
    gate = one.gate
    is_by_bounds = gate.cause in BY_BOUNDS and not any(ALERTS[name].cause == "decayed" for name in one.alerts)
    if is_by_bounds and metrics > 1 and one.fails_among < min(metrics, MOST_METRICS):
        return because("undecided", f"{gate.reason} Among {metrics} metrics, that may still be chance.")
    return gate

"""The one place where findings become the gate's verdict."""

from collections.abc import Iterable
from typing import NamedTuple

from streamwatch.results import Cause, Gate, Verdict


class Finding(NamedTuple):
    cause: Cause
    reason: str


# The first row that has a finding decides, and its first cause that was found is the gate's.
_PRECEDENCE: tuple[tuple[Verdict, tuple[Cause, ...]], ...] = (
    ("inconclusive", ("not_ready", "unknown_series", "broken", "ended")),
    ("inconclusive", ("data_fault", "stale")),
    ("inconclusive", ("reset", "not_gated")),
    ("fail", ("worse", "decayed", "requirement_missed")),
    (
        "inconclusive",
        ("undefined", "recent_loss", "alert_open", "wild_value", "too_few", "undecided", "requirement_open"),
    ),
    ("pass", ("better",)),
)
_PLACES = {cause: (row, at) for row, (_, causes) in enumerate(_PRECEDENCE) for at, cause in enumerate(causes)}


def decide(findings: Iterable[Finding], earlier: Gate | None = None) -> Gate:
    """Weigh the findings, of which there has to be one unless an `earlier` verdict is given.

    Findings that come after a verdict, such as that its data has gone stale, replace it.
    """
    found = list(findings)
    if earlier and not found:
        return earlier
    if len(found) == 1:
        return because(*found[0])
    found.sort(key=lambda one: _PLACES[one.cause])
    row = _PLACES[found[0].cause][0]
    reasons = dict.fromkeys(one.reason for one in found if _PLACES[one.cause][0] == row)
    return Gate(verdict=_PRECEDENCE[row][0], cause=found[0].cause, reason=" ".join(reasons))


def because(cause: Cause, reason: str) -> Gate:
    """The verdict that follows from a single finding."""
    return Gate(verdict=_PRECEDENCE[_PLACES[cause][0]][0], cause=cause, reason=reason)


def held_back(gate: Gate, findings: Iterable[Finding]) -> Gate:
    """Weigh findings that stand in the way of a pass, and change no other verdict."""
    return decide(findings, gate) if gate.verdict == "pass" else gate

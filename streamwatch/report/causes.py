"""What each cause of a verdict means to a reader. Pages, headlines and advice all take their words from here."""

from typing import NamedTuple

from streamwatch.results import Cause, Gate, Verdict


class Words(NamedTuple):
    label: str  # Beside the verdict in a list
    finding: str  # Opens a headline; empty where the judged statistic says it all
    advice: str  # Empty where it depends on the figures


_WAIT = "Do not roll out yet"
CAUSES: dict[Cause, Words] = {
    "not_ready": Words(
        "daemon not ready",
        "There is no verdict while the daemon is not ready",
        f"{_WAIT}. See that the daemon runs and has caught up with its topics, then ask again.",
    ),
    "unknown_series": Words(
        "unknown series", "The daemon does not know this series", f"{_WAIT}. Check the series' name."
    ),
    "broken": Words(
        "series broken",
        "There is no verdict, because the series is broken",
        f"{_WAIT}. Reset the series' baseline, which drops what cannot be read and starts it afresh.",
    ),
    "ended": Words(
        "ended",
        "There is no verdict, because the experiment has been ended",
        "Decide by its last verdict before the end, or resume it.",
    ),
    "data_fault": Words(
        "faulty data",
        "There is no verdict, because the data is faulty",
        f"{_WAIT}. Mend the fault in the data that is named above, then judge again. Waiting will not cure it.",
    ),
    "stale": Words(
        "data overdue",
        "There is no verdict, because the data is stale",
        f"{_WAIT}. Find out why no usable events come: check the producer, the topic and rejected records.",
    ),
    "reset": Words(
        "just reset",
        "There is no verdict, because a reset has restarted the gate's evidence",
        f"{_WAIT}. Wait for the gate to judge the events that come after the reset.",
    ),
    "not_gated": Words(
        "warning only",
        "This series only gives an early warning, and has no verdict",
        "Decide by the experiment's loss series.",
    ),
    "worse": Words("under the bar", "", ""),
    "decayed": Words(
        "decayed",
        "The gate fails, because the result has decayed from its baseline",
        "Hold the rollout. Find what changed when the alert began, then retrain or roll back.",
    ),
    "requirement_missed": Words(
        "requirement missed",
        "The gate fails, because a required floor or upper envelope is missed",
        "Hold the rollout. Review the worst pairs, and repair the candidate until it meets the requirement.",
    ),
    "undefined": Words(
        "cannot be judged",
        "Something that the gate needs is unknown",
        "Make no decision from this. Supply the missing data and run the report again.",
    ),
    "recent_loss": Words(
        "recent loss",
        "The most recent data shows a loss",
        f"{_WAIT}. Find out what changed at the end: the good results before it may no longer hold.",
    ),
    "alert_open": Words(
        "alert open", "An open alert holds the gate back", f"{_WAIT}. Settle the alert that is named above."
    ),
    "wild_value": Words(
        "wild value",
        "A wild value outweighs the other events",
        f"{_WAIT}. Find out whether the wild value is a measurement. If not, mend its producer or declare bounds; "
        "then run the report again, or in the daemon reset the baseline.",
    ),
    "too_few": Words("too few events", "There are too few events to decide", f"{_WAIT}: collect more data."),
    "undecided": Words(
        "within chance",
        "",
        f"{_WAIT}: collect more data. Four times the events make the interval about half as wide.",
    ),
    "requirement_open": Words(
        "requirement open",
        "A required floor or upper envelope is not yet shown to hold",
        f"{_WAIT}: collect more data, until the requirement is shown to hold or to be missed.",
    ),
    "better": Words("clears the bar", "", ""),
}
# A store of format 1 has verdicts without a cause.
_UNRECORDED: dict[Verdict, Words] = {
    "pass": CAUSES["better"],
    "fail": Words("see its reason", "The gate fails", "Hold the rollout, and settle what is named above."),
    "inconclusive": Words("see its reason", "The gate is undecided", f"{_WAIT}. Settle what is named above."),
}


def words_for(gate: Gate) -> Words:
    return _UNRECORDED[gate.verdict] if gate.cause == "unrecorded" else CAUSES[gate.cause]

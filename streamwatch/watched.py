"""The statistics that are watched and the alerts that can fire, each declared once.

Settings, detectors, metrics, rules, dashboards, pages and reports all derive their lists from these two tables.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias


class AlertRule(NamedTuple):
    summary: str  # For Prometheus' rule, which does not know the figures
    # The cause that it gives the gate while it is open, if any. Only `decayed` fails the gate.
    cause: Literal["decayed", "alert_open", "data_fault", "stale", "not_ready"] | None = "data_fault"
    of_series: bool = True
    of_stream: bool = False
    is_critical: bool = False  # As is every alert that fails the gate

    @property
    def severity(self) -> str:
        return "critical" if self.is_critical or self.cause == "decayed" else "warning"


def _decay(subject: str, cause: Literal["decayed", "alert_open"] = "decayed") -> AlertRule:
    return AlertRule(f"{subject} is below its baseline by more than the margin.", cause)


def _stream(summary: str, cause: Literal["data_fault", "not_ready"] | None = None) -> AlertRule:
    return AlertRule(summary, cause, of_series=False, of_stream=True)


ALERTS = {
    "UEDecay": _decay("The upper envelope", "alert_open"),
    "FloorDecay": _decay("The floor"),
    "MeanDecay": _decay("The mean lift"),
    "AUUCDecay": _decay("AUUC or Qini"),
    "EffectDecay": _decay("The average effect"),
    "SegmentDecay": _decay("The mean lift or effect of a segment", "alert_open"),
    "VersionRegression": AlertRule("This version does worse than the one before it.", "alert_open"),
    "WorseThanA": AlertRule("B is worse than A over all its events.", "alert_open", is_critical=True),
    "DisagreementShift": AlertRule("B's disagreement with A has left its normal range.", "alert_open"),
    "StaleInput": AlertRule("Events have stopped coming.", "stale"),
    "ConsumerLag": _stream("streamwatch is behind its topics.", "not_ready"),
    "HighRejectRate": AlertRule("Too many records are being rejected.", of_stream=True),
    "LowMatchRate": AlertRule("Too many halves of pairs find no partner."),
    "NoOutcomes": AlertRule("Outcomes have stopped coming."),
    "NoLabels": AlertRule("Predictions go on, but their labels have stopped coming."),
    "SampleRatioMismatch": AlertRule("The treated share is not the one planned."),
    "LimitReached": _stream("A limit was reached, and data is being dropped."),
    "DataGap": _stream("Records were gone from Kafka before they were read.", "data_fault"),
    "BrokenSeries": _stream("A series cannot be read or evaluated, so it is not watched."),
    "UnusedOutcomes": _stream("Outcomes are read, but none meets an exposure."),
}
SILENCES = ("StaleInput", "NoLabels")  # These can fire between evaluations.
# These are about the data. The others are about B.
HEALTH_ALERTS = {name for name, rule in ALERTS.items() if rule.cause not in ("decayed", "alert_open")}


class Watched(NamedTuple):
    """A statistic. Its key in `STATISTICS` is also its field in `results.Figures`."""

    kind: Literal["pairs", "uplift", "unpaired", "predictions"]  # Of the events that it needs
    label: str  # As a heading
    phrase: str  # Within a sentence
    column: str | None  # Its heading in a terminal; None if it has no column in lists of series
    alert: str
    rank: int  # Of several that have fallen, the lowest is named.
    metric: str
    help: str
    stroke: tuple[
        str, str
    ]  # A colour of the style sheet and a dash, so that no meaning rests on colour alone
    reading: str = ""  # What a report says under its value, unless that depends on the figures
    # Which quantile of the differences it is, given alpha. The detector reads any other statistic as a mean.
    quantile: Callable[[float], float] | None = None


# fmt: off
STATISTICS = {
    "ue": Watched(
        "pairs", "Upper envelope", "the UE", "UE", "UEDecay", 5,
        "streamwatch_upper_envelope", "Upper envelope: the 1 - alpha quantile of B's advantage.", ("ue", "dash"),
        quantile=lambda alpha: 1 - alpha,
    ),
    "floor": Watched(
        "pairs", "Floor", "the floor", "Floor", "FloorDecay", 2,
        "streamwatch_floor", "Floor: the alpha quantile of B's advantage.", ("floor", "dot"),
        quantile=lambda alpha: alpha,
    ),
    "mean": Watched(
        "pairs", "Mean lift", "the mean lift", "Mean", "MeanDecay", 1,
        "streamwatch_mean_lift", "Mean of B's advantage.", ("mean", "solid"),
        "B's average gain over A: the figure to decide by.",
    ),
    "auuc": Watched(
        "uplift", "AUUC", "AUUC", "AUUC", "AUUCDecay", 4,
        "streamwatch_auuc", "Area under the uplift curve.", ("uplift", "solid"),
        "Extra outcome per head of the population, averaged over every share of it that could be targeted.",
    ),
    "qini": Watched(
        "uplift", "Qini", "Qini", None, "AUUCDecay", 3,
        "streamwatch_qini", "Qini: what the uplift ranking gains over a random one.", ("ue", "dash"),
        "The part of the AUUC that random targeting would not earn: the worth of the score.",
    ),
    "ate": Watched(
        "unpaired", "Average effect", "the average effect", None, "EffectDecay", 6,
        "streamwatch_average_effect", "Average treatment effect: the treated arm's gain in mean outcome.",
        ("mean", "solid"), "The treated arm's gain in mean outcome over the control: the figure to decide by.",
    ),
    "disagreement": Watched(
        "predictions", "Disagreement", "B's disagreement with A", None, "DisagreementShift", 7,
        "streamwatch_disagreement", "Mean distance between the two models' predictions. It needs no label.",
        ("uplift", "solid"),
        "The mean distance between the two models' predictions; of class names, the share that differ.",
    ),
}
# fmt: on
QUANTILES = {name: one.quantile for name, one in STATISTICS.items() if one.quantile}
COLUMNS = {name: one.column for name, one in STATISTICS.items() if one.column}

if TYPE_CHECKING:
    Statistic: TypeAlias = str
    AlertName: TypeAlias = str
else:  # Records, stored state and the API's schema accept only the names in the tables.
    Statistic, AlertName = Literal[*STATISTICS], Literal[*ALERTS]


def of_kind(kind: str) -> tuple[Statistic, ...]:
    return tuple(name for name, one in STATISTICS.items() if one.kind == kind)

"""What streamwatch publishes: the same records in the API, the command line, the store and messages."""

from datetime import datetime
from functools import cache
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from streamwatch.series import SeriesKey
from streamwatch.watched import AlertName, Statistic

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
Scope: TypeAlias = Literal["concentrated", "everywhere", "mix", "unclear"]
# Why the gate says what it says. `verdict.py` has the verdict of each, and which comes first.
Cause: TypeAlias = Literal[
    "not_ready",
    "unknown_series",
    "broken",
    "ended",
    "data_fault",
    "stale",
    "reset",
    "worse",
    "decayed",
    "requirement_missed",
    "not_gated",
    "undefined",
    "recent_loss",
    "alert_open",
    "wild_value",
    "too_few",
    "undecided",
    "requirement_open",
    "better",
    "unrecorded",
]
# How an alert came to an end, and the words for that. Only the first means that the data got better.
Ending: TypeAlias = Literal[
    "recovered",
    "superseded",
    "reset",
    "ended",
    "forgotten",
    "reconfigured",
    "replaced",
    "unwatched",
    "rewound",
]
ENDINGS: dict[Ending, str] = {
    "recovered": "resolved",
    "superseded": "superseded",
    "reset": "closed by a reset",
    "ended": "closed with the experiment",
    "forgotten": "forgotten",
    "reconfigured": "closed by new settings",
    "replaced": "replaced",
    "unwatched": "no longer watched",
    "rewound": "withdrawn by a rewind",
}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def of_valid(cls, fields: dict[str, Any]) -> Self:
        """Make a record of all its fields, in their order, as unpickling does: without validating them again."""
        record = cls.__new__(cls)
        unused = {"__pydantic_extra__": None, "__pydantic_private__": None}
        record.__setstate__({"__dict__": fields, "__pydantic_fields_set__": _names(cls), **unused})
        return record


@cache
def _names(record: type[Record]) -> set[str]:
    return set(record.model_fields)


class Estimate(Record):
    """A value with its confidence interval. A side that the data cannot bound is null."""

    value: float
    low: float | None
    high: float | None

    def side(self, line: float = 0) -> int:
        """Return 1 or -1 where the whole interval lies on that side of the line, and else 0."""
        if self.low is not None and self.low > line:
            return 1
        return -1 if self.high is not None and self.high < line else 0


class Gate(Record):
    verdict: Verdict
    cause: Cause = Field("unrecorded", description="`unrecorded` in verdicts from a store of format 1")
    reason: str


class OverallGate(Gate):
    """The verdict over several metrics."""

    metrics: dict[str, Gate] = Field(description="Each one's own verdict")


class SeriesRecord(Record):
    experiment: str
    metric: str
    version: str
    challenger: str = ""

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.experiment, self.metric, self.version, self.challenger)


class Figures(Record):
    """The statistics of a set of events. Differences are oriented so that positive favours B."""

    n: int = Field(0, description="Events counted; a record that is both a pair and an uplift event is one")
    ue: Estimate | None = None
    floor: Estimate | None = None
    mean: Estimate | None = None
    auuc: Estimate | None = None
    qini: Estimate | None = None
    ate: Estimate | None = Field(None, description="Average treatment effect")
    disagreement: Estimate | None = Field(None, description="Mean distance between A's and B's predictions")
    absent: dict[Statistic, str] = Field({}, description="Why each null statistic is undefined")
    method: Literal["empirical", "beta-binomial"] | None = Field(None, description="Of the UE and floor")
    alpha: float = 0.05
    confidence: float = 0.95
    mean_a: float | None = None
    mean_b: float | None = None
    std: float | None = Field(None, description="Sample standard deviation of the differences")
    wins: int = 0
    ties: int = 0
    losses: int = 0
    t_test_p: float | None = None
    observed_range: tuple[float, float] | None = Field(None, description="Of both arms' scores")
    wild_value: float | None = Field(None, description="A score or outcome that dwarfs the others")
    treated: int = 0
    control: int = 0
    unscored: int = Field(0, description="Of the treated and controls, those without an uplift score")
    match_rate: float | None = Field(None, description="Share of ids that arrived as halves and were paired")
    unmatched_a: int = 0
    unmatched_b: int = 0
    labelled_share: float | None = Field(None, description="Share of the predictions whose label has come")
    label_delay_seconds: float | None = Field(None, description="Mean time from a prediction to its label")
    rejected: dict[str, int] = Field({}, description="Records of this series that were set aside, by reason")
    notes: list[str] = []

    @property
    def is_unpaired(self) -> bool:
        """Whether these are the events of a plain randomised test, none of which has an uplift score."""
        return 0 < self.unscored == self.treated + self.control

    @property
    def main(self) -> Statistic:
        """The statistic that stands for these events, and that the gate decides by if it decides at all."""
        if self.disagreement:
            return "disagreement"
        if self.mean or not self.treated + self.control:
            return "mean"
        return "ate" if self.is_unpaired else "qini"

    def listed(self, column: Statistic) -> Statistic:
        """Say what a list of series shows in a column: under the mean lift, any main statistic that is a mean."""
        return self.main if column == "mean" and self.main != "qini" else column


class Result(Figures, SeriesRecord):
    gate: Gate


class Reference(Record):
    """What a statistic is held against: a fall to `value - margin` is never decay."""

    value: float
    margin: float


class Range(Record):
    low: float
    high: float


class Baseline(Record):
    state: Literal["warming_up", "learning", "pinned", "configured"]
    intervals: int = Field(description="Intervals learnt so far")
    progress: float = Field(description="Of the warm-up, from 0 to 1")
    references: dict[Statistic, Reference] = {}


class Evaluation(Result):
    """The result of the window that ends at `time`."""

    type: Literal["evaluation"] = "evaluation"
    time: datetime
    baseline: Baseline
    normal: dict[Statistic, Range] = Field(
        {}, description="The values that are normal for a window of this series with this many events"
    )
    alerts: list[AlertName] = Field([], description="Those firing")
    late: int = Field(0, description="Of `n`, the events that came after their interval was evaluated")


class SegmentStatus(Record):
    """A value of a segment field that is watched, with its figures in the last window."""

    value: str | None = Field(description="Null for the events that lack the field")
    state: Literal["decayed", "watched", "warming_up"]
    n: int
    mean: Estimate | None = Field(
        description="Its mean lift, or its effect in a plain test; null for fewer than 10 events"
    )
    baseline: Reference | None


class FieldStatus(Record):
    field: str
    segments: list[SegmentStatus] = Field(description="Those that have decayed, and then the commonest first")
    left_out: int = Field(description="The window's events whose values are not watched")


class SegmentMove(Record):
    """A segment's mean lift, or its effect in a plain test, since the onset of a fall."""

    field: str
    value: str | None = Field(description="Null for the events that lack the field, and if `is_rest`")
    is_rest: bool = Field(False, description="It stands for all the values that are not watched")
    share: float = Field(description="Of the series' events")
    before: float | None = Field(description="Its baseline; null if it had none when the fall began")
    after: float


class Where(Record):
    """Where a fall lies. With `mix`, the shares of the segments changed and none got worse."""

    scope: Scope
    field: str
    segments: list[SegmentMove] = Field(description="The costliest first. With `unclear`, a lead at most")


class Member(Record):
    """One of the alerts of an incident."""

    metric: str
    alert: AlertName
    id: str
    summary: str
    started: datetime
    ended: datetime | None = None
    ending: Ending | None = None


class Alert(SeriesRecord):
    """An alert that starts or ends. One about the whole stream has an empty `experiment`."""

    type: Literal["alert"] = "alert"
    time: datetime = Field(description="Event time of this change")
    alert: AlertName
    state: Literal["firing", "resolved"]
    ending: Ending | None = Field(None, description="Why it is resolved; null in records of format 1")
    id: str = Field(description="The same when it fires and when it resolves, on every replica and replay")
    started: datetime
    summary: str = Field(description="One line")
    description: str = Field("", description="What someone woken by the alert needs to know")
    statistic: Statistic | None = None
    baseline: Reference | None = None
    current: Estimate | None = None
    n: int | None = None
    onset: datetime | None = Field(None, description="When the change probably began")
    where: Where | None = Field(None, description="In which segments the fall lies, if they can tell")
    incident: str = Field("", description="The id that the alerts of one incident share")
    joins: bool = Field(
        False, description="Its incident had an alert before it, so it is no message by itself"
    )
    members: tuple[Member, ...] = Field(
        (), description="All the incident's alerts, where this one stands for them"
    )

    @property
    def change(self) -> str:
        """What has happened to the alert, in words that take no other ending for a recovery."""
        return ENDINGS[self.ending] if self.ending else self.state


class Incident(Record):
    """An incident, or one alert of it, from when it fired until it ended."""

    firing: Alert
    resolved: Alert | None


class Trigger(SeriesRecord):
    """The one retraining signal of a model that has decayed. Its `metric` is the first that called for it."""

    type: Literal["retrain"] = "retrain"
    time: datetime
    id: str = Field(description="The same on every retry, replica and replay")
    incident: str = ""
    metrics: list[str] = Field([], description="All that have decayed")
    alerts: list[AlertName]
    alert_ids: list[str]
    summary: str
    data_from: datetime = Field(description="Estimated onset of the decay")
    data_to: datetime


Message: TypeAlias = Alert | Trigger

"""Results about paired scores."""

from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from streamwatch.results import Estimate, Record


class Distribution(Record):
    """A histogram of the differences, with bins of one width. Far outliers are only counted."""

    edges: list[float] = Field(description="One more than `counts`")
    counts: list[int]
    below: int = Field(description="Pairs under the first edge")
    above: int = Field(description="Pairs over the last edge")


class Resampled(Record):
    """The distribution of a quantile over all resamples with replacement."""

    median: float
    low: float = Field(description="Of the percentile interval")
    high: float
    standard_error: float
    p95: float = Field(description="The 95th percentile of the resampled values")
    values: list[float] | None = Field(None, description="Seeded draws from it, on request")


class Bootstrap(Record):
    ue: Resampled
    floor: Resampled


class Tails(Record):
    alpha: float
    ue: Estimate
    floor: Estimate


class Pair(Record):
    id: str | None
    time: datetime | None
    score_a: float
    score_b: float
    difference: float
    segments: dict[str, str]


class SegmentShare(Record):
    field: str
    value: str
    share: float = Field(description="Among the pairs in this stretch of A's score")
    overall: float = Field(description="Among all pairs")


class EnvelopePoint(Record):
    x: float = Field(description="A's score")
    n: int = Field(description="Pairs that have an A score this near")
    upper: Estimate = Field(description="The high quantile of B's score, with its pointwise band")
    lower: Estimate = Field(description="The matching low quantile")
    thin: bool = Field(description="It had to borrow its nearest pairs")
    makeup: list[SegmentShare] = Field([], description="The commonest segments here")


class Observation(Record):
    kind: Literal["above", "below", "steep", "flat", "dip"]
    start: float = Field(description="Of the stretch of A's score")
    end: float
    place: str = Field(description="That stretch, in words")
    claim: str = Field(description="What holds there; it names no segment")
    segments: list[SegmentShare] = Field([], description="Those over-represented beyond chance")

    @computed_field(description="Whole sentences, which name any `segments`")  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        named = ", ".join(
            f"{s.field} = {s.value} ({s.share:.0%} against {s.overall:.0%} overall)" for s in self.segments
        )
        sentence = f"Where A scores {self.place}, {self.claim}"
        return f"{sentence} Over-represented there: {named}." if named else sentence


class SegmentCurve(Record):
    value: str
    n: int
    upper: list[float | None] = Field(description="At each point's x; null where the segment is thin")


class SegmentCurves(Record):
    field: str
    curves: list[SegmentCurve]
    mean: list[float | None]
    spread: list[float | None] = Field(description="Standard deviation between the curves")


class Scatter(Record):
    score_a: list[float]
    score_b: list[float]


class Envelope(Record):
    """In raw scores: where lower is better, `lower` is B's good side."""

    n: int
    quantile: float = Field(description="Of `upper`; `lower` is at one minus it")
    method: Literal["window", "bins"]
    half_width: float = Field(description="Of a window or bin, in A's score; windows narrow at its ends")
    bounds: tuple[float, float] = Field(description="Declared, else observed")
    points: list[EnvelopePoint]
    readings: list[Observation]
    scatter: Scatter = Field(description="A uniform sample of at most 2,000 pairs")
    by_segment: list[SegmentCurves] = Field([])


class JointBound(Record):
    metric: str
    ue: float
    floor: float
    marginal_ue: float = Field(description="Of this metric alone")
    marginal_floor: float


class Joint(Record):
    """For 1 - alpha of the ids, every metric is at most its `ue`; likewise at least its `floor`."""

    n: int = Field(description="Ids that have every metric")
    alpha: float
    ue_level: float = Field(description="The common marginal level of the UEs")
    floor_level: float
    bounds: list[JointBound]


class TimePoint(Record):
    time: datetime = Field(description="The slice's start")
    elapsed: float = Field(description="Seconds from the first slice's start to this one's mean time")
    n: int
    ue: Estimate
    floor: Estimate
    mean: Estimate
    retained: float | None = Field(description="UE over the first UE, where that is positive")


class Temporal(Record):
    points: list[TimePoint]
    declining: bool = Field(description="The UE falls beyond chance")
    half_life: Estimate | None = Field(None, description="Seconds; only where an exponential decline fits")
    threshold: float | None = None
    time_to_threshold: Estimate | None = Field(None, description="Seconds from the first slice's start")
    reading: str


class ChallengerGap(Record):
    first: str
    second: str
    n: int = Field(description="Ids that both have")
    gap: Estimate | None = Field(
        description="The first's mean gain over the second on those; null without any"
    )

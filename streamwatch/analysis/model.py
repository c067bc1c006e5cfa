"""An analysis of one series, and a report of several. The parts are defined in `stats.records`."""

from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args

from pydantic import Field, FieldSerializationInfo, field_serializer

from streamwatch.errors import InputError
from streamwatch.results import Alert, Figures, Gate, Range, Record, Result
from streamwatch.series import SeriesKey
from streamwatch.stats.records.pairs import (
    Bootstrap,
    ChallengerGap,
    Distribution,
    Envelope,
    Joint,
    Pair,
    Tails,
    Temporal,
)
from streamwatch.stats.records.uplift import (
    Balance,
    BusinessValue,
    Causal,
    Cutoff,
    Deciles,
    Gain,
    ModelComparison,
    Normalisations,
    Truncated,
    UpliftSlice,
)

SeriesPart: TypeAlias = Literal[
    "distribution",
    "bootstrap",
    "sensitivity",
    "worst_pairs",
    "envelope",
    "temporal",
    "segments",
    "gain",
    "normalisations",
    "deciles",
    "balance",
    "truncated",
    "time_slices",
    "cutoff",
    "causal",
    "value",
]
SpanningPart: TypeAlias = Literal["joint", "comparisons", "ranking"]
Part: TypeAlias = Literal[SeriesPart, SpanningPart]
ALL_PARTS: tuple[Part, ...] = get_args(Part)


class Segment(Record):
    field: str
    value: str | None = Field(description="Null for the events that lack the field")
    share: float = Field(description="Of the series' events")
    figures: Figures
    loses: bool = Field(False, description="Negative beyond chance, allowing for the number of segments")


class LeftOut(Record):
    """The values of a segment field that are not listed."""

    field: str
    values: int
    events: int
    suspects: int = Field(
        0, description="Of the values, those that seem to lose but were too many to confirm"
    )
    untested: int = Field(
        0, description="Of the events, those of further values that summaries had no room for"
    )


class OpenAlert(Record):
    firing: Alert
    ended: datetime | None = Field(description="Null while it is still open")


class Judged(Record):
    """What the daemon made of a series at the end of a stored range."""

    as_of: datetime | None = Field(description="The end of the range; null where that is now")
    time: datetime | None = Field(description="The end of the last window evaluated by then")
    figures: Figures | None = Field(description="Of that window")
    blocked_then: Gate | None = Field(description="The verdict at the end of the range; null for a pass")
    blocked_now: Gate | None = Field(description="The verdict now; null for a pass")
    incidents: list[OpenAlert] = Field(description="Those open at the end of the range")


class Analysis(Record):
    """A part is null if it was not asked for, or for the reason in `absent`."""

    result: Result
    daemon: Judged | None = Field(None, description="Only in a report from the store")
    higher_is_better: bool = True
    absent: dict[SeriesPart, str] = Field({}, description="Why each part that was asked for is null")
    sampled: dict[SeriesPart, int] = Field({}, description="Parts drawn from the reservoir, with its rows")
    without_wild: list[SeriesPart] = Field(
        [], description="Parts that leave wild values out, to stay legible"
    )

    distribution: Distribution | None = None
    bootstrap: Bootstrap | None = None
    sensitivity: list[Tails] | None = None
    worst_pairs: list[Pair] | None = Field(None, description="Losses at or under the floor, worst first")
    envelope: Envelope | None = None
    temporal: Temporal | None = None
    segments: list[Segment] | None = Field(
        None, description="The 20 commonest values of each field, and up to 20 more that lose"
    )
    segment_tails_from: int | None = Field(
        None, description="Rows sampled for the segments' UE and floor, if not all"
    )
    segments_left_out: list[LeftOut] = Field([])
    gain: Gain | None = None
    normalisations: Normalisations | None = None
    deciles: Deciles | None = None
    balance: Balance | None = None
    truncated: Truncated | None = None
    time_slices: list[UpliftSlice] | None = None
    cutoff: Cutoff | None = None
    causal: Causal | None = None
    value: BusinessValue | None = None

    @property
    def drift(self) -> Range | None:
        """The range of the time slices' mean lifts, if they differ by more than chance."""
        # By chance, one slice's interval in twenty misses the overall mean; hardly ever do a quarter.
        overall, means = (
            self.result.mean,
            [spot.mean for spot in self.temporal.points] if self.temporal else [],
        )
        missing = sum(mean.side(overall.value) != 0 for mean in means) if overall else 0
        if missing < 3 or missing <= 5 * (1 - self.result.confidence) * len(means):
            return None
        return Range(low=min(mean.value for mean in means), high=max(mean.value for mean in means))


class JointEnvelope(Joint):
    experiment: str
    version: str
    challenger: str = ""
    sampled: bool = Field(description="Drawn from the reservoirs")


class Comparison(ModelComparison):
    """Uplift series of one experiment that have the same ids, arms and outcomes."""

    experiment: str
    series: list[SeriesKey] = Field(description="In the order of `models`")
    sampled: bool = Field(description="Drawn from the reservoirs")


class Ranking(Record):
    """The challengers of one experiment, metric and version."""

    series: list[SeriesKey] = Field(description="The best first")
    gaps: list[ChallengerGap] = Field(description="Their intervals hold all at once")
    sampled: bool = Field(description="The gaps are drawn from the reservoirs")


class Spanning(Record):
    """What takes more than one series."""

    joint: list[JointEnvelope] = Field([])
    comparisons: list[Comparison] = Field([])
    rankings: list[Ranking] = Field([])


class ScoreMapping(Record):
    """A score field that was mapped to [0, 1] before anything was computed."""

    match: list[str] = Field(description="The topics or files that it applies to")
    field: str
    scale: Literal["sigmoid", "min-max"]
    min: float | None = None
    max: float | None = None


class Report(Spanning):
    """Serialised, each result has the fields of `Result` at its top level and any parts under `analysis`."""

    results: list[Analysis]
    rejected: dict[str, int]
    run_id: str = Field(description="A hash of the input, settings, options and code version")
    input_sha256: str
    seed: int
    code_version: str
    settings: dict[str, Any] = Field(description="Those that bear on the numbers; never a secret")
    options: dict[str, Any]
    score_mappings: list[ScoreMapping] = Field([])

    @property
    def only(self) -> Analysis:
        """The analysis of an input with one series."""
        if len(self.results) != 1:
            names = ", ".join(str(analysis.result.key) for analysis in self.results[:20])
            raise InputError(f"there are {len(self.results)} series ({names}); pick one from `results`")
        return self.results[0]

    @field_serializer("results")
    def _flat(self, results: list[Analysis], info: FieldSerializationInfo) -> list[dict[str, Any]]:
        flat = []
        for analysis in results:
            parts = analysis.model_dump(mode=info.mode)
            result, daemon = parts.pop("result"), parts.pop("daemon")
            result |= {"daemon": daemon} if daemon else {}
            asked = analysis.absent or any(parts[part] is not None for part in get_args(SeriesPart))
            flat.append(result | {"analysis": parts} if asked else result)
        return flat

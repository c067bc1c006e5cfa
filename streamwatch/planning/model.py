"""What a plan is asked, and what it answers."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from streamwatch.errors import InputError
from streamwatch.results import Estimate, Record, SeriesRecord
from streamwatch.settings.base import listed
from streamwatch.times import DAY, parse_duration
from streamwatch.watched import AlertName, Statistic

Phase: TypeAlias = Literal["early", "settled"]
Planting: TypeAlias = Literal["shift", "step", "outcomes", "ranking"]

_UNITS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w"}


class Amount(Record):
    """An amount of lift: in score units, or as a share of the lift in the data."""

    value: float
    is_share: bool = False

    def given(self, lift: float) -> float:
        return self.value * lift if self.is_share else self.value


def _amounts(given: Iterable[object]) -> list[Amount]:
    texts = [part.strip() for one in given for part in str(one).split(",")]
    try:
        return [
            Amount(value=float(text[:-1]) / 100, is_share=True)
            if text.endswith("%")
            else Amount(value=float(text))
            for text in texts
        ]
    except ValueError:
        raise ValueError("expected a number in score units, or a share of the lift such as 50%") from None


_Amounts: TypeAlias = Annotated[list[Amount], BeforeValidator(_amounts), BeforeValidator(listed)]


class Question(Record):
    model_config = ConfigDict(extra="forbid")

    rate: float | None = Field(None, description="Events a day in each series")
    fall: _Amounts = Field([], description="A range of sizes if empty")
    lift: _Amounts = Field([], description="For the gate")
    seed: int = Field(0, ge=0)

    @field_validator("rate", mode="plain")
    @classmethod
    def _per_day(cls, rate: Any) -> float | None:
        if rate is None:
            return None
        found = re.fullmatch(r"([\d_.e]+)\s*/\s*([\d.]*)\s*([a-z]+)", str(rate).strip())
        try:
            events, times, unit = found.groups() if found else ("", "", "")
            per_day = float(events) * DAY / parse_duration((times or "1") + _UNITS.get(unit, unit))
        except (ValueError, ZeroDivisionError):
            raise ValueError("expected events per unit of time, such as 5000/day, 20/s or 300/5m") from None
        if not 1 <= per_day <= 1e12:
            raise ValueError("expected at least one event a day, and at most ten million a second")
        return per_day

    @field_validator("fall")
    @classmethod
    def _downward(cls, falls: list[Amount]) -> list[Amount]:
        if any(fall.value <= 0 for fall in falls):
            raise ValueError("expected the size of the fall, which is above 0")
        return falls


class Wait(Record):
    """How long something took in the trials. A time is null where it lies beyond the horizon."""

    median_seconds: float | None
    p90_seconds: float | None = Field(description="Nine trials in ten took no longer")
    share: float | None = Field(
        description="Of the trials, those that ended within the horizon; null if none was run"
    )


class Catch(Wait):
    alert: AlertName | None = Field(description="The alert that most often fired first")


class Fall(Record):
    size: float = Field(description="By how much the statistic falls, in score units")
    early: Catch | None = Field(description="While margins are wide; null for a series that is past that")
    settled: Catch | None = Field(
        description="From the third week on; null if alerts were open without any fall"
    )


class GatePass(Wait):
    lift: float


class SeriesPlan(SeriesRecord):
    statistic: Statistic = Field(description="The one that falls, and that the gate decides by")
    lift: Estimate = Field(description="That statistic in the data")
    std: float = Field(description="Its standard deviation for one event")
    n: int = Field(description="Events in the data")
    events_per_day: float
    interval_seconds: float = Field(description="`evaluate_every`, the shortest time that there is")
    history_seconds: float | None = Field(description="Of traffic played in order; null if drawn at random")
    planting: Planting = Field(description="How a fall is put into the events")
    is_running: bool = Field(description="Times count from the stored state, and not from a launch")
    warm_up_seconds: float | None = Field(description="Until it has a baseline; null if over two weeks")
    fall_horizon_seconds: float
    falls: list[Fall] = Field(description="The largest first")
    min_lift: float = Field(description="What the gate has to see cleared")
    gate_horizon_seconds: float
    gate: list[GatePass] = Field(description="The time to the first pass, at each true lift")
    notes: list[str]


class Refusal(SeriesRecord):
    reason: str


class Plan(Record):
    series: list[SeriesPlan]
    refused: list[Refusal]

    @classmethod
    def of(cls, answers: Iterable[SeriesPlan | Refusal]) -> Self:
        """Gather the answers, or raise `InputError` if no series has a plan."""
        taken = list(answers)
        refused = [one for one in taken if isinstance(one, Refusal)]
        if len(refused) == len(taken):
            reasons = (f"no plan for {one.key}: {one.reason}" for one in refused[:10])
            raise InputError("\n".join(reasons) or "there are no events to plan with")
        return cls(series=[one for one in taken if isinstance(one, SeriesPlan)], refused=refused)

    @property
    def only(self) -> SeriesPlan:
        """The plan of an input with one series."""
        if len(self.series) != 1:
            raise InputError(f"there are {len(self.series)} series; pick one from `series`")
        return self.series[0]

"""How a series is watched: decay detection, data health and the gate."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from streamwatch.series import DISAGREEMENT
from streamwatch.settings.base import Duration, SettingsSection, Share
from streamwatch.times import DAY, HOUR
from streamwatch.watched import STATISTICS


class _Levels(SettingsSection):
    @cached_property
    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


if TYPE_CHECKING:
    Levels = _Levels
else:
    _FIELDS = {
        name: (float | None, Field(None, description=f"For {one.phrase}."))
        for name, one in STATISTICS.items()
    }
    Levels = create_model("Levels", __base__=_Levels, **_FIELDS)


class DecaySettings(SettingsSection):
    rule: Literal["cusum", "threshold", "drops"] = Field(
        "cusum",
        description="`cusum` learns how the series varies; `threshold` and `drops` are fixed rules.",
    )
    false_alarm_every: int = Field(
        10_000,
        ge=100,
        description="Evaluations per false alarm of a steady series that is right at its margin.",
    )
    baseline: Levels = Field(
        Levels(), description="Known normal values, which need no warm-up; learnt where unset."
    )
    margins: Levels = Field(
        Levels(), description="Falls that do not matter, in score units; from the baseline's spread if unset."
    )
    thresholds: Levels = Field(Levels(), description="For `rule: threshold`: a value under these fires.")

    @field_validator("margins")
    @classmethod
    def _not_negative(cls, margins: Levels) -> Levels:
        if any(margin < 0 for margin in margins.given.values()):
            raise ValueError("expected margins of 0 or more")
        return margins

    @field_validator("baseline", "thresholds")
    @classmethod
    def _no_disagreement(cls, levels: Levels) -> Levels:
        if DISAGREEMENT in levels.given:
            raise ValueError(
                "the normal range of the disagreement is always learnt; only its margin can be set"
            )
        return levels

    @model_validator(mode="after")
    def _watches_something(self) -> Self:
        if self.rule == "threshold" and not self.thresholds.given:
            raise ValueError("`rule: threshold` needs at least one of `thresholds` beside it")
        return self


class HealthSettings(SettingsSection):
    stale_after: Duration | None = Field(
        None, description="Silence that raises `StaleInput`; learnt from the series if unset."
    )
    first_label_within: Duration = Field(
        3 * DAY, description="How long predictions may go on before any label comes; then `NoLabels` fires."
    )
    max_reject_share: Share = Field(
        0.05, description="Share of rejected records that raises `HighRejectRate`; 1 turns it off."
    )
    min_match_rate: Share = Field(
        0.95, description="Share of paired ids under which `LowMatchRate` fires; 0 turns it off."
    )


class GateSettings(SettingsSection):
    min_lift: float = Field(
        0.0, description='What the lower bound of the mean lift has to clear; negative for "not much worse".'
    )
    min_ue: float | None = Field(None, description="The least UE that passes.")
    min_floor: float | None = Field(None, description="The least floor that passes.")


class RetrainSettings(SettingsSection):
    after: Duration = Field(
        DAY,
        description="How long a decay alert has to last before it triggers, unless the fall is unmistakable.",
    )
    cooldown: Duration = Field(
        6 * HOUR, description="Least event time between two triggers of a version, in any of its metrics."
    )

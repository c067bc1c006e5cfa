"""How a series is watched: decay detection, data health and the gate."""

from typing import Literal

from pydantic import Field

from streamwatch.settings.base import Duration, Section, Share
from streamwatch.times import HOUR


class DecaySettings(Section):
    rule: Literal["cusum", "threshold", "drops"] = Field("cusum", description="How decay is detected.")


class HealthSettings(Section):
    stale_after: Duration | None = Field(
        None, description="Silence that raises `StaleInput`; one window if unset."
    )
    max_reject_share: Share = Field(
        0.05, description="Share of rejected records that raises `HighRejectRate`."
    )
    min_match_rate: Share = Field(0.95, description="Share of paired ids under which `LowMatchRate` fires.")


class GateSettings(Section):
    min_lift: float = Field(0.0, description="What the lower bound of the mean lift has to clear.")
    min_ue: float | None = Field(None, description="The least UE that passes.")
    min_floor: float | None = Field(None, description="The least floor that passes.")


class RetrainSettings(Section):
    cooldown: Duration = Field(6 * HOUR, description="Least event time between two triggers of a series.")

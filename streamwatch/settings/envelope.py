"""How the envelope curve is drawn."""

from typing import Self

from pydantic import Field, model_validator

from streamwatch.settings.base import SettingsSection


class EnvelopeSettings(SettingsSection):
    envelope_quantile: float = Field(0.9, gt=0.5, lt=1, description="Of B's score, for the upper curve.")
    bandwidth: float | None = Field(
        None, gt=0, description="Half the width of the envelope's window; from the range and n if unset."
    )
    bins: float | None = Field(
        None, ge=0.01, le=1, description="Fixed bins instead, each this share of the range, such as 0.16."
    )
    score_a_error: float = Field(0.0, ge=0, description="A's score is known only to within this, either way.")
    segment_curves: bool = Field(False, description="Add an envelope curve per segment.")

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.bandwidth and self.bins:
            raise ValueError("give bandwidth or bins, not both")
        return self

"""What to compute in an analysis, and how. Money is in the rules of a series, under `value`."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from streamwatch.analysis.model import ALL_PARTS, Part
from streamwatch.settings.base import Duration, Section


def _in_order(parts: object) -> object:
    if isinstance(parts, str):
        return ALL_PARTS if parts == "all" else (parts,)
    return sorted(set(parts), key=str) if isinstance(parts, list | tuple | set | frozenset) else parts


class Options(Section):
    parts: Annotated[tuple[Part, ...], BeforeValidator(_in_order)] = Field(
        (), description="What to compute besides the result, or `all`."
    )
    seed: int = Field(0, ge=0, description="Of every random draw.")
    bootstrap_values: int = Field(0, ge=0, le=100_000, description="Resampled values to list.")
    envelope_quantile: float = Field(0.9, gt=0.5, lt=1, description="Of B's score, for the upper curve.")
    bandwidth: float | None = Field(
        None, gt=0, description="Half the width of the envelope's window; from the range and n if unset."
    )
    bins: float | None = Field(
        None, ge=0.01, le=1, description="Fixed bins instead, each this share of the range, such as 0.16."
    )
    score_a_error: float = Field(0.0, ge=0, description="A's score is known only to within this, either way.")
    segment_curves: bool = Field(False, description="Add an envelope curve per segment.")
    top_share: float = Field(0.3, gt=0, le=1, description="The part of the ranking in the truncated AUUC.")
    slice_every: Duration | None = Field(
        None, gt=0, description="Length of a time slice; a round one that gives at most 24 if unset."
    )
    threshold: float | None = Field(None, gt=0, description="The UE to which a decline is projected.")

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.bandwidth and self.bins:
            raise ValueError("give bandwidth or bins, not both")
        return self

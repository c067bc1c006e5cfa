"""What to compute in an analysis, and how. Money is in the rules of a series, under `value`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from streamwatch.analysis.model import ALL_PARTS, Part
from streamwatch.settings.base import Duration
from streamwatch.settings.envelope import EnvelopeSettings


def _in_order(parts: object) -> object:
    if isinstance(parts, str):
        return ALL_PARTS if parts == "all" else (parts,)
    return sorted(set(parts), key=str) if isinstance(parts, list | tuple | set | frozenset) else parts


class Options(EnvelopeSettings):
    parts: Annotated[tuple[Part, ...], BeforeValidator(_in_order)] = Field(
        (), description="What to compute besides the result, or `all`."
    )
    seed: int = Field(0, ge=0, description="Of every random draw.")
    bootstrap_values: int = Field(0, ge=0, le=100_000, description="Resampled values to list.")
    top_share: float = Field(0.3, gt=0, le=1, description="The part of the ranking in the truncated AUUC.")
    slice_every: Duration | None = Field(
        None, gt=0, description="Length of a time slice; a round one that gives at most 24 if unset."
    )
    threshold: float | None = Field(None, gt=0, description="The UE to which a decline is projected.")

"""What a lift is worth."""

from pydantic import Field

from streamwatch.settings.base import Section


class ValueSettings(Section):
    volume: float | None = Field(None, gt=0, description="Events or people that a rollout would reach.")
    per_point: float | None = Field(None, description="Worth of one point of score, or one unit of outcome.")

"""What a lift is worth, and what treating someone costs."""

from pydantic import Field, NonNegativeFloat

from streamwatch.settings.base import OneOrMore, SettingsSection


class ValueSettings(SettingsSection):
    volume: float | None = Field(None, gt=0, description="Events or people that a rollout would reach.")
    per_point: float | None = Field(
        None, gt=0, description="Worth of one point of score, or revenue from one unit of outcome."
    )
    cost: OneOrMore[NonNegativeFloat] | None = Field(
        None, max_length=100, description="The cost of treating one person, or a list of costs to compare."
    )
    budget: NonNegativeFloat | None = Field(None, description="The most to spend on the people analysed.")

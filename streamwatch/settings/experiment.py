"""The rules of a series: `defaults`, refined per experiment and per metric."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator

from streamwatch.series import Loss
from streamwatch.settings.base import ByName, Duration, SettingsSection, Share, listed
from streamwatch.settings.value import ValueSettings
from streamwatch.settings.watch import DecaySettings, GateSettings, HealthSettings, RetrainSettings
from streamwatch.times import DAY


class Rules(SettingsSection):
    may_be_wild: ClassVar[bool] = True

    alpha: float = Field(0.05, gt=0, lt=0.5, description="Share of pairs above the UE, and below the floor.")
    confidence: float = Field(0.95, ge=0.5, lt=1, description="Level of every confidence interval.")
    higher_is_better: bool = Field(True, description="False for scores such as latency or loss.")
    bounds: tuple[float, float] | None = Field(
        None, description="The range of valid scores, as `[low, high]`. Others are rejected."
    )
    treated_share: Share | None = Field(
        None, description="The planned share of treated events; learnt on the first day if unset."
    )
    prior: tuple[PositiveFloat, PositiveFloat] | None = Field(
        None, description="Beta prior for count events; fitted if unset."
    )
    attribution: Duration = Field(DAY, description="How long after an exposure its outcome may come.")
    loss: Annotated[list[Loss], BeforeValidator(listed)] = Field(
        [],
        description="How predictions are scored against labels: one loss or a list. Each is a series.",
    )
    label_wait: Duration = Field(7 * DAY, gt=0, description="How long a prediction is kept for its label.")
    missing_label: float | None = Field(
        None,
        description="The label of a prediction that gets none within `attribution`, such as 0 for clicks.",
    )
    pair_tolerance: Duration | None = Field(None, description="Halves further apart than this do not pair.")
    decay: DecaySettings = DecaySettings()
    health: HealthSettings = HealthSettings()
    gate: GateSettings = GateSettings()
    retrain: RetrainSettings = RetrainSettings()
    value: ValueSettings = ValueSettings()

    @field_validator("bounds")
    @classmethod
    def _ordered(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("expected [lowest, highest], the first below the second")
        return bounds

    @cached_property
    def of_losses(self) -> dict[str, "Rules"]:
        """The rules of each loss's series, which know its direction and its range."""
        found: dict[str, Rules] = {}
        for loss in self.loss:
            bounds = (0.0, 1.0) if loss in ("brier", "accuracy") else None
            values: dict[str, Any] = dict(self) | {"higher_is_better": loss == "accuracy", "bounds": bounds}
            found[loss] = (ProbabilityRules if bounds or loss == "log_loss" else Rules).model_construct(
                **values
            )
        return found


class ProbabilityRules(Rules):
    """The rules of a loss whose inputs are checked and whose range is small. Its largest value is no sentinel."""

    may_be_wild = False


class ExperimentRules(Rules):
    metrics: ByName[Rules] = Field({}, description="Rules for single metrics of this experiment.")
